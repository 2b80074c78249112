"""Inspects the workspace paths that a restore replaces, without following a link."""

import os
from collections.abc import Container
from pathlib import Path

from sessions.checkpoints.scanning import capture_file
from sessions.checkpoints.store import FileVersion


def has_same_content(first: FileVersion | None, second: FileVersion | None) -> bool:
    """Return whether both are absent, or equal except for their permission bits."""
    if first is None or second is None:
        return first is second
    return first.is_stored and (first.blob_id, first.is_link) == (second.blob_id, second.is_link)


def is_real_directory(path: Path) -> bool:
    return path.is_dir(follow_symlinks=False) and not path.is_junction()


def list_parents(path: str) -> list[str]:
    """Return the parent directories of the relative `path`, outermost first."""
    return [path[:index] for index, character in enumerate(path) if character == "/"]


def read_version(root: Path, path: str, *, should_store: bool = False) -> FileVersion | None:
    """Return the version of the regular file or symlink at `path`, or None if there is none."""
    version = capture_file(root, path, should_store=should_store)
    return None if version is None or find_case_alias(root, path) else version


def find_case_alias(root: Path, path: str) -> Path | None:
    """Return the outermost part of `path` that exists only with another letter case."""
    entries = (root / part for part in (*list_parents(path), path))
    return next(filter(_is_case_alias, entries), None)


def find_blocking_path(root: Path, path: str, deleted_paths: Container[str]) -> str | None:
    """Return the entry that prevents writing a file at `path` after `deleted_paths` are deleted."""
    for parent in list_parents(path):
        if not is_real_directory(root / parent):
            is_blocking = os.path.lexists(root / parent) and parent not in deleted_paths
            return parent if is_blocking else None
    file = root / path
    if is_real_directory(file):
        entries = (
            (directory / name).relative_to(root).as_posix()
            for directory, _, names in file.walk()
            for name in names
        )
        return next((entry for entry in entries if entry not in deleted_paths), None)
    is_special_file = os.path.lexists(file) and not (file.is_symlink() or file.is_file())
    return path if is_special_file else None


def _is_case_alias(file: Path) -> bool:
    """Return whether a case-insensitive file system stores `file` under another spelling."""
    alias = file.with_name(file.name.swapcase())
    if alias.name == file.name or not os.path.lexists(alias):
        return False
    # On Windows, `realpath` returns the stored spelling without listing the directory.
    if os.name == "nt" and not file.is_symlink():
        return file.resolve().name != file.name
    return all(entry.name != file.name for entry in file.parent.iterdir())
