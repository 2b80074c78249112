"""Makes a rewind's files, log events and draft change together, even if the process is killed.

A pending `Rewind` row is written first, then the files are swapped, then the events are appended.
The append is the commit point: a pending row is finished if the log has its record, and is
otherwise rolled back.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from django.conf import settings
from django.db import OperationalError, transaction
from filelock import FileLock

from config.accounts.models import User, record_audit_entry
from config.core.errors import ConflictError, DeskError, gettext_noop
from sessions.agent import locks
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.checkpoints import changes as file_changes
from sessions.checkpoints import retention, store
from sessions.checkpoints.scanning import get_workspace_lock
from sessions.composer import drafts
from sessions.composer.chips import DraftMessage
from sessions.log.events import Json
from sessions.models import Session, StagedChange
from sessions.models.rewinds import Rewind
from sessions.restore.journal import FileJournal, FileSwap
from sessions.restore.plan import FileRestore, require_resolved
from sessions.restore.records import RestoredFile, list_latest_files, load_files

# The runtime of a killed process can still be appending the record.
APPEND_TIMEOUT_SECONDS, POLL_INTERVAL_SECONDS = 5, 0.05
DELETE_BATCH_SIZE = 10_000  # SQLite limits the parameters of one statement
logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class RewindPlan:
    """What an edit does besides changing items."""

    source: Session | None  # see `Rewind.source`
    files: Sequence[RestoredFile] = ()
    notice: str = ""  # for the model
    before_turn: int | None = None
    prompt_item_id: str = ""
    staged_pks: Sequence[int] = ()


def list_restored_files(restores: Sequence[FileRestore]) -> list[RestoredFile]:
    """Return the files that `restores` replace. Raise FileConflictError for an open conflict."""
    require_resolved(restores)
    return [
        RestoredFile(r.workspace, r.path, r.turn_keys, r.current, r.target)
        for r in restores
        if r.is_applied
    ]


def list_operations(session: Session, edit_id: str) -> list[Rewind]:
    """Return the rewind `edit_id` and its undos and redos in order, or [] for any other edit."""
    return list(session.rewinds.filter(edit_id=edit_id).order_by("pk"))


@contextmanager
def commit_rewind(
    user: User, session: Session, plan: RewindPlan, record_event: Json
) -> Iterator[None]:
    """Swap the files of `plan`, and keep them only if the block logs `record_event`."""
    record = record_event["data"]
    rewind = Rewind(
        record_id=record["id"],
        edit_id=record["of"] or record["id"],
        action=record["action"],
        user=user,
        session=session,
        source=plan.source,
        seq=record_event["seq"],
        files=list(plan.files),
        file_count=len(plan.files),
        before_turn=plan.before_turn,
        prompt_item=plan.prompt_item_id,
        staged_pks=list(plan.staged_pks),
    )
    with ExitStack() as stack:
        try:
            stack.enter_context(_lock_rewinds())
            stack.enter_context(store.use_store())  # before the workspaces, as in a scan
            stack.enter_context(_lock_workspaces(plan.files))
            require_idle_workspaces(plan.files)
            with transaction.atomic():
                rewind.save()
                _hold_blobs(rewind, is_evictable=False)
        except (OperationalError, OSError) as error:
            raise ConflictError(
                gettext_noop("Cannot record the rewind: %(reason)s. No file was changed."),
                reason=error,
            ) from error
        try:
            for journal in _build_journals(rewind):
                journal.swap_files(store.read_blob)
            yield
        finally:
            _settle_rewind(rewind)


def recover_rewinds() -> None:
    """Finish or roll back each rewind that was interrupted. Raise if a file prevents that."""
    pending_rewinds = Rewind.objects.filter(is_pending=True).select_related("session__home")
    if not pending_rewinds.exists():
        return
    with _lock_rewinds():  # waits for a rewind that another process is still running
        for rewind in pending_rewinds.order_by("-pk"):
            deadline = time.monotonic() + APPEND_TIMEOUT_SECONDS
            while locks.is_locked(rewind.session.log_file.parent) and time.monotonic() < deadline:
                time.sleep(POLL_INTERVAL_SECONDS)
            with _lock_workspaces(load_files(rewind)):
                _settle_rewind(rewind)


def try_recover_rewinds() -> None:
    """Like `recover_rewinds`, but log an error, since it must not prevent Desk from starting."""
    try:
        recover_rewinds()
    except DeskError as error:
        logger.warning("%s", error)


def delete_staged_rows(pks: Sequence[int]) -> None:
    for batch in batched(pks, DELETE_BATCH_SIZE, strict=False):
        StagedChange.objects.filter(pk__in=batch).delete()


def _lock_rewinds() -> FileLock:
    return FileLock(Path(settings.DATA_DIR, "rewind.lock"))


def _resolve_workspaces(files: Iterable[RestoredFile]) -> list[Path]:
    return sorted({Path(workspace).resolve() for workspace in {file.workspace for file in files}})


@contextmanager
def _lock_workspaces(files: Iterable[RestoredFile]) -> Iterator[None]:
    with ExitStack() as stack:
        for workspace in _resolve_workspaces(files):
            stack.enter_context(get_workspace_lock(workspace))
        yield


def require_idle_workspaces(files: Iterable[RestoredFile]) -> None:
    """Raise if a turn is running among `files`: its checkpoint would include the restore."""
    workspaces = _resolve_workspaces(files)
    for run in run_manager.list_runs():
        directory = run.options.workspace.resolve()
        for workspace in workspaces if run.is_working else ():
            if workspace.is_relative_to(directory) or directory.is_relative_to(workspace):
                raise ConflictError(
                    gettext_noop(
                        "Another session is working in %(path)s. "
                        "Wait for its turn to end, or stop it, before you restore files."
                    ),
                    path=workspace,
                )


def _build_journals(rewind: Rewind) -> list[FileJournal]:
    swaps_by_workspace: dict[str, list[FileSwap]] = defaultdict(list)
    for file in load_files(rewind):
        swaps_by_workspace[file.workspace].append(FileSwap(file.path, file.before, file.after))
    return [
        FileJournal(Path(workspace), f"{rewind.record_id}-{index}", swaps)
        for index, (workspace, swaps) in enumerate(swaps_by_workspace.items())
    ]


def _hold_blobs(rewind: Rewind, *, is_evictable: bool) -> None:
    versions = (version for file in load_files(rewind) for version in (file.before, file.after))
    blob_ids = {version.blob_id for version in versions if version and version.is_stored}
    retention.hold_blobs(rewind.session, rewind.record_id, blob_ids, is_evictable=is_evictable)


def _settle_rewind(rewind: Rewind) -> None:
    """Finish the pending `rewind` if its record is in the log, and otherwise roll it back."""
    is_logged = rewind.session.log_file.parent.exists() and any(
        edit.id == rewind.record_id for edit in open_log(rewind.session).outline.edits
    )
    try:
        for journal in reversed(_build_journals(rewind)):
            if is_logged:
                journal.commit_swaps()
            else:
                journal.roll_back()
    except OSError as error:
        raise ConflictError(
            gettext_noop(
                "A rewind is unfinished, because %(path)s cannot be moved: %(reason)s. "
                "No file is lost. Desk tries again before the next turn or rewind."
            ),
            path=error.filename,
            reason=error.strerror,
        ) from error
    with transaction.atomic():
        if is_logged:
            _finish_rewind(rewind)
        else:
            retention.release_blobs(rewind.record_id)
            rewind.delete()


def _finish_rewind(rewind: Rewind) -> None:
    operations = list_operations(rewind.session, rewind.edit_id)
    if rewind.user and rewind.source and rewind.prompt_item:
        if rewind.action == "undo":
            _withdraw_prompt(rewind.user, rewind, operations[-2])
        else:
            _return_prompt(rewind.user, rewind, rewind.source)
    if rewind.files:
        _mark_reverted(rewind, list_latest_files(operations, is_undone=False))
        _hold_blobs(rewind, is_evictable=True)
        record_audit_entry(rewind.user, "restored files", rewind.session.audit_reference)
    delete_staged_rows(rewind.staged_pks)
    rewind.is_pending, rewind.staged_pks = False, []
    rewind.save()


def _mark_reverted(rewind: Rewind, files: list[RestoredFile]) -> None:
    keys = [(key, file.workspace, file.path) for file in files for key in file.turn_keys]
    file_changes.mark_reverted(rewind.session, rewind.edit_id, keys)


def _return_prompt(user: User, rewind: Rewind, source: Session) -> None:
    """Append the prompt to the draft, after any text that the user has not sent yet."""
    session, log = rewind.session, open_log(source)
    prompt = log.get_item(rewind.prompt_item)
    drafts.lock_draft(user, session)
    has_draft = bool(drafts.load_draft(user, session)[0])
    # Such as an attachment over a limit. The prompt stays readable in the transcript.
    with suppress(DeskError), transaction.atomic():
        blocks, text = log.read_blocks(prompt), log.read_text(prompt)
        message = drafts.rebuild_draft_message(user, session, source, log, blocks, text)
        drafts.append_to_draft(user, session, message)
        rewind.draft_revision = None if has_draft else drafts.load_draft(user, session)[1]


def _withdraw_prompt(user: User, undo: Rewind, previous: Rewind) -> None:
    """Empty the draft if it still holds only the prompt that `previous` put there."""
    draft = drafts.lock_draft(user, undo.session)
    if previous.user == user and draft.revision == previous.draft_revision:
        drafts.save_draft(user, undo.session, DraftMessage())
    else:
        undo.prompt_item = ""  # so that a redo does not add a second copy
