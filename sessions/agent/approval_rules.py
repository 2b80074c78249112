"""Approval rules: a tool's name, such as `edit`, or a command, such as `bash(pytest *)`."""

import os
import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple, override

from config.core.errors import DeskError, gettext_noop
from sessions.agent import protected_paths, tool_policy
from sessions.agent.agent_requests import AgentRequest
from sessions.agent.shell_commands import Words, join_words, parse_script

MAX_RULE_CHARS = 500
RULE_PATTERN = re.compile(r"(?P<tool>[\w.-]+)\s*(?:[(（](?P<command>.*)[)）])?", re.DOTALL)
WILDCARD_PATTERN = re.compile(r"[ :]\*$")
CD_EXPANSION_PATTERN = re.compile(r"^[-~]|[*?[]|\.\.")
SHELL_TOOL = "bash"
UNPARSED_SHELL_TOOLS = ("pwsh", "powershell")
PATH_ARGUMENTS_BY_EDIT_TOOL = frozendict(
    edit="file_path", write="file_path", str_replace_editor="path"
)
BUILT_IN_RULE_TOOLS = frozenset({SHELL_TOOL, *UNPARSED_SHELL_TOOLS, *PATH_ARGUMENTS_BY_EDIT_TOOL})
# A suggested prefix is never one of these alone, because their arguments are programs or code.
LAUNCHER_PATTERN = re.compile(
    r"(?:ba|da|z|k|fi)?sh|cmd|pwsh|powershell|python[\d.]*|py|node|deno|perl|ruby|php|java|lua"
    r"|sudo|su|doas|env|eval|exec|command|builtin|source|\.|xargs|find|timeout|nohup|nice|watch"
    r"|ssh|g?awk|sed|npx|bunx|uvx|run|x|dlx|-m|tool"
    r"|rm|mv|cp|dd|ln|tee|chmod|chown|curl|wget|kill|pkill|trap|alias"
    r"|nodejs|pypy[\d.]*|tsx|busybox|stdbuf|setsid|flock|time|strace|hash|enable|compgen|jobs|fc"
)
SUBCOMMAND_PROGRAMS = frozenset(
    {"git", "gh", "npm", "pnpm", "yarn", "bun", "uv", "pip", "poetry", "conda", "cargo", "go"}
    | {"docker", "kubectl", "dotnet", "mvn", "gradle", "make", "just"}
)
SUBCOMMAND_PATTERN = re.compile(r"-m|\w[\w./:-]*")


class Rule(NamedTuple):
    tool: str
    words: Words = ()  # empty for every call of `tool`
    is_prefix: bool = False  # whether more words may follow `words`

    @override
    def __str__(self) -> str:
        return f"{self.tool}({self.pattern})" if self.words else self.tool

    @property
    def pattern(self) -> str:
        return join_words(self.words) + " *" * self.is_prefix

    def matches_command(self, words: Words) -> bool:
        return self.words == (words[: len(self.words)] if self.is_prefix else words)


def parse_rule(text: str) -> Rule:
    match = len(text) <= MAX_RULE_CHARS and RULE_PATTERN.fullmatch(text.strip())
    if match and match["command"] is None:
        return Rule(match["tool"].lower())
    if match and match["tool"].lower() == SHELL_TOOL:
        command, wildcard_count = WILDCARD_PATTERN.subn("", match["command"].strip())
        commands = parse_script(command) or []
        if len(commands) == 1:
            return Rule(SHELL_TOOL, commands[0], bool(wildcard_count))
    raise DeskError(
        gettext_noop(
            "“%(rule)s” is not a rule. Give a tool, such as edit, or one plain command, "
            "such as bash(pytest *)."
        ),
        rule=text[:MAX_RULE_CHARS],
    )


def find_covering_rules(
    rules: Collection[Rule], request: AgentRequest, workspace: Path, secret_paths: Sequence[Path]
) -> list[Rule]:
    """Return the `rules` that together approve `request`, or [] if it needs an answer."""
    rules = [rule for rule in rules if rule.tool == request.name.lower()]
    if not rules or not _is_coverable(request, workspace, secret_paths):
        return []
    if tool_rules := [rule for rule in rules if not rule.words]:
        return tool_rules
    covering_rules = []
    for words in _parse_request(request, workspace, secret_paths):
        rule = next((rule for rule in rules if rule.matches_command(words)), None)
        if not rule:
            return []
        covering_rules.append(rule)
    return list(dict.fromkeys(covering_rules))


def suggest_rules(
    request: AgentRequest, workspace: Path, secret_paths: Sequence[Path]
) -> list[Rule]:
    """Return rules that approve `request` and similar calls, or [] if there are none to offer."""
    if not _is_coverable(request, workspace, secret_paths):
        return []
    if request.name in PATH_ARGUMENTS_BY_EDIT_TOOL:
        tools = tool_policy.FILE_WRITE_TOOLS
        return [Rule(tool) for tool in (tools if request.name in tools else [request.name])]
    if request.name != SHELL_TOOL:
        return []
    commands = _parse_request(request, workspace, secret_paths)
    rules = list(dict.fromkeys(map(_suggest_command_rule, commands)))
    return rules if all(map(_is_storable, rules)) else []


def _is_storable(rule: Rule) -> bool:
    try:
        return parse_rule(str(rule)) == rule
    except DeskError:
        return False


def _suggest_command_rule(words: Words) -> Rule:
    """Return a prefix that ends at the program or subcommand that does the work, or else `words`."""
    for index, word in enumerate(words):
        name = Path(word).name.removesuffix(".exe") or word
        if index and not SUBCOMMAND_PATTERN.fullmatch(word):
            break
        if name not in SUBCOMMAND_PROGRAMS and not LAUNCHER_PATTERN.fullmatch(name):
            if index and words[0] not in SUBCOMMAND_PROGRAMS and words[index - 1] != "-m":
                break
            return Rule(SHELL_TOOL, words[: index + 1], is_prefix=True)
    return Rule(SHELL_TOOL, words)


def _is_coverable(request: AgentRequest, workspace: Path, secret_paths: Sequence[Path]) -> bool:
    if request.is_escalation or request.link_target or request.questions:
        return False
    args, cwd = request.args, Path(request.cwd)
    if not isinstance(args, dict):
        return False
    if request.name == SHELL_TOOL or request.name in UNPARSED_SHELL_TOOLS:
        directory = cwd / str(args.get("workdir") or "")
        return not (
            protected_paths.has_protected_name(str(args.get("command")))
            or protected_paths.is_protected(directory, workspace)
        )
    if path_argument := PATH_ARGUMENTS_BY_EDIT_TOOL.get(request.name):
        path = args.get(path_argument)
        # A read is allowed exactly if its path is unambiguous, in the workspace and not a secret.
        verdict = tool_policy.evaluate_tool_call(
            "read", {"file_path": path}, cwd, workspace, secret_paths
        )
        return verdict == "allow" and not protected_paths.is_protected(cwd / str(path), workspace)
    return tool_policy.evaluate_tool_call(request.name, args, cwd, workspace, secret_paths) == "ask"


def _parse_request(
    request: AgentRequest, workspace: Path, secret_paths: Sequence[Path]
) -> list[Words]:
    """Return the commands of a bash call that need a rule, or [] if none may approve it.

    A leading `cd` inside `workspace` needs no rule, and any other change of directory has none.
    """
    directories = [Path(request.cwd) / str(request.args.get("workdir") or "")]
    commands = parse_script(str(request.args.get("command"))) or []
    match commands:
        case [("cd", path), *remaining_commands] if not CD_EXPANSION_PATTERN.search(path):
            directories.append(directories[0] / path)  # both, because `cd` can fail
            commands = remaining_commands
    if any(words[0] in ("cd", "pushd", "popd") for words in commands):
        return []
    arguments = {word for words in commands for word in words[1:]}
    arguments |= {word.partition("=")[2] for word in arguments if "=" in word}  # --option=path
    if any(protected_paths.has_protected_name(word, is_glob=True) for word in arguments):
        return []
    for directory in directories:
        if (
            not protected_paths.is_inside_workspace(directory, workspace)
            or protected_paths.is_protected(directory, workspace)
            or any(
                _is_protected_argument(word, directory, workspace, secret_paths)
                for word in arguments
            )
        ):
            return []
    return commands


def _is_protected_argument(
    word: str, directory: Path, workspace: Path, secret_paths: Sequence[Path]
) -> bool:
    """Return whether `word`, read as a path, resolves to a protected or secret path."""
    try:
        path = directory / Path(word).expanduser()
        if any(_can_expand_into(path, secret_path) for secret_path in secret_paths):
            return True
        if not path.parent.exists():
            return False
        return tool_policy.is_secret(path.resolve(), secret_paths) or (
            protected_paths.is_protected(path, workspace)
        )
    except OSError, ValueError, RuntimeError:  # `word` is not a valid path
        return False


def _can_expand_into(glob: Path, path: Path) -> bool:
    """Return whether the absolute `glob` can match `path` or a path below it."""
    glob_parts = Path(os.path.normpath(glob).replace("[^", "[!")).parts
    return len(glob_parts) >= len(path.parts) and all(
        map(fnmatch, path.parts, glob_parts, strict=False)
    )
