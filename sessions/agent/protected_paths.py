"""Recognizes the paths that no approval rule covers: `.git`, and files that configure the agent."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

PROTECTED_NAMES = (
    *(".git", "git~1"),  # the second is its short name on NTFS
    *(".dsh", ".agents", ".claude", ".mcp.json"),
    *("agents.md", "agents.local.md", "claude.md", "claude.local.md"),
)
NAME_SEPARATOR_PATTERN = re.compile(r"""[\s/\\=:,;&|<>(){}`'"]+""")


def has_protected_name(text: str, *, is_glob: bool = False) -> bool:
    """Return whether `text`, a path or a command, has a path component in `PROTECTED_NAMES`."""
    # Windows ignores letter case and trailing dots.
    names = {name.rstrip(".") for name in NAME_SEPARATOR_PATTERN.split(text.casefold())}
    if not is_glob:
        return not names.isdisjoint(PROTECTED_NAMES)
    return any(
        fnmatchcase(protected_name, name.replace("[^", "[!"))
        for name in names
        for protected_name in PROTECTED_NAMES
        if protected_name.startswith(".") == name.startswith(".")  # as in bash
    )


def is_protected(path: Path, workspace: Path) -> bool:
    """Return whether `path` is protected, or is a link to or the target of a protected path."""
    try:
        target, root = path.resolve(), workspace.resolve()
        if any(
            has_protected_name(str(full.relative_to(base) if full.is_relative_to(base) else full))
            for full, base in ((path, workspace), (target, root))
        ):
            return True
        return any(
            entry.samefile(candidate)
            for entry in root.iterdir()
            if has_protected_name(entry.name) and entry.exists()
            for candidate in (target, *target.parents)
            if candidate.exists()
        )
    except OSError, ValueError:
        return True


def is_inside_workspace(path: Path, workspace: Path) -> bool:
    try:
        return path.resolve().is_relative_to(workspace.resolve())
    except OSError, ValueError:
        return False
