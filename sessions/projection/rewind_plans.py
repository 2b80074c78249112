"""Builds the plan of a rewind, and of its undo or redo: its items, its files and its notice."""

from collections.abc import Sequence

from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from sessions.checkpoints.changes import FileChange, list_turn_changes
from sessions.editing.changes import (
    DELETED,
    Change,
    TargetVersions,
    build_turn_changes,
    is_item_retained,
)
from sessions.editing.compactions import build_uncompactions, get_uncompacted_ids
from sessions.editing.removed_keys import build_key_removals
from sessions.log.outline import Item, Outline
from sessions.log.reader import Log
from sessions.models import Session
from sessions.models.rewinds import Rewind
from sessions.projection.rewind_transactions import RewindPlan, list_restored_files
from sessions.restore.notices import NOTICE_SOURCE, build_notice, find_notice
from sessions.restore.plan import FileRestore, Resolutions, resolve_conflicts
from sessions.restore.records import RestoredFile, load_files
from sessions.restore.turn_restores import plan_reversal


def get_turn_prompt(log: Log, turn: int) -> Item | None:
    return next(
        (item for item in log.outline.get_turn_items(turn, turn) if item.kind == "user"), None
    )


def validate_turn(outline: Outline, turn: int) -> None:
    if not 1 <= turn <= outline.turn_count:
        raise DeskError(
            gettext_noop("There is no turn %(turn)s: this session has %(turns)s."),
            turn=turn,
            turns=outline.turn_count,
        )


def build_conversation_changes(
    user: User, session: Session, log: Log, before_turn: int, versions: TargetVersions
) -> list[Change]:
    """Return the changes that remove `before_turn` and all later turns, after `versions`.

    A summary of any of them is expanded first. A notice about the files of an earlier turn stays.
    """
    outline = log.outline
    deletes = build_turn_changes(log, before_turn, outline.turn_count, "delete", versions)
    items = [outline.items[change.item_id] for change in deletes]
    items = [item for item in items if not _has_deleted_summary(outline, item)]
    notice_ids = {item.id for item in find_lasting_notices(user, session, log, before_turn)}
    items = [item for item in items if item.id not in notice_ids]
    changes = build_uncompactions(outline, items)
    if summary_ids := get_uncompacted_ids(changes):
        changes += build_key_removals(log, summary_ids)
    return [*changes, *(Change(item.id, "delete") for item in items)]


def find_lasting_notices(user: User, session: Session, log: Log, before_turn: int) -> list[Item]:
    """Return the notices from `before_turn` on that concern the files of an earlier turn."""
    items = log.outline.get_turn_items(before_turn, log.outline.turn_count)
    notices = [item for item in items if item.name == NOTICE_SOURCE and not item.is_deleted]
    if not notices or before_turn == 1:
        return []
    turns = list_turn_changes(user, session, log, 1, before_turn - 1)
    earlier_keys = {change.turn_key for turn in turns for change in turn.files}
    obsolete_ids = {
        rewind.record_id
        for rewind in Rewind.objects.filter(record_id__in=[item.message_id for item in notices])
        if all(earlier_keys.isdisjoint(file.turn_keys) for file in load_files(rewind))
    }
    return [item for item in notices if item.message_id not in obsolete_ids]


def build_rewind_plan(
    session: Session,
    log: Log,
    versions: TargetVersions,
    changes: Sequence[FileChange],
    restores: Sequence[FileRestore],
    before_turn: int | None = None,
    staged_pks: Sequence[int] = (),
) -> RewindPlan:
    """Return the plan that applies `restores`, which take back `changes`, along with `versions`.

    The notice names each file that was changed by a turn that the model still reads.
    """
    files = list_restored_files(restores)
    turn_keys = _list_retained_turn_keys(log.outline, versions, changes)
    notified_files = [file for file in files if not turn_keys.isdisjoint(file.turn_keys)]
    prompt = get_turn_prompt(log, before_turn) if before_turn else None
    return RewindPlan(
        source=session,
        files=files,
        notice=build_notice(notified_files, log.outline.settings.cwd),
        before_turn=before_turn,
        prompt_item_id=prompt.id if prompt else "",
        staged_pks=staged_pks,
    )


def build_reversal_plan(
    user: User,
    session: Session,
    log: Log,
    operations: Sequence[Rewind],
    resolutions: Resolutions,
    *,
    is_redo: bool,
) -> tuple[RewindPlan, TargetVersions]:
    """Return the plan that reverses the last of `operations`, and the delete of its notice.

    That notice is deleted if the model has not replied since, and all its files go back.
    """
    outline, first, previous = log.outline, operations[0], operations[-1]
    restores = plan_reversal(user, session, operations, is_redo=is_redo)
    files = list_restored_files(resolve_conflicts(restores, resolutions))
    notice_item = find_notice(outline, previous.record_id)
    versions: TargetVersions = {}
    notice = ""
    if (
        notice_item
        and not _has_reply_after(outline, previous.seq)
        and _get_paths(files) == _get_paths(load_files(previous))
    ):
        versions[notice_item.id] = DELETED
    elif (
        _has_reply_after(outline, first.seq)
        or any(find_notice(outline, operation.record_id) for operation in operations)
        or (is_redo and f"{first.record_id}.0" in outline.items)
    ):
        notice = build_notice(files, outline.settings.cwd, is_undo=not is_redo)
    plan = RewindPlan(first.source, files, notice, first.before_turn, previous.prompt_item)
    return plan, versions


def _has_deleted_summary(outline: Outline, item: Item) -> bool:
    while item.summary_id:
        item = outline.items[item.summary_id]
    return item.kind == "summary" and item.is_deleted


def _get_paths(files: Sequence[RestoredFile]) -> set[tuple[str, str]]:
    return {(file.workspace, file.path) for file in files}


def _has_reply_after(outline: Outline, seq: int) -> bool:
    items = map(outline.items.__getitem__, reversed(outline.transcript_ids))
    last_reply = next((item for item in items if item.is_reply_block and not item.is_deleted), None)
    return last_reply is not None and last_reply.seq > seq


def _list_retained_turn_keys(
    outline: Outline, versions: TargetVersions, changes: Sequence[FileChange]
) -> set[str]:
    return {
        turn_key
        for turn, turn_key in {(change.turn, change.turn_key) for change in changes}
        if any(
            item.is_reply_block and is_item_retained(item, versions)
            for item in outline.get_turn_items(turn, turn)
        )
    }
