"""Stages rewinds and file restores, and checks a staged plan against the files before it applies.

A rewind is staged as deletes, plus one `restore_file` row for each file. The row holds what the
preview shows, so the preview reads no file.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from django.db import transaction
from pydantic import BaseModel

from config.accounts.models import User
from config.core.errors import ConflictError, gettext_noop
from config.core.text import sanitize_text
from sessions.checkpoints.changes import FileChange
from sessions.editing.changes import FILE_ACTION, Change, is_item_retained
from sessions.models import Session
from sessions.projection import rewind_plans, staging
from sessions.projection.rewind_transactions import RewindPlan, delete_staged_rows, recover_rewinds
from sessions.projection.staged_state import (
    StagedRow,
    StagedState,
    StalePreviewError,
    load_staged,
    lock_staged,
)
from sessions.restore.journal import FileChangedError
from sessions.restore.plan import ALL_FILES, FileRestore, Resolutions, resolve_conflicts
from sessions.restore.previews import FilePreview, build_file_preview
from sessions.restore.turn_restores import find_revertible_changes, plan_change_restores

type RewindScope = Literal["both", "conversation", "files"]

REWIND_OPTION_PREFIX = '{"rewind":'


class StagedFile(BaseModel):
    """The `options` of a `restore_file` row."""

    rewind: int | None  # `before_turn` of the rewind that staged it. Must be the first field.
    turns: list[int]
    file: FilePreview


class NothingToRewindError(ConflictError):
    def __init__(self, turn: int) -> None:
        super().__init__(
            gettext_noop("There is nothing to rewind from turn %(turn)s on."), turn=turn
        )


def stage_rewind(user: User, session: Session, before_turn: int, scope: RewindScope) -> None:
    """Stage a rewind to before `before_turn`, in place of any rewind that is already staged."""
    recover_rewinds()
    with lock_staged(user, session) as previous:
        log = previous.log
        rewind_plans.validate_turn(log.outline, before_turn)
        replaced_rows = {row for row in previous.rows if _get_rewind_turn(row)}
        staged = replace(previous, rows=[row for row in previous.rows if row not in replaced_rows])
        deletes: list[Change] = []
        file_changes: list[FileChange] = []
        if scope != "files":
            deletes = rewind_plans.build_conversation_changes(
                user, session, log, before_turn, staged.versions
            )
        if scope != "conversation":
            file_changes = find_revertible_changes(user, session, log, before_turn)
        if not deletes and not file_changes:
            raise NothingToRewindError(before_turn)
        options = f"{REWIND_OPTION_PREFIX}{before_turn}}}"
        deletes = [replace(change, options=options) for change in deletes]
        _add_files(user, session, staged, file_changes, before_turn, deletes, replaced_rows)


def stage_file_revert(user: User, session: Session, path: str, turn: int | None) -> None:
    """Stage taking back what `turn`, or else the whole session, did to `path`."""
    recover_rewinds()
    with lock_staged(user, session) as staged:
        changes = find_revertible_changes(user, session, staged.log, turn or 1, turn)
        if not (changes := [change for change in changes if sanitize_text(change.path) == path]):
            raise ConflictError(gettext_noop("%(path)s has no change to revert."), path=path)
        _add_files(user, session, staged, changes)


def stage_deleted_turn_files(user: User, session: Session) -> None:
    """Stage taking back the file changes of the turns that are staged for deletion."""
    recover_rewinds()
    with lock_staged(user, session) as staged:
        if not (changes := find_deleted_turn_changes(user, session, staged)):
            raise StalePreviewError
        _add_files(user, session, staged, changes)


def find_deleted_turn_changes(
    user: User, session: Session, staged: StagedState
) -> list[FileChange]:
    """Return the unstaged file changes of the turns whose replies are all staged for deletion."""
    outline = staged.log.outline
    deletes = (outline.items[c.item_id] for c in staged.changes if c.action == "delete")
    deleted_turns = {
        turn
        for turn in {item.turn for item in deletes}
        if not any(
            item.is_reply_block and is_item_retained(item, staged.versions)
            for item in outline.get_turn_items(turn, turn)
        )
    }
    if not deleted_turns:
        return []
    staged_keys = _get_change_keys(list_staged_files(staged))
    changes = find_revertible_changes(
        user, session, staged.log, min(deleted_turns), max(deleted_turns)
    )
    return [c for c in changes if c.turn in deleted_turns and _get_key(c) not in staged_keys]


def resolve_staged_conflicts(user: User, session: Session, resolutions: Resolutions) -> None:
    with lock_staged(user, session) as staged:
        rows, updates = [], []
        for row, entry in zip(staged.file_rows, list_staged_files(staged), strict=True):
            resolution = resolutions.get(entry.file.id) or resolutions.get(ALL_FILES)
            if entry.file.conflict and resolution in entry.file.outcomes:
                entry.file.resolution = resolution
                rows.append(row)
                updates.append(_build_change(entry))
        if not rows:
            raise StalePreviewError
        _replace_rows(user, session, staged, rows, updates)


def unstage_files(user: User, session: Session) -> None:
    with lock_staged(user, session) as staged:
        _replace_rows(user, session, staged, staged.file_rows, [])


def list_staged_files(staged: StagedState) -> list[StagedFile]:
    # Not `model_validate_json`, which rejects the lone surrogates of a name that is not UTF-8.
    return [StagedFile.model_validate(json.loads(row.options)) for row in staged.file_rows]


def get_rewind_turn(staged: StagedState) -> int | None:
    """Return the turn before which `staged` rewinds the conversation, or None."""
    turn = next(
        filter(None, (_get_rewind_turn(row) for row in staged.rows if row.action == "delete")), None
    )
    prompt = rewind_plans.get_turn_prompt(staged.log, turn) if turn else None
    return None if prompt and is_item_retained(prompt, staged.versions) else turn


def plan_staged_files(
    user: User, session: Session, staged: StagedState, entries: Sequence[StagedFile]
) -> tuple[list[FileChange], list[FileRestore]]:
    """Plan `entries` again, against the files as they are now."""
    changes = _find_changes(user, session, staged, _get_change_keys(entries))
    return changes, _plan_with_resolutions(user, session, changes, entries)


def build_staged_plan(user: User, session: Session, staged: StagedState) -> RewindPlan | None:
    """Return the plan of the staged rewind and file restores, or None if there are none.

    If a file differs from its preview, update the preview and raise FileChangedError.
    """
    entries, before_turn = list_staged_files(staged), get_rewind_turn(staged)
    if not entries and not before_turn:
        return None
    recover_rewinds()
    changes, restores = plan_staged_files(user, session, staged, entries)
    restore_ids = {restore.id for restore in restores}
    if stale_entry := next((e for e in entries if e.file.id not in restore_ids), None):
        updates = _build_changes(restores, changes, entries, None)
        _replace_rows(user, session, staged, staged.file_rows, updates)
        raise FileChangedError(stale_entry.file.path)
    staged_pks = [
        row.pk for row in staged.rows if row.action == FILE_ACTION or _get_rewind_turn(row)
    ]
    plan = rewind_plans.build_rewind_plan(
        session, staged.log, staged.versions, changes, restores, before_turn, staged_pks
    )
    return plan if plan.files or before_turn else None


def _get_rewind_turn(row: StagedRow) -> int | None:
    is_rewind = row.options.startswith(REWIND_OPTION_PREFIX)
    return json.loads(row.options)["rewind"] if is_rewind else None


def _get_key(change: FileChange) -> tuple[str, str, int]:
    return change.workspace, change.path, change.turn


def _get_change_keys(entries: Iterable[StagedFile]) -> set[tuple[str, str, int]]:
    return {(e.file.workspace, e.file.path, turn) for e in entries for turn in e.turns}


def _find_changes(
    user: User, session: Session, staged: StagedState, keys: set[tuple[str, str, int]]
) -> list[FileChange]:
    if not (turns := {turn for _, _, turn in keys}):
        return []
    changes = find_revertible_changes(user, session, staged.log, min(turns), max(turns))
    return [change for change in changes if _get_key(change) in keys]


def _plan_with_resolutions(
    user: User, session: Session, changes: Sequence[FileChange], entries: Sequence[StagedFile]
) -> list[FileRestore]:
    resolutions = {
        file.id: file.resolution
        for file in (entry.file for entry in entries)
        if file.conflict and file.resolution
    }
    return resolve_conflicts(plan_change_restores(user, session, changes), resolutions)


def _add_files(
    user: User,
    session: Session,
    staged: StagedState,
    changes: Sequence[FileChange],
    before_turn: int | None = None,
    deletes: Sequence[Change] = (),
    replaced_rows: Iterable[StagedRow] = (),
) -> None:
    """Stage `deletes` and taking back `changes`. A file that is already staged gets both turns."""
    entries = list_staged_files(staged)
    if entries:
        keys = _get_change_keys(entries) | set(map(_get_key, changes))
        changes = _find_changes(user, session, staged, keys)
    restores = _plan_with_resolutions(user, session, changes, entries)
    updates = _build_changes(restores, changes, entries, before_turn)
    _replace_rows(user, session, staged, [*replaced_rows, *staged.file_rows], [*deletes, *updates])


def _build_changes(
    restores: Sequence[FileRestore],
    changes: Sequence[FileChange],
    entries: Sequence[StagedFile],
    before_turn: int | None,
) -> list[Change]:
    turns: dict[tuple[str, str], list[int]] = {}
    for change in changes:
        turns.setdefault((change.workspace, change.path), []).append(change.turn)
    rewind_turns = {(entry.file.workspace, entry.file.path): entry.rewind for entry in entries}
    return [
        _build_change(
            StagedFile(
                rewind=rewind_turns.get((restore.workspace, restore.path), before_turn),
                turns=turns[restore.workspace, restore.path],
                file=build_file_preview(restore),
            )
        )
        for restore in restores
    ]


def _build_change(entry: StagedFile) -> Change:
    options = json.dumps(entry.model_dump(), separators=(",", ":"))
    return Change(f"file:{entry.file.id}", "restore_file", options=options)


def _replace_rows(
    user: User,
    session: Session,
    staged: StagedState,
    rows: Sequence[StagedRow],
    changes: Sequence[Change],
) -> None:
    with transaction.atomic():
        delete_staged_rows([row.pk for row in rows])
        staging.add_changes(user, session, load_staged(user, session, staged.log), changes)
