"""The captured state of a workspace, its comparison with a later one, and its file format."""

import hashlib
import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from config.core.files import write_atomically
from sessions.checkpoints.store import FileVersion, get_root_directory

FORMAT_VERSION = 1

# Plain tuples, since there is one of each for every file of a workspace.
type Signature = tuple[int, int, int, int, int]  # mode, size, mtime_ns, ctime_ns, inode
type Entry = tuple[Signature, str]  # with the blob id, which is "" if the content is not stored


@dataclass(slots=True)
class WorkspaceState:
    """Paths are relative to the workspace, with "/" as the separator."""

    entries: dict[str, Entry] = field(default_factory=dict)
    # Files and directories that exist but were not captured: ignored, unreadable or off limits.
    excluded_paths: set[str] = field(default_factory=set)
    # Files whose signature may stay the same after another write, so that they must be read again.
    racy_paths: set[str] = field(default_factory=set)
    # By directory prefix: a digest of the ignore rules under which `entries` were included.
    rule_digests: dict[str, str] = field(default_factory=dict)

    def is_excluded(self, path: str) -> bool:
        while path and path not in self.excluded_paths:
            path = path.rpartition("/")[0]
        return bool(path)

    @property
    def blob_ids(self) -> set[str]:
        return {blob_id for _signature, blob_id in self.entries.values()}


def get_version(entry: Entry | None) -> FileVersion | None:
    return FileVersion(entry[0][0], entry[1]) if entry else None


def is_changed(before: Entry | None, after: Entry | None) -> bool:
    if not before or not after:
        return before != after
    if before[1] and after[1]:
        return get_version(before) != get_version(after)
    return before[0][:3] != after[0][:3]


def iter_changed_paths(before: WorkspaceState, after: WorkspaceState) -> Iterator[str]:
    """Yield the paths that differ. A file that was ignored in `before` has no known old state."""
    for path, entry in after.entries.items():
        old_entry = before.entries.get(path)
        if old_entry is None:
            if not before.is_excluded(path):
                yield path
        elif old_entry != entry and is_changed(old_entry, entry):
            yield path
    yield from before.entries.keys() - after.entries.keys()


def get_stat_cache_directory() -> Path:
    return get_root_directory() / "stat-caches"


def get_stat_cache_path(workspace: Path | str) -> Path:
    digest = hashlib.sha256(os.fsencode(os.path.normcase(workspace))).hexdigest()
    return get_stat_cache_directory() / f"{digest[:32]}.state"


def write_state(path: Path, state: WorkspaceState) -> None:
    fields = (state.entries, state.excluded_paths, state.racy_paths, state.rule_digests)
    write_atomically(path, pickle.dumps((FORMAT_VERSION, fields)))


def read_state(path: Path) -> WorkspaceState | None:
    """Return the state in `path`, or None if the file is missing, corrupt or of another format."""
    try:
        version, fields = pickle.loads(path.read_bytes())
        return WorkspaceState(*fields) if version == FORMAT_VERSION else None
    except Exception:  # unpickling corrupt data can raise almost any exception
        return None
