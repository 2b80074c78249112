"""Decides which tool calls need approval. Workspace reads and the agent's own state need none."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

# "always_ask" needs approval even for a trusted tool, because the call might read a secret.
Verdict = Literal["allow", "ask", "always_ask", "deny"]

# Tool -> the argument that names a path. DSH's sandbox confines none of these.
PATH_ARGUMENTS_BY_TOOL = frozendict(
    read="file_path",
    read_image="file_path",
    glob="path",
    grep="path",
    subagent="cwd",  # the subagent's own calls are evaluated too
    subagent_fork="cwd",
)
SEARCH_TOOLS = ("glob", "grep")
FILE_READ_TOOLS = ("read", "read_image")
FILE_WRITE_TOOLS = ("edit", "write")
GOAL_END_ACTIONS = ("complete", "blocked", "pause")  # denying these would only cause more rounds
ALWAYS_ALLOWED_TOOLS = frozenset(
    {"ask_user_question", "exit_plan_mode", "todo_write", "get_goal"}
    | {"job_list", "job_output", "list_agents"}
)
INSTRUCTION_FILE_NAMES = ("AGENTS.md", "CLAUDE.md")
PATH_TRAVERSAL_PATTERN = re.compile(r"\.\.|(?:^|[{,])(?:[/\\~]|[A-Za-z]:)")


def evaluate_tool_call(
    tool: str,
    args: Any,
    cwd: Path,
    workspace: Path,
    secret_paths: Sequence[Path],
    attachment_directory: Path | None = None,
) -> Verdict:
    """Return the verdict for a call of `tool` with `args`.

    `attachment_directory` may be read with approval, even if it is inside one of `secret_paths`.
    """
    if tool in ALWAYS_ALLOWED_TOOLS:
        return "allow"
    if tool == "update_goal" and isinstance(args, dict) and args.get("action") in GOAL_END_ACTIONS:
        return "allow"
    if tool in FILE_WRITE_TOOLS and isinstance(args, dict):
        return (
            "deny"
            if evaluate_tool_call("read", args, cwd, workspace, secret_paths) == "deny"
            else "ask"
        )
    if tool not in PATH_ARGUMENTS_BY_TOOL or not isinstance(args, dict):
        return "ask"
    raw_path = args.get(PATH_ARGUMENTS_BY_TOOL[tool]) or "."
    # The runtime might expand or trim such a path, so its target is unknown.
    if (
        not isinstance(raw_path, str)
        or raw_path != raw_path.strip()
        or raw_path.startswith(("~", "\\\\", "//"))
    ):
        return "always_ask"
    try:
        target = (cwd / raw_path).resolve()
    except OSError, ValueError, RuntimeError:
        return "always_ask"
    resolved_secret_paths = [secret.resolve() for secret in secret_paths]
    is_attachment = attachment_directory and target.is_relative_to(attachment_directory.resolve())
    if is_secret(target, secret_paths) and not (is_attachment and tool in FILE_READ_TOOLS):
        return "deny"
    # After a symbolic link, the OS and Node's path.resolve resolve `..` to different directories.
    if ".." in Path(raw_path).parts:
        return "always_ask"
    if tool in SEARCH_TOOLS and any(
        _is_inside_directory(secret, target) for secret in resolved_secret_paths
    ):
        return "always_ask"
    if tool == "glob" and PATH_TRAVERSAL_PATTERN.search(str(args.get("pattern"))):
        return "always_ask"
    return "allow" if _is_inside_directory(target, workspace.resolve()) else "ask"


def evaluate_linked_file(
    path: Path,
    target: Path,
    *,
    cwd: Path,
    workspace: Path,
    secret_paths: Sequence[Path],
    user_directories: Sequence[Path],
) -> Verdict:
    """Return the verdict for an instruction file or skill at `path`, which resolves to `target`."""
    if is_secret(target, secret_paths):
        return "deny"
    if _is_inside_directory(target, workspace.resolve()) or any(
        map(path.is_relative_to, user_directories)
    ):
        return "allow"
    # The user chose `cwd`, so symbolic links among its ancestors are ignored.
    base_directory = next(
        (directory for directory in (cwd, *cwd.parents) if path.is_relative_to(directory)), None
    )
    if base_directory is None:
        return "ask"
    unlinked_path = base_directory.resolve() / path.relative_to(base_directory)
    # For example, CLAUDE.md links to AGENTS.md in a repository's root, above the workspace.
    is_sibling = target.parent == unlinked_path.parent and target.name in INSTRUCTION_FILE_NAMES
    return "allow" if target == unlinked_path or is_sibling else "ask"


def is_secret(resolved_path: Path, secret_paths: Sequence[Path]) -> bool:
    return any(_is_inside_directory(resolved_path, secret.resolve()) for secret in secret_paths)


def _is_inside_directory(path: Path, directory: Path) -> bool:
    """Compare `path` with `directory` by name and by inode, as macOS and Windows ignore case."""
    if path.is_relative_to(directory):
        return True
    try:
        return any(part.exists() and part.samefile(directory) for part in (path, *path.parents))
    except OSError:
        return False
