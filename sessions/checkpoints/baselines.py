"""Persists the workspace's state from before a running tool call, in case Desk is killed."""

import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sessions.checkpoints import records, scanning, states, store
from sessions.checkpoints.errors import CheckpointError, convert_os_error
from sessions.checkpoints.records import ObservedChange
from sessions.checkpoints.states import WorkspaceState
from sessions.models import Checkpoint

HEARTBEAT_INTERVAL_SECONDS = 0.25
# A command can outlive Desk by the runtime's shutdown time. A later change is not the turn's.
MAX_ORPHAN_SECONDS = 30
FULL_SUFFIX, PARTIAL_SUFFIX = ".workspace", ".files"


class BaselineFiles:
    """The saved baselines of one checkpoint. Their lock shows that its process is alive.

    Their modification time is a heartbeat, which tells `recover_checkpoints` when it died.
    """

    def __init__(self, checkpoint_pk: int) -> None:
        self._base_path = get_baseline_directory() / str(checkpoint_pk)
        self._lock = _create_lock(self._base_path)
        self._closed_event = threading.Event()
        self._file_lock = (
            threading.Lock()
        )  # Windows cannot replace a file while `utime` has it open
        self._lock.acquire()
        threading.Thread(target=self._send_heartbeats, name="baseline", daemon=True).start()

    def save_state(self, suffix: str, state: WorkspaceState | None) -> None:
        with self._file_lock:
            if state:
                states.write_state(self._base_path.with_suffix(suffix), state)
            else:
                self._base_path.with_suffix(suffix).unlink(missing_ok=True)

    def release_files(self) -> None:
        self._closed_event.set()
        _delete_files(self._base_path)
        _release_lock(self._lock)

    def _send_heartbeats(self) -> None:
        while not self._closed_event.wait(HEARTBEAT_INTERVAL_SECONDS):
            for suffix in (FULL_SUFFIX, PARTIAL_SUFFIX):
                with self._file_lock, suppress(OSError):
                    os.utime(self._base_path.with_suffix(suffix))


def get_baseline_directory() -> Path:
    return store.get_root_directory() / "baselines"


def list_baseline_paths() -> list[Path]:
    paths = get_baseline_directory().glob("*")
    return [path for path in paths if path.suffix in (FULL_SUFFIX, PARTIAL_SUFFIX)]


def build_partial_state(entries: dict[str, states.Entry | None]) -> WorkspaceState:
    """Return a state of only the paths in `entries`. `racy_paths` lists them, absent ones too."""
    present_entries = {path: entry for path, entry in entries.items() if entry}
    return WorkspaceState(present_entries, racy_paths=set(entries))


def recover_checkpoints(checkpoint_pks: Iterable[int] | None = None) -> bool:
    """Complete those of `checkpoint_pks` (default: all) whose process died during a tool call.

    Return whether there were any.
    """
    pks = {int(path.stem) for path in list_baseline_paths()}
    has_recovered = False
    for pk in pks if checkpoint_pks is None else pks.intersection(checkpoint_pks):
        base_path = get_baseline_directory() / str(pk)
        lock = _create_lock(base_path)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            continue
        try:
            if checkpoint := Checkpoint.objects.filter(pk=pk).first():
                _recover_checkpoint(checkpoint, base_path)
            _delete_files(base_path)
            has_recovered = True
        finally:
            _release_lock(lock)
    return has_recovered


def _recover_checkpoint(checkpoint: Checkpoint, base_path: Path) -> None:
    workspace, changes = Path(checkpoint.workspace), dict[str, ObservedChange]()
    try:
        with store.use_store():
            for path in map(base_path.with_suffix, (PARTIAL_SUFFIX, FULL_SUFFIX)):
                if not (before := states.read_state(path)):
                    continue
                if path.suffix == FULL_SUFFIX:
                    after = scanning.capture_workspace(workspace, previous=before)
                else:
                    after = build_partial_state(
                        {
                            name: scanning.capture_entry(workspace, name)
                            for name in before.racy_paths
                        }
                    )
                changes |= _find_changes(workspace, before, after, path.stat().st_mtime)
            since = checkpoint.updated_at.timestamp()
            own_changes = records.exclude_other_sessions(checkpoint, list(changes.values()), since)
            records.save_changes(checkpoint.pk, own_changes)
    except CheckpointError as error:
        records.save_error(checkpoint.pk, error)
    except OSError as error:
        records.save_error(checkpoint.pk, convert_os_error(error))


def _find_changes(
    workspace: Path, before: WorkspaceState, after: WorkspaceState, last_heartbeat: float
) -> dict[str, ObservedChange]:
    changes = {}
    for path in states.iter_changed_paths(before, after):
        entry = after.entries.get(path)
        delay_seconds = _get_change_time(workspace / path) - last_heartbeat
        if not entry or delay_seconds < MAX_ORPHAN_SECONDS:
            versions = map(states.get_version, (before.entries.get(path), entry))
            changes[path] = ObservedChange(path, next(versions), next(versions), delay_seconds > 0)
    return changes


def _get_change_time(path: Path) -> float:
    """Return when `path` last changed. For a deleted one, its directory gives an upper bound."""
    result = next(parent for parent in (path, *path.parents) if os.path.lexists(parent)).lstat()
    return max(result.st_mtime, result.st_ctime)


def _create_lock(base_path: Path) -> FileLock:
    return FileLock(base_path.with_suffix(".lock"), thread_local=False)


def _release_lock(lock: FileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()


def _delete_files(base_path: Path) -> None:
    for suffix in (FULL_SUFFIX, PARTIAL_SUFFIX):
        with suppress(OSError):
            base_path.with_suffix(suffix).unlink()
