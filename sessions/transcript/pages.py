"""Build one page of a transcript, and find the rows that changed since a page was rendered."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from django.utils.translation import gettext

from sessions.log.frames import compute_fingerprint
from sessions.log.outline import Item
from sessions.log.reader import Log
from sessions.transcript import pagination
from sessions.transcript.lineage import BranchPoint
from sessions.transcript.pagination import PageRange
from sessions.transcript.row_groups import MIN_GROUP_CALLS, is_grouped_call
from sessions.transcript.rows import ParentLink, Row, Transcript

MAX_CHANGED_ROWS = 400


@dataclass(frozen=True, slots=True, kw_only=True)
class TranscriptPage:
    rows: list[Row]
    range: PageRange
    has_next: bool
    # These two precede the first item, so they are None on every other page.
    parent: ParentLink | None
    initial_branch_point: BranchPoint | None
    target_item_id: str = ""  # the item to scroll to; empty for the end of the transcript


def translate_row_labels() -> frozendict[str, str]:
    """Return the labels that every turn repeats, so that a page translates each only once."""
    return frozendict(
        {
            "resend": gettext("Edit and resend"),
            "retry": gettext("Retry"),
            "rewind": gettext("Rewind"),
            "fork_hint": gettext(
                "In a fork from before this turn. Files on disk stay as they are."
            ),
        }
    )


def build_page(
    transcript: Transcript,
    page_range: PageRange,
    *,
    expanded_item: Item | None = None,
    target_item_id: str = "",
) -> TranscriptPage:
    is_first_page = page_range.start == 0
    return TranscriptPage(
        rows=transcript.build_rows(page_range, expanded_item),
        range=page_range,
        has_next=page_range.end < len(transcript.log.outline.transcript_ids),
        parent=transcript.parent if is_first_page else None,
        initial_branch_point=transcript.branch_points.get("") if is_first_page else None,
        target_item_id=target_item_id,
    )


def build_initial_page(
    transcript: Transcript, *, item_id: str, turn: int | None, should_expand_item: bool
) -> TranscriptPage:
    """Return the page around `item_id`, else around the start of `turn`, else the last page."""
    outline = transcript.log.outline
    item = outline.items.get(item_id)
    row_item = transcript.get_row_item(item) if item and item.kind != "system" else None
    if row_item:
        index = outline.get_item_index(row_item)
    else:
        index = outline.get_turn_start_index(outline.turn_count + 1 if turn is None else turn)
    if index >= len(outline.transcript_ids):
        return build_page(transcript, pagination.get_page_ending_at(outline, index))
    return build_page(
        transcript,
        pagination.get_page_around(outline, index),
        expanded_item=row_item if should_expand_item else None,
        target_item_id=outline.transcript_ids[index],
    )


def build_changed_rows(
    transcript: Transcript, page_range: PageRange, revision: str, extra_item_ids: Set[str]
) -> list[Row] | None:
    """Return the rows in `page_range` that changed after `revision` or are in `extra_item_ids`.

    Return None if the page must reload: the log was replaced, or over `MAX_CHANGED_ROWS` changed.
    """
    offset = _get_revision_offset(transcript.log, revision)
    if offset is None:
        return None
    outline = transcript.log.outline
    item_ids = outline.transcript_ids[page_range.start : page_range.end]
    changed_items = {
        transcript.get_row_item(item)
        for item in (outline.items[item_id] for item_id in item_ids)
        if item.changed_offset >= offset
        or not extra_item_ids.isdisjoint((item.id, item.paired_item_id))
    }
    if offset < outline.end_offset:
        changed_items.update(_list_boundary_items(transcript, page_range))
    for item in list(changed_items):
        group = transcript.group_finder.find_group(outline.get_item_index(item))
        if group and group.start_index >= page_range.start:
            changed_items.add(group.items[0])  # its row has the group's heading
    if len(changed_items) > MAX_CHANGED_ROWS:
        return None
    return [transcript.build_row(item) for item in changed_items if pagination.has_row(item)]


def _list_boundary_items(transcript: Transcript, page_range: PageRange) -> list[Item]:
    """Return the items at the end of `page_range` whose rows depend on the events after them."""
    outline = transcript.log.outline
    indexes = reversed(range(page_range.start, page_range.end))
    items = (outline.items[outline.transcript_ids[index]] for index in indexes)
    row_items = (item for item in items if pagination.has_row(item) and item.kind != "summary")
    last_item = next(row_items, None)
    if last_item is None:
        return []
    group = transcript.group_finder.find_group(outline.get_item_index(last_item))
    if group and group.end_index > page_range.end:
        # Only the heading changes, and the rows that the new calls have made part of the group.
        members = group.items[: group.items.index(last_item) + 1]
        is_new_group = sum(map(is_grouped_call, members)) < MIN_GROUP_CALLS
        return (
            members
            if is_new_group
            else [members[0], *takewhile(lambda item: not is_grouped_call(item), reversed(members))]
        )
    has_turn_ended = last_item.turn < outline.turn_count or not outline.is_turn_open
    return [last_item] if has_turn_ended else []  # its row has the turn's footer


def _get_revision_offset(log: Log, revision: str) -> int | None:
    """Return the offset in `revision` ("offset-fingerprint"), or None unless it matches `log`."""
    with suppress(ValueError, OSError):
        offset, fingerprint = map(int, revision.split("-"))
        if offset == 0:
            return offset
        if (
            offset <= log.outline.end_offset
            and compute_fingerprint(log.path, offset) == fingerprint
        ):
            return offset
    return None
