"""Records the file changes of one run, by capturing the workspace around each tool call.

What changes while no tool is running, such as the user's own edit, belongs to no turn.
"""

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from config.core.errors import gettext_noop
from config.database import start_database_thread
from sessions.checkpoints import baselines, records, retention, scanning, states, store, tools
from sessions.checkpoints.baselines import BaselineFiles
from sessions.checkpoints.errors import CheckpointError, ScanCancelledError, convert_os_error
from sessions.checkpoints.records import ObservedChange
from sessions.checkpoints.states import Entry, WorkspaceState
from sessions.models import Checkpoint

# A shell command that may leave a process running. A quoted or escaped `&` is matched too, but not
# one that starts a statement, which is PowerShell's call operator.
DETACHING_COMMAND = re.compile(
    r"[^\s&>|<;=({][ \t]*&(?:[\s)]|$)|\b(?:nohup|setsid|Start-Process|Start-Job)\b"
)
logger = logging.getLogger(__name__)


class ChangeRecorder:
    """Every method is thread-safe, and none raises: a turn also runs without a checkpoint."""

    def __init__(
        self,
        session_pk: int,
        *,
        has_background_job: Callable[[], bool],
        on_change: Callable[[], None],
    ) -> None:
        self.error: CheckpointError | None = None  # why the current turn has no full checkpoint
        self._session_pk = session_pk
        self._has_background_job, self._on_change = has_background_job, on_change
        self._lock = threading.RLock()
        self._cancel_event = threading.Event()
        self._checkpoint: Checkpoint | None = None
        self._workspace = Path()
        self._first_capture_thread: threading.Thread | None = None
        self._baseline_files: BaselineFiles | None = None
        # The latest state, for as long as a tool call or a background job can change any file.
        self._baseline: WorkspaceState | None = None
        self._baseline_time = 0.0
        self._latest_state: WorkspaceState | None = None  # of this turn, also between calls
        self._call_ids: set[str] = set()  # of the running calls that can change any file
        self._has_detached_process = False
        self._entries_by_call: dict[str, dict[str, Entry | None]] = {}  # before a file tool's write
        self._tracked_paths: set[str] = set()  # captured even if they are ignored

    def start_turn(self, message_id: str, workspace: Path) -> None:
        """Create the turn's checkpoint, and start to capture `workspace` in the background."""
        with self._lock, self._handle_errors():
            self.end_turn()
            self._close_baseline_files()
            self.error, self._checkpoint, self._latest_state = None, None, None
            self._workspace = Path(os.path.realpath(workspace))
            if not scanning.is_enabled():
                return
            baselines.recover_checkpoints()
            self._checkpoint = Checkpoint.objects.create(
                session_id=self._session_pk, message_id=message_id, workspace=str(self._workspace)
            )
            self._tracked_paths = self._list_session_paths()
            self._first_capture_thread = start_database_thread(
                self._capture_first_state, self._checkpoint.pk, name="checkpoint"
            )

    def start_call(self, call_id: str, tool: str, args: Any) -> None:
        """Return once the workspace is captured, if `tool` can change any file."""
        if not tools.can_change_any_file(tool):
            return
        with self._lock, self._handle_errors():
            if not self._checkpoint or self.error:
                return
            self._advance_baseline(should_retain=True)
            self._call_ids.add(call_id)
            command = args.get("command") if isinstance(args, dict) else None
            self._has_detached_process |= bool(DETACHING_COMMAND.search(str(command)))

    def start_write(self, call_id: str, target: Path) -> None:
        """Capture `target`, ignored or not, which a file tool is about to change."""
        with self._lock, self._handle_errors():
            target = Path(os.path.realpath(target))
            if not self._checkpoint or not target.is_relative_to(self._workspace):
                return
            path = target.relative_to(self._workspace).as_posix()
            if not scanning.is_capturable(self._workspace, path):
                return
            self._tracked_paths.add(path)
            with store.use_store():
                entry = scanning.capture_entry(self._workspace, path)
                baseline = self._baseline
                if baseline and (path in baseline.entries or not baseline.is_excluded(path)):
                    is_uncertain = not self._call_ids
                    self._save_file_change(path, baseline.entries.get(path), entry, is_uncertain)
                self._entries_by_call.setdefault(call_id, {}).setdefault(path, entry)
                self._save_pending_writes()
            if target.name == ".gitignore" and not self.error:
                # Files that the new rules exclude stay in this turn's later captures.
                self._advance_baseline(should_retain=bool(self._baseline))

    def end_call(self, call_id: str) -> None:
        with self._lock, self._handle_errors():
            if entries := self._entries_by_call.pop(call_id, None):
                with store.use_store():
                    for path, before in entries.items():
                        after = scanning.capture_entry(self._workspace, path, known_entry=before)
                        self._save_file_change(path, before, after)
                    self._save_pending_writes()
            if call_id in self._call_ids:
                try:
                    if self._baseline:
                        self._advance_baseline(
                            should_retain=len(self._call_ids) > 1 or self._has_background_work()
                        )
                finally:
                    self._call_ids.discard(call_id)

    def end_turn(self) -> None:
        """Record what background jobs have changed. A subagent's later calls are still recorded."""
        with self._lock, self._handle_errors():
            if self._baseline:
                self._advance_baseline(should_retain=bool(self._call_ids))
            self._has_detached_process = False

    def finish_run(self) -> None:
        """Record the calls that never ended, such as after a crash of the runtime."""
        with self._lock:
            for call_id in [*self._entries_by_call, *self._call_ids]:
                self.end_call(call_id)
            self.end_turn()
            self._close_baseline_files()
            checkpoint, self._checkpoint = self._checkpoint, None
            if checkpoint:
                with self._handle_errors():
                    retention.enforce_storage_limit()

    def cancel_pending_capture(self) -> None:
        """Abort a capture that a tool call of the stopped run is waiting for."""
        self._cancel_event.set()

    def wait_for_first_capture(self, timeout_seconds: float) -> None:
        """Cancel the capture after `timeout_seconds`. The next turn resumes it."""
        if thread := self._first_capture_thread:
            thread.join(timeout_seconds)
            self._cancel_event.set()
            thread.join(timeout_seconds)

    def _capture_first_state(self, checkpoint_pk: int) -> None:
        """Fill the stat cache while the model responds, so that the first tool call waits less."""
        try:
            with suppress(ScanCancelledError):
                scanning.capture_workspace(self._workspace, cancel_event=self._cancel_event)
        except CheckpointError as error:
            self._report_error(checkpoint_pk, error)
        except OSError as error:
            self._report_error(checkpoint_pk, convert_os_error(error))

    def _advance_baseline(self, *, should_retain: bool) -> None:
        """Capture the workspace, and record how it differs from the baseline, if there is one."""
        assert self._checkpoint
        before, started_at = self._baseline, time.time()
        with store.use_store(), scanning.get_workspace_lock(self._workspace):
            # Only a first capture is cancelled: later ones record what a stopped call has changed.
            after = scanning.capture_workspace(
                self._workspace,
                self._tracked_paths,
                None if before else self._cancel_event,
                self._latest_state,
            )
            self._latest_state = after
            if before:
                self._save_workspace_changes(before, after)
            self._baseline, self._baseline_time = after if should_retain else None, started_at
            self._save_baseline(baselines.FULL_SUFFIX, self._baseline)

    def _save_workspace_changes(self, before: WorkspaceState, after: WorkspaceState) -> None:
        assert self._checkpoint
        paths = set(states.iter_changed_paths(before, after))
        # An ignored path that is tracked was absent, not unknown, if `before` lacks it.
        paths |= (self._tracked_paths & after.entries.keys()) - before.entries.keys()
        paths -= {path for entries in self._entries_by_call.values() for path in entries}
        moved_paths = self._find_moved_ignored_files(before, after, paths)
        changes = [
            ObservedChange(
                path,
                states.get_version(before.entries.get(path)),
                states.get_version(after.entries.get(path)),
                is_uncertain=not self._call_ids or path in moved_paths,
            )
            for path in paths
        ]
        changes = records.exclude_other_sessions(self._checkpoint, changes, self._baseline_time)
        records.save_changes(self._checkpoint.pk, changes)

    def _find_moved_ignored_files(
        self, before: WorkspaceState, after: WorkspaceState, paths: set[str]
    ) -> set[str]:
        """Return the added `paths` that may be an ignored file under a new name.

        Its old name is not recorded, so a rewind would delete the only copy.
        """
        if all(
            os.path.lexists(self._workspace / path)
            for path in before.excluded_paths - after.excluded_paths
        ):
            return set()
        blob_ids = before.blob_ids
        max_mtime_ns = self._baseline_time * 1e9 - scanning.FINE_TIMESTAMP_NS
        return {
            path
            for path in paths - before.entries.keys()
            for (_mode, _size, mtime_ns, *_), blob_id in [after.entries[path]]
            if mtime_ns < max_mtime_ns and blob_id not in blob_ids
        }

    def _save_file_change(
        self, path: str, before: Entry | None, after: Entry | None, is_uncertain: bool = False
    ) -> None:
        if self._checkpoint and states.is_changed(before, after):
            change = ObservedChange(
                path, states.get_version(before), states.get_version(after), is_uncertain
            )
            records.save_changes(self._checkpoint.pk, [change])
        if self._baseline and self._baseline.entries.get(path) != after:
            if after:
                self._baseline.entries[path] = after
            else:
                del self._baseline.entries[path]
            self._save_baseline(baselines.FULL_SUFFIX, self._baseline)

    def _save_pending_writes(self) -> None:
        entries = {
            path: entry
            for call_entries in self._entries_by_call.values()
            for path, entry in call_entries.items()
        }
        state = baselines.build_partial_state(entries) if entries else None
        self._save_baseline(baselines.PARTIAL_SUFFIX, state)

    def _save_baseline(self, suffix: str, state: WorkspaceState | None) -> None:
        if state and self._checkpoint and not self._baseline_files:
            self._baseline_files = BaselineFiles(self._checkpoint.pk)
        if self._baseline_files:
            self._baseline_files.save_state(suffix, state)

    def _close_baseline_files(self) -> None:
        if self._baseline_files:
            self._baseline_files.release_files()
            self._baseline_files = None

    def _has_background_work(self) -> bool:
        return self._has_detached_process or self._has_background_job()

    def _list_session_paths(self) -> set[str]:
        checkpoints = Checkpoint.objects.filter(
            session=self._session_pk, workspace=str(self._workspace)
        )
        files = checkpoints.values_list("files", flat=True)
        return {path for files_json in files for path in records.parse_records(files_json)}

    @contextmanager
    def _handle_errors(self) -> Iterator[None]:
        try:
            yield
            return
        except ScanCancelledError:
            return
        except CheckpointError as limit_error:
            error = limit_error
        except OSError as os_error:
            error = convert_os_error(os_error)
        except Exception as other_error:
            logger.exception("Recording the changes of session %s failed", self._session_pk)
            error = CheckpointError(
                gettext_noop("Saving it failed: %(reason)s."), reason=type(other_error).__name__
            )
        self._baseline = None
        self._close_baseline_files()
        if self._checkpoint:
            self._report_error(self._checkpoint.pk, error)

    def _report_error(self, checkpoint_pk: int, error: CheckpointError) -> None:
        self.error = error
        try:
            records.save_error(checkpoint_pk, error)
        except Exception:  # a full disk also fails the database
            logger.exception("Saving the error of checkpoint %s failed", checkpoint_pk)
        self._on_change()
