"""The template context of the message list on the hand-off page."""

from collections.abc import Set
from dataclasses import dataclass
from itertools import islice

from sessions.log.outline import Item, Outline
from sessions.projection.handoff import can_hand_off

PAGE_SIZE = 50


@dataclass(frozen=True, slots=True)
class MessageChoice:
    item: Item
    token_count: int
    is_selected: bool


@dataclass(frozen=True, slots=True)
class MessagePage:
    choices: list[MessageChoice]
    next_before: int | None  # the transcript index before which the next page ends


def list_message_choices(
    outline: Outline, selected_ids: Set[str], before: int | None
) -> MessagePage:
    """Return the last prompts and replies before the transcript index `before`, oldest first.

    The first page also has all of `selected_ids`, which later pages therefore omit.
    """
    item_ids = outline.transcript_ids[:before]
    candidates = (
        (index, item)
        for index in reversed(range(len(item_ids)))
        if (item := outline.items[item_ids[index]]).kind in ("user", "assistant", "summary")
        and can_hand_off(item)
        and item.id not in selected_ids
    )
    entries = list(islice(candidates, PAGE_SIZE + 1))
    items = [item for _, item in entries[:PAGE_SIZE]]
    if before is None:
        selected_items = (outline.items[item_id] for item_id in selected_ids & outline.items.keys())
        items += filter(can_hand_off, selected_items)
    choices = [
        MessageChoice(item, outline.calibrate_tokens(item.token_count), item.id in selected_ids)
        for item in sorted(items, key=lambda item: (item.seq, item.block_index))
    ]
    return MessagePage(choices, entries[PAGE_SIZE - 1][0] if len(entries) > PAGE_SIZE else None)
