"""Stages the undoing of a compaction, edits a staged summary, and describes both for the preview."""

from collections.abc import Sequence
from typing import NamedTuple

from config.accounts.models import User
from config.core.errors import ConflictError, DeskError, gettext_noop
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.editing import compactions
from sessions.editing.changes import RANGE_ACTIONS, Change
from sessions.editing.composition import compose_changes
from sessions.editing.omissions import Omissions, find_omissions
from sessions.editing.plan import EditPlan
from sessions.editing.redactor import Redactor
from sessions.editing.removed_keys import build_key_removals
from sessions.editing.summary_prompt import CONVERSATION_KINDS, join_conversation
from sessions.log.outline import Compaction, Edit, Outline
from sessions.log.reader import Log
from sessions.models import Session
from sessions.projection import edits, staging, summarizing
from sessions.projection.staged_state import (
    StagedState,
    StalePreviewError,
    check_digest,
    lock_staged,
)


class RangeEntry(NamedTuple):
    """A staged summary or uncompaction. Token counts are calibrated, and 0 without a plan."""

    pk: int
    action: str
    first_turn: int
    last_turn: int
    tokens_before: int
    tokens_after: int
    text: str = ""
    model: str = ""
    omissions: Omissions | None = None
    is_summary_edited: bool = False  # the summary that an uncompaction removes


def list_undoable_compactions(outline: Outline) -> list[Compaction]:
    """Return the compactions whose summary is in the context, newest first."""
    return [
        compaction
        for compaction in reversed(outline.compactions.values())
        if outline.items[compaction.summary_id].is_in_context
    ]


def build_uncompaction(log: Log, item_id: str = "") -> list[Change]:
    """Return the changes that undo the compaction of the summary `item_id`, by default the last.

    Later compactions that include that summary are undone too.
    """
    if item_id:
        summary = log.get_item(item_id)
    elif undoable_compactions := list_undoable_compactions(log.outline):
        summary = log.get_item(undoable_compactions[0].summary_id)
    else:
        raise ConflictError(gettext_noop("There is no compaction to undo."))
    changes = [
        *compactions.build_uncompactions(log.outline, [summary]),
        Change(summary.id, "uncompact"),
    ]
    summary_ids = compactions.get_uncompacted_ids(changes)
    compactions.release_items(log.outline, summary_ids)  # validates `summary_ids`
    return [*changes, *build_key_removals(log, summary_ids)]


def undo_compaction(user: User, session: Session, item_id: str = "") -> Edit:
    """Apply `build_uncompaction` in place. Staged changes are neither used nor applied."""
    with run_manager.get_lock(session):
        log = open_log(session)
        composition = compose_changes(log, build_uncompaction(log, item_id), ())
        return edits.apply_versions(
            user,
            session,
            lambda log: composition.versions,
            edits.get_revision(log),
            range_changes=composition.range_changes,
        )


def stage_uncompaction(user: User, session: Session, item_id: str) -> None:
    with lock_staged(user, session) as staged:
        staged_ids = compactions.get_uncompacted_ids(staged.changes)
        changes = [
            c for c in build_uncompaction(staged.log, item_id) if c.item_id not in staged_ids
        ]
        staging.add_changes(user, session, staged, changes)


def update_summary(user: User, session: Session, change_pk: int, text: str, digest: str) -> None:
    """Replace the text of the staged summary `change_pk`, in the preview that has `digest`."""
    text = summarizing.validate_summary_text(text)
    with lock_staged(user, session) as staged:
        check_digest(staged, digest, check_revision=False)
        rows = session.staged_changes.filter(user=user, pk=change_pk, action="summarize")
        if not rows.update(text=text):
            raise StalePreviewError


def list_range_entries(staged: StagedState, plan: EditPlan | None) -> Sequence[RangeEntry]:
    outline, redactor, entries = staged.log.outline, Redactor(staged.secrets), []
    rows = [r for r in staged.rows if r.action in RANGE_ACTIONS and r.item_id in outline.items]
    token_counts = {
        (effect.change.item_id, effect.change.action): (effect.tokens_before, effect.tokens_after)
        for effect in (plan.range_effects if plan and rows else ())
    }
    for row in rows:
        before, after = map(
            outline.calibrate_tokens, token_counts.get((row.item_id, row.action), (0, 0))
        )
        if row.action == "summarize":
            options = compactions.SummaryOptions.model_validate_json(row.options)
            turns, text = (options.first_turn, options.last_turn), redactor.redact_text(row.text)
            omissions = _find_staged_omissions(staged, *turns, text)
            entry = RangeEntry(
                row.pk, row.action, *turns, before, after, text, options.model, omissions
            )
        else:
            compaction = outline.compactions[row.item_id]
            turns = compaction.first_turn, compaction.last_turn
            is_edited = outline.items[row.item_id].is_edited
            entry = RangeEntry(
                row.pk, row.action, *turns, before, after, is_summary_edited=is_edited
            )
        entries.append(entry)
    return entries


def _find_staged_omissions(
    staged: StagedState, first_turn: int, last_turn: int, text: str
) -> Omissions | None:
    """Return what `text` omits of those turns, or None if the staged changes are invalid."""
    try:
        items = summarizing.select_range_items(staged, first_turn, last_turn)
    except DeskError:
        return None
    sources = summarizing.read_sources(staged, [i for i in items if i.kind in CONVERSATION_KINDS])
    return find_omissions(join_conversation(sources), text)
