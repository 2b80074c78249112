"""Aligns two branches by turn, without what they share."""

from collections import defaultdict
from itertools import zip_longest
from typing import NamedTuple

from sessions.log.outline import MESSAGE_KINDS, Item
from sessions.log.reader import Log
from sessions.transcript.replies import MessagePart, build_part

TURNS_PER_PAGE = 5
MAX_TURN_PARTS = 60  # the first prompt, and the end of the turn


class BranchTurn(NamedTuple):
    turn: int
    first_item_id: str
    parts: list[MessagePart]
    omitted_count: int


class ComparisonPage(NamedTuple):
    shared_turn_count: int  # that are identical in both branches
    rows: list[tuple[BranchTurn | None, BranchTurn | None]]
    next_start: int | None


def compare_branches(left: Log, right: Log, start: int) -> ComparisonPage:
    """Return the turns that differ, from the `start`th on. A fork keeps its messages' ids."""
    left_turns, right_turns = _group_turns(left), _group_turns(right)
    right_index_by_id = {
        item.id: index for index, items in enumerate(right_turns) for item in items
    }
    pairs: list[tuple[list[Item] | None, list[Item] | None]] = []
    shared_turn_count = left_start = right_start = 0
    for left_index, items in enumerate(left_turns):
        indexes = (right_index_by_id[item.id] for item in items if item.id in right_index_by_id)
        right_index = next(indexes, -1)
        if right_index < right_start:
            continue
        pairs += zip_longest(
            left_turns[left_start:left_index], right_turns[right_start:right_index]
        )
        left_start, right_start = left_index + 1, right_index + 1
        if _is_same_turn(left, items, right, right_turns[right_index]):
            shared_turn_count += 1
        else:
            pairs.append((items, right_turns[right_index]))
    pairs += zip_longest(left_turns[left_start:], right_turns[right_start:])
    end = start + TURNS_PER_PAGE
    rows = [(_build_turn(left, old), _build_turn(right, new)) for old, new in pairs[start:end]]
    return ComparisonPage(shared_turn_count, rows, end if end < len(pairs) else None)


def _group_turns(log: Log) -> list[list[Item]]:
    items_by_turn: dict[int, list[Item]] = defaultdict(list)
    for item in log.outline.iter_transcript():
        if item.kind in MESSAGE_KINDS and item.kind != "summary" and not item.is_deleted:
            items_by_turn[item.turn].append(item)
    return list(items_by_turn.values())


def _is_same_turn(left: Log, left_items: list[Item], right: Log, right_items: list[Item]) -> bool:
    return len(left_items) == len(right_items) and all(
        (old.id, old.token_count) == (new.id, new.token_count)
        and left.read_text(old, old.context_location) == right.read_text(new, new.context_location)
        for old, new in zip(left_items, right_items, strict=True)
    )


def _build_turn(log: Log, items: list[Item] | None) -> BranchTurn | None:
    if not items:
        return None
    listed_items = items[:1] + items[1:][1 - MAX_TURN_PARTS :]
    parts = [
        build_part(item.kind, log.read_text(item, item.context_location), item.name)
        for item in listed_items
    ]
    return BranchTurn(items[0].turn, items[0].id, parts, len(items) - len(listed_items))
