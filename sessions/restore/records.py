"""The stored form of the files that a rewind, an undo or a redo has replaced."""

from collections.abc import Iterable
from typing import NamedTuple

from sessions.checkpoints.store import FileVersion
from sessions.models.rewinds import Rewind


class RestoredFile(NamedTuple):
    workspace: str
    path: str
    turn_keys: list[str]
    before: FileVersion | None
    after: FileVersion | None


def load_files(rewind: Rewind) -> list[RestoredFile]:
    return [
        RestoredFile(workspace, path, turn_keys, *map(_load_version, versions))
        for workspace, path, turn_keys, *versions in rewind.files
    ]


def list_latest_files(rewinds: Iterable[Rewind], *, is_undone: bool) -> list[RestoredFile]:
    """Return the last entry of each file in `rewinds` for which that is, or is not, an undo.

    A conflict that was resolved with "keep" leaves its file out of that undo or redo.
    """
    entries = {
        (file.workspace, file.path): (file, rewind.action == "undo")
        for rewind in rewinds
        for file in load_files(rewind)
    }
    return [file for file, is_undo in entries.values() if is_undo == is_undone]


def _load_version(value: tuple[int, str] | None) -> FileVersion | None:
    return None if value is None else FileVersion(*value)
