"""Template contexts of the Rewind pane, a fork's file choice, and the files in the preview."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from config.accounts.models import User
from config.core.errors import ConflictError, DeskError, gettext_noop
from config.core.text import sanitize_text
from sessions.catalog.logs import open_log
from sessions.checkpoints.changes import FileChange, TurnChanges, list_turn_changes
from sessions.composer import preconditions
from sessions.log.outline import Item, Outline
from sessions.log.reader import Log
from sessions.markdown.diff_listing import render_diff_listing
from sessions.models import Session
from sessions.projection import rewind_plans, rewinding, staged_rewinds
from sessions.projection.rewind_transactions import list_operations
from sessions.projection.staged_state import StagedState, load_staged
from sessions.restore import turn_restores
from sessions.restore.plan import FileRestore, Resolution, Resolutions, resolve_conflicts
from sessions.restore.previews import FilePreview, build_file_preview, compute_restore_diff

MAX_LISTED_FILES = 500


class FileList(NamedTuple):
    files: list[FilePreview]  # conflicts first
    total_count: int
    conflict_count: int
    unresolved_count: int
    has_logged_changes: bool

    @property
    def omitted_count(self) -> int:
        return self.total_count - len(self.files)


class RestoreDiff(NamedTuple):
    resolution: Resolution | None  # None if the file has no conflict
    html: str | None  # None if the file is binary or too large; "" if no line differs


@dataclass
class RewindContext:
    session: Session
    outline: Outline
    turn: int
    prompt: Item | None
    file_count: int
    can_restore_files: bool
    has_unknown_changes: bool
    edit_error: DeskError | None
    pane_state: str
    pane: str = "rewind"


@dataclass
class ForkContext:
    session: Session
    outline: Outline
    turn: int
    file_list: FileList
    files_digest: str
    has_unknown_changes: bool
    pane_state: str
    pane: str = "rewind"


class StagedFilesContext(NamedTuple):
    file_list: FileList
    rewind_turn: int | None
    deleted_turn_file_count: int  # of the files that turns staged for deletion leave changed
    has_unknown_changes: bool


def build_file_list(files: Iterable[FilePreview]) -> FileList:
    files = sorted(files, key=lambda file: (not file.conflict, file.path))
    conflicts = [file for file in files if file.conflict]
    unresolved_files = [file for file in conflicts if not file.resolution]
    if len(conflicts) > MAX_LISTED_FILES:  # so that each of them can be reached
        files.sort(key=lambda file: bool(file.resolution))
    return FileList(
        files=files[:MAX_LISTED_FILES],
        total_count=len(files),
        conflict_count=len(conflicts),
        unresolved_count=len(unresolved_files),
        has_logged_changes=any(file.is_from_log for file in files),
    )


def build_rewind_context(user: User, session: Session, log: Log, turn: int) -> RewindContext:
    rewind_plans.validate_turn(log.outline, turn)
    turns = list_turn_changes(user, session, log, turn)
    changes = turn_restores.list_revertible_changes(turns)
    return RewindContext(
        session=session,
        outline=log.outline,
        turn=turn,
        pane_state=f"turn={turn}",
        prompt=rewind_plans.get_turn_prompt(log, turn),
        file_count=_count_files(changes),
        can_restore_files=turn_restores.can_restore_changes(user, session, changes),
        has_unknown_changes=has_unknown_changes(turns),
        edit_error=preconditions.get_edit_error(user, session, log.outline),
    )


def build_fork_context(
    user: User, session: Session, turn: int, resolutions: Resolutions
) -> ForkContext | None:
    """Return None unless `user` can restore a file that `turn` or a later turn has changed."""
    log = open_log(session)
    turns = list_turn_changes(user, session, log, turn)
    changes = turn_restores.list_revertible_changes(turns)
    if not turn_restores.can_restore_changes(user, session, changes):
        return None
    restores = rewinding.plan_fork_restores(user, session, changes)
    if all(set(restore.targets.values()) <= {restore.current} for restore in restores):
        return None
    return ForkContext(
        session=session,
        outline=log.outline,
        turn=turn,
        pane_state=f"turn={turn}",
        file_list=build_file_list(
            map(build_file_preview, resolve_conflicts(restores, resolutions))
        ),
        files_digest=rewinding.compute_files_digest(restores),
        has_unknown_changes=has_unknown_changes(turns),
    )


def build_staged_context(user: User, session: Session, staged: StagedState) -> StagedFilesContext:
    can_restore_in = cache(partial(turn_restores.can_restore_in, user))
    entries = staged_rewinds.list_staged_files(staged)
    entries = [entry for entry in entries if can_restore_in(entry.file.workspace)]
    changes = staged_rewinds.find_deleted_turn_changes(user, session, staged)
    can_restore = turn_restores.can_restore_changes(user, session, changes)
    first_turn = min((entry.rewind for entry in entries if entry.rewind), default=None)
    return StagedFilesContext(
        file_list=build_file_list(entry.file for entry in entries),
        rewind_turn=staged_rewinds.get_rewind_turn(staged),
        deleted_turn_file_count=_count_files(changes) if can_restore else 0,
        has_unknown_changes=first_turn is not None
        and has_unknown_changes(list_turn_changes(user, session, staged.log, first_turn)),
    )


def build_restore_diffs(
    user: User, session: Session, path: str, turn: int | None, edit_id: str | None
) -> list[RestoreDiff]:
    """Return a diff for each way to restore `path`. See `RestoreDiffForm` for the parameters."""
    if not (restores := _plan_path(user, session, path, turn, edit_id)):
        raise ConflictError(gettext_noop("%(path)s has no change to revert."), path=path)
    return [
        _build_diff(restore, resolution)
        for restore in restores
        for resolution in restore.choices
        if resolution != "keep"
    ]


def has_unknown_changes(turns: Iterable[TurnChanges]) -> bool:
    return any(turn.has_unknown_changes for turn in turns)


def _plan_path(
    user: User, session: Session, path: str, turn: int | None, edit_id: str | None
) -> list[FileRestore]:
    log = open_log(session)
    if edit_id:
        is_redo = all(edit.id != edit_id for edit in log.outline.get_active_edits())
        operations = list_operations(session, edit_id)
        restores = turn_restores.plan_reversal(user, session, operations, is_redo=is_redo)
        return [restore for restore in restores if sanitize_text(restore.path) == path]
    if turn:
        changes = turn_restores.find_revertible_changes(user, session, log, turn)
        changes = [change for change in changes if sanitize_text(change.path) == path]
        return turn_restores.plan_change_restores(user, session, changes)
    staged = load_staged(user, session, log)
    entries = staged_rewinds.list_staged_files(staged)
    entries = [entry for entry in entries if entry.file.display_path == path]
    return staged_rewinds.plan_staged_files(user, session, staged, entries)[1]


def _build_diff(restore: FileRestore, resolution: Resolution) -> RestoreDiff:
    lines = compute_restore_diff(restore, resolution)
    html = None if lines is None else render_diff_listing(lines, restore.path) if lines else ""
    return RestoreDiff(resolution if restore.conflict else None, html)


def _count_files(changes: Sequence[FileChange]) -> int:
    return len({(change.workspace, change.path) for change in changes})
