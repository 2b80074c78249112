"""Resolves the range changes: summarizing a range of the context, and undoing a compaction."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from config.core.errors import ConflictError, DeskError, gettext_noop
from sessions.editing.changes import (
    Change,
    ItemCompactedError,
    ItemVersion,
    TargetVersions,
    get_target_text,
    is_item_retained,
    reverse_edit,
)
from sessions.log import events as ev
from sessions.log.compactions import describe_compaction
from sessions.log.measure import estimate_tokens
from sessions.log.outline import RANK_NOT_SENT, Edit, Item, Outline, TextLocation
from sessions.log.pins import is_pin_message
from sessions.log.reader import Log

SUMMARY_OPENING = (
    "This summary replaces an earlier part of the conversation. Treat it as established "
    "background, and continue without acknowledging it.\n\n<compacted-summary>"
)
SUMMARY_CLOSING = "</compacted-summary>"
_NO_LOCATION = TextLocation(0, 0, 0)
# Staged after a summary, these would leave the old text in it. A trim only saves tokens.
_CONTENT_ACTIONS = ("rewrite", "replace", "delete", "restore", "revert")


class SummaryOptions(ev.DshModel):
    """The `options` of a "summarize" change."""

    provider: str = ""
    model: str = ""
    first_turn: int = 0
    last_turn: int = 0
    source_checksum: str = ""  # `compute_source_checksum` when the summary was requested
    summary_id: str = ""  # the undone summary item to use again, instead of `Change.text`

    @classmethod
    def from_change(cls, change: Change) -> SummaryOptions:
        return cls.model_validate_json(change.options or "{}")


class PlannedSummary(NamedTuple):
    change: Change
    item: Item  # not in the outline yet, unless an undone summary is used again
    version: ItemVersion | None  # None if an undone summary is used again
    range_items: list[Item]  # in context order, deleted ones included


class ResolvedRanges(NamedTuple):
    outline: Outline  # after `release_items`
    uncompacted_ids: set[str]
    summaries: list[PlannedSummary]


class Reversal(NamedTuple):
    versions: TargetVersions
    range_changes: list[Change]


class StaleSummaryError(ConflictError):
    def __init__(self, first_turn: int, last_turn: int) -> None:
        super().__init__(
            gettext_noop(
                "Turns %(first)s to %(last)s have changed since their summary was written. "
                "Summarize them again."
            ),
            first=first_turn,
            last=last_turn,
        )


def _build_summary_blocks(text: str) -> list[ev.Json]:
    """Return the content of a summary message, in the three blocks that DSH uses."""
    return [{"type": "text", "text": part} for part in (SUMMARY_OPENING, text, SUMMARY_CLOSING)]


def resolve_ranges(
    outline: Outline, changes: Sequence[Change], versions: TargetVersions
) -> ResolvedRanges:
    """Validate the range changes in `changes`, and resolve them into items."""
    uncompacted_ids = get_uncompacted_ids(changes)
    outline = release_items(outline, uncompacted_ids)
    summary_changes = (change for change in changes if change.action == "summarize")
    summaries = [
        _plan_summary(outline, change, versions, uncompacted_ids, index)
        for index, change in enumerate(summary_changes)
    ]
    return ResolvedRanges(outline, uncompacted_ids, summaries)


def apply_ranges(ranges: ResolvedRanges) -> Outline:
    """Return the items, transcript and compactions after `ranges`, for a fork to copy."""
    outline = ranges.outline
    if not ranges.uncompacted_ids and not ranges.summaries:
        return outline
    outline = copy(outline)
    for summary_id in ranges.uncompacted_ids:
        outline.items[summary_id] = outline.items[summary_id]._replace(rank=RANK_NOT_SENT)
    for _, summary, version, range_items in ranges.summaries:
        outline.compactions[summary.id] = describe_compaction(
            outline, summary.id, range_items, is_by_desk=True
        )
        outline.items |= {item.id: item._replace(summary_id=summary.id) for item in range_items}
        outline.items[summary.id] = summary
        if version:
            outline.transcript_ids.append(summary.id)
    return outline


def _plan_summary(
    outline: Outline,
    change: Change,
    versions: TargetVersions,
    uncompacted_ids: set[str],
    index: int,
) -> PlannedSummary:
    options = SummaryOptions.from_change(change)
    first_item, last_item = outline.items[change.item_id], outline.items[change.last_item_id]
    items = [
        item
        for item in _list_ranked_items(outline, first_item.rank, last_item.rank)
        if item.id not in uncompacted_ids
    ]
    if options.summary_id:
        item = outline.items[options.summary_id]._replace(rank=first_item.rank, is_deleted=False)
        return PlannedSummary(change, item, None, items)
    if options.source_checksum != compute_source_checksum(items, versions) or not any(
        is_item_retained(item, versions) for item in items
    ):
        raise StaleSummaryError(options.first_turn, options.last_turn)
    if not change.text.strip():
        raise DeskError(gettext_noop("The summary is empty."))
    # A call of an unfinished turn may have got its result since, and they must not be separated.
    call_pairs = (outline.items.get(i.paired_item_id) for i in items if i.kind == "tool_call")
    last_rank = max((result.rank for result in call_pairs if result), default=last_item.rank)
    items += _list_ranked_items(outline, last_item.rank + 1, last_rank)
    version = ItemVersion(_build_summary_blocks(change.text))
    item = Item(
        id=f"{uuid.uuid4()}.0",
        kind="summary",
        turn=outline.turn_count,
        log_turn=outline.fold_state.log_turn,
        step=0,
        time=0,
        seq=outline.fold_state.next_seq + index,
        rank=first_item.rank,
        original_location=_NO_LOCATION,
        display_location=_NO_LOCATION,
        context_location=_NO_LOCATION,
        node_seq=None,
        changed_offset=0,
        token_count=estimate_tokens(version.text),
    )
    return PlannedSummary(change, item, version, items)


def get_uncompacted_ids(changes: Iterable[Change]) -> set[str]:
    return {change.item_id for change in changes if change.action == "uncompact"}


def release_items(outline: Outline, summary_ids: set[str]) -> Outline:
    """Return `outline` with the items of the summaries `summary_ids` no longer compacted.

    Only `items` changes: the released items have no node, and the summaries keep theirs.
    """
    if not summary_ids:
        return outline
    for summary_id in summary_ids:
        _validate_uncompaction(outline, summary_id, summary_ids)
    released_items = {
        # DSH logs a system prompt update again if it is still needed.
        item.id: item._replace(summary_id="", is_deleted=item.is_deleted or item.kind == "system")
        for item in outline.items.values()
        if item.summary_id in summary_ids
    }
    return replace(outline, items=outline.items | released_items)


def build_uncompactions(outline: Outline, items: Iterable[Item]) -> list[Change]:
    """Return an "uncompact" change for each summary that replaces one of `items`, transitively."""
    summary_ids: dict[str, None] = {}
    for item in items:
        summary_id = item.summary_id
        while summary_id and summary_id not in summary_ids:
            summary_ids[summary_id] = None
            summary_id = outline.items[summary_id].summary_id
    return [Change(summary_id, "uncompact") for summary_id in summary_ids]


def select_turn_items(
    outline: Outline,
    first_turn: int,
    last_turn: int,
    versions: TargetVersions,
    uncompacted_ids: set[str],
) -> list[Item]:
    """Return the items from the first to the last that those turns have in the context.

    The context is that after the changes, and deleted items in between are included. A summary
    belongs to the turns that it replaces, and is selected only if all of them are.
    """
    turn_items = outline.get_turn_items(first_turn, last_turn)
    if not turn_items:
        return []
    outline = release_items(outline, uncompacted_ids)
    ranked_items = _list_ranked_items(outline, turn_items[0].seq, turn_items[-1].seq)
    items = [item for item in ranked_items if item.id not in uncompacted_ids]
    ranks = [
        item.rank
        for item in items
        if is_item_retained(item, versions)
        and (
            item.id not in outline.compactions
            or outline.compactions[item.id].last_turn <= last_turn
        )
    ]
    return [item for item in items if ranks and ranks[0] <= item.rank <= ranks[-1]]


def compute_source_checksum(items: Iterable[Item], versions: TargetVersions) -> str:
    """Return a checksum that changes with any logged edit of `items`, but not with a replay.

    It also changes if `versions` no longer restores a deleted item.
    """
    states = [
        (item.id, item.display_location)
        for item in items
        if not item.is_deleted or is_item_retained(item, versions)
    ]
    return hashlib.sha256(json.dumps(states).encode()).hexdigest()[:32]


def validate_change_order(log: Log, changes: Sequence[Change]) -> None:
    """Raise if a change alters an item whose old text is in an earlier "summarize" change."""
    items, summaries = log.outline.items, list[Change]()
    for change in changes:
        if change.action == "summarize":
            summaries.append(change)
        elif change.action in _CONTENT_ACTIONS and summaries:
            rank = log.get_item(change.item_id).rank
            if any(items[s.item_id].rank <= rank <= items[s.last_item_id].rank for s in summaries):
                raise ConflictError(
                    gettext_noop(
                        "A staged summary replaces that message. Edit the summary, or discard it "
                        "and summarize again after this change."
                    )
                )


def reverse_targets(log: Log, edit: Edit, *, redo: bool = False) -> Reversal:
    """Return the versions and range changes that undo `edit`, or reapply it if `redo` is true."""
    items = log.outline.items
    versions = reverse_edit(log, edit, redo=redo)
    for item_id in versions.keys() & edit.after.keys():
        if items[item_id].summary_id and edit.before[item_id].summary_id:
            versions[item_id] = versions[item_id]._replace(is_compacted=True)
    # An undone summary keeps its text, and does not block the reversal of the other items.
    other_versions = {k: v for k, v in versions.items() if not items[k].is_undone_summary}
    if other_versions and (edit.is_removal or not redo):
        versions = other_versions
    to_uncompact, to_summarize = edit.summary_ids, edit.uncompacted_ids
    if redo:
        to_uncompact, to_summarize = to_summarize, to_uncompact
    changes = [
        Change(summary_id, "uncompact")
        for summary_id in to_uncompact
        if not items[summary_id].is_undone_summary
    ]
    uncompacted_ids = get_uncompacted_ids(changes)
    released_log = Log(log.path, release_items(log.outline, uncompacted_ids))
    undone_ids = [summary_id for summary_id in to_summarize if items[summary_id].is_undone_summary]
    for summary_id in _drop_nested_ids(log.outline, undone_ids):
        if find_missed_removal_ids(log.outline, summary_id) - {edit.id}:
            raise ConflictError(
                gettext_noop(
                    "A text was removed after that summary was undone, so the summary may still "
                    "hold it. Summarize the turns again."
                )
            )
        changes.append(_build_recompaction(released_log, summary_id, versions, uncompacted_ids))
    return Reversal(versions, changes)


def find_missed_removal_ids(outline: Outline, summary_id: str) -> set[str]:
    """Return the ids of the active removals that skipped `summary_id`, because it was undone."""
    later_ids = set()
    for edit in reversed(outline.edits):
        later_ids.add(edit.target_edit_id or edit.id)
        if summary_id in edit.uncompacted_ids:
            break
    return later_ids & {edit.id for edit in outline.get_active_edits() if edit.is_removal}


def _drop_nested_ids(outline: Outline, summary_ids: list[str]) -> list[str]:
    """Return `summary_ids` without the summaries that another of them replaced."""
    nested_ids = {
        item.id
        for summary_id in summary_ids
        for item in outline.compactions[summary_id].released_items
    }
    return [summary_id for summary_id in summary_ids if summary_id not in nested_ids]


def _build_recompaction(
    log: Log, summary_id: str, versions: TargetVersions, uncompacted_ids: set[str]
) -> Change:
    """Return the change that applies the undone summary `summary_id` again.

    Raise if its items differ from those that it summarized, since it would restore their old text.
    """
    outline, compaction = log.outline, log.outline.compactions[summary_id]
    old_items = [
        item
        for item in sorted(_flatten_released_items(outline, summary_id), key=_get_context_order)
        # Desk deletes a pin message by itself once the pin's source is back in the context.
        if not is_pin_message(item) or is_item_retained(outline.items[item.id], versions)
    ]
    items = [
        item
        for item in (
            _list_ranked_items(outline, old_items[0].rank, old_items[-1].rank) if old_items else ()
        )
        if item.id not in uncompacted_ids and is_item_retained(item, versions)
    ]
    is_unchanged = [item.id for item in items] == [item.id for item in old_items] and all(
        (item.id not in versions and item.display_location == old_item.display_location)
        or get_target_text(log, item, versions) == log.read_text(item, old_item.context_location)
        for item, old_item in zip(items, old_items, strict=True)
    )
    if not items or not is_unchanged:
        raise StaleSummaryError(compaction.first_turn, compaction.last_turn)
    options = SummaryOptions(
        first_turn=compaction.first_turn, last_turn=compaction.last_turn, summary_id=summary_id
    )
    return Change(items[0].id, "summarize", "", items[-1].id, options.model_dump_json())


def _flatten_released_items(outline: Outline, summary_id: str) -> list[Item]:
    """Return the items that the undone `summary_id` replaced, resolving undone nested summaries."""
    items, summary_ids = list[Item](), [summary_id]
    while summary_ids:
        for item in outline.compactions[summary_ids.pop()].released_items:
            if item.is_deleted:
                continue
            if outline.items[item.id].is_undone_summary:
                summary_ids.append(item.id)
            else:
                items.append(item)
    return items


def _list_ranked_items(outline: Outline, first_rank: int, last_rank: int) -> list[Item]:
    items = (
        item
        for item in outline.items.values()
        if first_rank <= item.rank <= last_rank
        and item.rank != RANK_NOT_SENT
        and item.kind != "system"
        and not item.summary_id
    )
    return sorted(items, key=_get_context_order)


def _get_context_order(item: Item) -> tuple[int, int]:
    return item.rank, item.seq


def _validate_uncompaction(outline: Outline, summary_id: str, summary_ids: set[str]) -> None:
    if summary_id not in outline.compactions:
        raise DeskError(gettext_noop("Item %(item)s is not a summary."), item=summary_id)
    summary = outline.items[summary_id]
    if summary.is_undone_summary:
        raise ConflictError(gettext_noop("That compaction is already undone."))
    if summary.is_deleted:
        raise ConflictError(
            gettext_noop("That summary is deleted. Restore it before undoing its compaction.")
        )
    if summary.summary_id and summary.summary_id not in summary_ids:
        raise ItemCompactedError(
            gettext_noop("A later compaction includes that summary. Undo the later one first.")
        )
