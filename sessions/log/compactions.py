"""Tracks compactions during the fold: DSH's, Desk's summaries, and the undoing of either."""

from collections.abc import Callable, Sequence
from operator import attrgetter

from sessions.log import events as ev
from sessions.log.outline import RANK_NOT_SENT, Compaction, Item, Outline

type ItemUpdater = Callable[..., None]  # `Surface.update_item`


def describe_compaction(
    outline: Outline, summary_id: str, replaced_items: Sequence[Item], *, is_by_desk: bool
) -> Compaction:
    """Return the compaction in which `summary_id` replaces `replaced_items`."""
    items = [item for item in replaced_items if item.kind != "system"]
    if not items:
        return Compaction(summary_id, outline.turn_count, outline.turn_count, summary_id, 0, False)
    first_item = min(items, key=attrgetter("rank"))
    nested_compaction = outline.compactions.get(first_item.id)
    return Compaction(
        summary_id,
        *outline.get_turn_range(items),
        first_item_id=nested_compaction.first_item_id if nested_compaction else first_item.id,
        replaced_token_count=sum(item.token_count for item in items if not item.is_deleted),
        is_by_desk=is_by_desk,
    )


def mark_summarized(
    outline: Outline, update_item: ItemUpdater, record: ev.SummaryRecord, offset: int
) -> None:
    """Put the items of `record` behind its summary, which the frame at `offset` holds."""
    for item_ids, is_deleted in ((record.items, False), (record.deleted_items, True)):
        for item_id in item_ids:
            update_item(item_id, summary_id=record.id, is_deleted=is_deleted, changed_offset=offset)
    previous = outline.compactions.get(record.id)
    nested_ids = (
        _restore_nested_summaries(outline, update_item, previous, offset) if previous else []
    )
    items = [outline.items[item_id] for item_id in (*record.items, *nested_ids)]
    items = [item for item in items if item.summary_id == record.id]
    update_item(record.id, rank=min(item.rank for item in items))
    outline.compactions[record.id] = describe_compaction(
        outline, record.id, items, is_by_desk=previous.is_by_desk if previous else True
    )


def _restore_nested_summaries(
    outline: Outline, update_item: ItemUpdater, outermost: Compaction, offset: int
) -> list[str]:
    """Reapply the summaries that were undone together with `outermost`, and return their ids.

    No event holds them, since they are behind the summary of `outermost` again.
    """
    restored_ids, compactions = list[str](), [outermost]
    while compactions:
        compaction = compactions.pop()
        summary_id = compaction.summary_id
        for item in compaction.released_items:
            nested = outline.compactions.get(item.id)
            if nested and nested.outer_summary_id == summary_id:
                fields = {"rank": item.rank, "is_deleted": False, "changed_offset": offset}
                update_item(item.id, summary_id=summary_id, **fields)
                outline.compactions[item.id] = nested._replace(
                    released_items=(), outer_summary_id=""
                )
                restored_ids.append(item.id)
                compactions.append(nested)
            elif outline.items[item.id].summary_id == outermost.summary_id != summary_id:
                update_item(item.id, summary_id=summary_id)
    return restored_ids


def undo_compactions(
    outline: Outline, update_item: ItemUpdater, summary_ids: Sequence[str], offset: int
) -> None:
    """Release the items of `summary_ids` as deleted. The copies that follow restore them."""
    released_items: dict[str, list[Item]] = {summary_id: [] for summary_id in summary_ids}
    outer_ids = {summary_id: outline.items[summary_id].summary_id for summary_id in summary_ids}
    for item in [item for item in outline.items.values() if item.summary_id in released_items]:
        if item.kind != "system":
            released_items[item.summary_id].append(item)
        update_item(item.id, summary_id="", is_deleted=True, changed_offset=offset)
    for summary_id, items in released_items.items():
        update_item(summary_id, rank=RANK_NOT_SENT, is_deleted=True, changed_offset=offset)
        outline.compactions[summary_id] = outline.compactions[summary_id]._replace(
            released_items=tuple(items), outer_summary_id=outer_ids[summary_id]
        )
