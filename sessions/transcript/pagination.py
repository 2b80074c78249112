"""Select the items of one page. A page is limited by height, since a turn's length is unbounded."""

from typing import NamedTuple

from sessions.log.outline import Item, Outline

# Costs are heights, in characters of prose. A page is about 2,000 pixels: a screen, and the margin
# within which the browser requests the next page.
PAGE_COST, STEP_COST, MESSAGE_COST = 6000, 100, 250
MAX_CATCH_UP_COST = 40_000  # a live page reloads if its missing rows cost more than this
MAX_MESSAGE_CHARS = 30_000  # a longer message is truncated until the user expands it
PRECEDING_COST_DIVISOR = 4  # items before a page's target item get PAGE_COST // this


class PageRange(NamedTuple):
    start: int
    end: int


def has_row(item: Item) -> bool:
    """Return whether `item` has its own row. A paired tool result is shown in its call's row."""
    if item.kind == "tool_result":
        return not item.paired_item_id
    return bool(item.char_count or item.kind not in ("assistant", "reasoning"))


def is_last_row_of_turn(outline: Outline, index: int) -> bool:
    """Return whether the turn of the item at `index` has ended, and has no later row."""
    item_ids, turn = outline.transcript_ids, outline.items[outline.transcript_ids[index]].turn
    for next_index in range(index + 1, len(item_ids)):
        next_item = outline.items[item_ids[next_index]]
        if next_item.turn != turn:
            break
        # A summary that was logged between two turns has the number of the earlier one.
        if has_row(next_item) and next_item.kind != "summary":
            return False
    is_open = outline.is_turn_open and turn == outline.turn_count
    return bool(turn) and not is_open and outline.items[item_ids[index]].kind != "summary"


def get_page_ending_at(outline: Outline, end: int, budget: int = PAGE_COST) -> PageRange:
    start = end
    while start > 0 and budget > 0:
        start -= 1
        budget -= _estimate_cost(outline.items[outline.transcript_ids[start]])
    return PageRange(start, end)


def get_page_starting_at(outline: Outline, start: int, budget: int = PAGE_COST) -> PageRange:
    end = start
    while end < len(outline.transcript_ids) and budget > 0:
        budget -= _estimate_cost(outline.items[outline.transcript_ids[end]])
        end += 1
    return PageRange(start, end)


def get_page_around(outline: Outline, index: int) -> PageRange:
    start = get_page_ending_at(outline, index, PAGE_COST // PRECEDING_COST_DIVISOR).start
    return PageRange(start, get_page_starting_at(outline, index).end)


def _estimate_cost(item: Item) -> int:
    if not has_row(item):
        return 0
    return MESSAGE_COST + item.char_count if item.kind in ("user", "assistant") else STEP_COST
