"""Replaces workspace files so that the replacement can be rolled back after a crash at any point.

New contents are first written to a temporary directory in the workspace. After that, both the swap
and its rollback consist of renames, which need no free disk space. The directory contains:

    N.new    the new content of file N, until it is installed
    N.old    the replaced file N
    ready    the directories that the swap creates; exists only while a rollback is possible
"""

import errno
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from config.core.errors import ConflictError, gettext_noop
from config.core.files import write_atomically
from sessions.checkpoints.scanning import is_capturable
from sessions.checkpoints.store import FileVersion
from sessions.restore.workspace_files import (
    find_blocking_path,
    find_case_alias,
    has_same_content,
    is_real_directory,
    list_parents,
    read_version,
)

DIRECTORY_PREFIX = ".dsh-desk-rewind-"


class FileSwap(NamedTuple):
    path: str
    before: FileVersion | None
    after: FileVersion | None


class FileWriteError(ConflictError):
    def __init__(self, path: str, error: OSError) -> None:
        super().__init__(
            gettext_noop("Cannot restore %(path)s: %(reason)s. No file was changed."),
            path=path,
            reason=(error.strerror or str(error)).rstrip("."),
        )


class FileChangedError(ConflictError):
    def __init__(self, path: str) -> None:
        super().__init__(
            gettext_noop("%(path)s has changed since the preview. Review again."), path=path
        )


class FileJournal:
    """The swaps of one rewind. Another process can rebuild it from the same arguments."""

    def __init__(self, root: Path, journal_id: str, swaps: Sequence[FileSwap]) -> None:
        self._root, self._journal_id = root, journal_id
        self._swaps = [swap for swap in swaps if swap.before != swap.after]
        self._directory = root / f"{DIRECTORY_PREFIX}{journal_id}"
        self._ready_file = self._directory / "ready"

    def swap_files(self, read_blob: Callable[[str], bytes]) -> None:
        """Install every new version. After an exception, the caller must call `roll_back`."""
        if not self._swaps:
            return
        self._write_new_files(read_blob)
        # Deletions come first, since a deleted file may be the parent path of a new one.
        for index, swap in sorted(enumerate(self._swaps), key=lambda pair: bool(pair[1].after)):
            with convert_os_error(swap.path):
                if not is_capturable(self._root, swap.path):
                    raise FileChangedError(swap.path)
                if swap.before:
                    self._move_old_file(index, swap)
                if swap.after:
                    self._install_file(self._directory / f"{index}.new", swap.path)

    def roll_back(self) -> None:
        """Return the replaced files. A file that changed after the swap is never overwritten."""
        if self._ready_file.exists():
            for index, swap in enumerate(self._swaps):
                new_file = self._directory / f"{index}.new"
                is_installed = swap.after and not os.path.lexists(new_file)
                if is_installed and has_same_content(
                    read_version(self._root, swap.path), swap.after
                ):
                    (self._root / swap.path).rename(new_file)
            self._remove_empty_directories(json.loads(self._ready_file.read_bytes()))
            for index, swap in enumerate(self._swaps):
                if os.path.lexists(old_file := self._directory / f"{index}.old"):
                    self._install_file(old_file, self._select_rollback_path(index, swap.path))
        self._remove_directory()

    def commit_swaps(self) -> None:
        """Delete the replaced files, and the directories that a deletion left empty."""
        deleted_paths = (swap.path for swap in self._swaps if not swap.after)
        self._remove_empty_directories([p for path in deleted_paths for p in list_parents(path)])
        self._remove_directory()

    def _write_new_files(self, read_blob: Callable[[str], bytes]) -> None:
        with convert_os_error(self._swaps[0].path):
            self._directory.mkdir()
            (self._directory / ".gitignore").write_text("*\n")
        for index, (path, _, version) in enumerate(self._swaps):
            if version:
                content = read_blob(version.blob_id)
                with convert_os_error(path):
                    _write_file(
                        self._directory / f"{index}.new", version, content, self._root / path
                    )
        parents = {parent for swap in self._swaps for parent in list_parents(swap.path)}
        new_directories = [path for path in parents if not is_real_directory(self._root / path)]
        with convert_os_error(self._swaps[0].path):
            write_atomically(self._ready_file, json.dumps(new_directories).encode())

    def _move_old_file(self, index: int, swap: FileSwap) -> None:
        file = self._root / swap.path
        if not os.path.lexists(file):
            raise FileChangedError(swap.path)
        file.rename(self._directory / f"{index}.old")
        # Verified after the rename, so that a concurrent save to `swap.path` cannot be lost.
        # It is also stored, in case garbage collection has run since the plan.
        if read_version(self._directory, f"{index}.old", should_store=True) != swap.before:
            raise FileChangedError(swap.path)

    def _install_file(self, source_file: Path, path: str) -> None:
        file = self._root / path
        if find_blocking_path(self._root, path, ()):
            raise FileChangedError(path)
        if is_real_directory(file):  # it contains only empty directories
            _remove_empty_tree(file)
        if (alias := find_case_alias(self._root, path)) and is_real_directory(alias):
            with suppress(OSError):  # if other files are left in it, it keeps its spelling
                _remove_empty_tree(alias)
        if os.path.lexists(file):
            raise FileChangedError(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        source_file.rename(file)

    def _select_rollback_path(self, index: int, path: str) -> str:
        """Return `path`, or a path for a backup if another file now occupies it."""
        file, suffix = self._root / path, f"before-rewind-{self._journal_id[:8]}"
        if find_blocking_path(self._root, path, ()):
            return f"{suffix}/{index}/{file.name}"
        is_occupied = os.path.lexists(file) and not is_real_directory(file)
        return f"{suffix}/{path}" if is_occupied else path

    def _has_real_parents(self, path: str) -> bool:
        return all(is_real_directory(self._root / parent) for parent in list_parents(path))

    def _remove_empty_directories(self, paths: list[str]) -> None:
        for path in sorted(set(paths), reverse=True):
            if self._has_real_parents(f"{path}/"):
                with suppress(OSError):
                    (self._root / path).rmdir()

    def _remove_directory(self) -> None:
        if is_real_directory(self._directory):
            self._ready_file.unlink(missing_ok=True)
            shutil.rmtree(self._directory, onexc=_delete_read_only_file)


def _remove_empty_tree(root: Path) -> None:
    tree = list(root.walk(top_down=False))
    if any(names for _, _, names in tree):
        raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), str(root))
    for directory, _, _ in tree:
        directory.rmdir()


def _write_file(file: Path, version: FileVersion, content: bytes, final_path: Path) -> None:
    if version.is_link:
        target = os.fsdecode(content)
        # Windows has two kinds of link, and would resolve `target` from the temporary directory.
        is_directory = os.name == "nt" and (final_path.parent / target).is_dir()
        file.symlink_to(target, target_is_directory=is_directory)
        return
    with file.open("xb") as stream:
        file.chmod(stat.S_IMODE(version.mode) & 0o777)
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def _delete_read_only_file(delete: Callable[..., object], path: str, error: BaseException) -> None:
    """Windows refuses to delete a file that has the read-only attribute."""
    if os.name != "nt" or Path(path).is_symlink():
        raise error
    Path(path).chmod(stat.S_IWRITE)
    delete(path)


@contextmanager
def convert_os_error(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileWriteError(path, error) from error
