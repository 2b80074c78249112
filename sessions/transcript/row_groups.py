"""Find the runs of reads and searches that the transcript collapses into one line.

Membership depends only on an item's kind, tool and turn, so a group can grow but never split.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sessions.log.outline import Item, Outline
from sessions.transcript.pagination import has_row

READ_TOOLS = frozenset({"read", "read_image"})
SEARCH_TOOLS = frozenset({"grep", "glob", "lsp"})
MIN_GROUP_CALLS = 4


class RowGroup(NamedTuple):
    start_index: int  # of its first call in the transcript
    end_index: int  # after its last call
    items: list[Item]  # its calls, and the thinking between them

    @property
    def id(self) -> str:
        return self.items[0].id

    @property
    def calls(self) -> list[Item]:
        return [item for item in self.items if is_grouped_call(item)]


class GroupFinder:
    """Finds the group of an item in `outline`. It scans each run once."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._groups_by_index: dict[int, RowGroup | None] = {}

    def find_group(self, index: int) -> RowGroup | None:
        """Return the group that spans transcript index `index`, if there is one."""
        if index not in self._groups_by_index:
            self._scan_run(index)
        return self._groups_by_index.get(index)

    def _scan_run(self, index: int) -> None:
        run = dict(sorted([*self._iter_run(index, -1), *self._iter_run(index, 1)]))
        self._groups_by_index |= dict.fromkeys(run)
        call_indexes = [run_index for run_index, item in run.items() if is_grouped_call(item)]
        if len(call_indexes) >= MIN_GROUP_CALLS:
            indexes = range(call_indexes[0], call_indexes[-1] + 1)
            items = [item for item in map(run.__getitem__, indexes) if has_row(item)]
            group = RowGroup(indexes.start, indexes.stop, items)
            self._groups_by_index |= dict.fromkeys(indexes, group)

    def _iter_run(self, index: int, step: int) -> Iterator[tuple[int, Item]]:
        items, item_ids = self._outline.items, self._outline.transcript_ids
        turn = items[item_ids[index]].turn
        while 0 <= index < len(item_ids) and _can_continue_run(
            item := items[item_ids[index]], turn
        ):
            yield index, item
            index += step


def is_grouped_call(item: Item) -> bool:
    return item.kind == "tool_call" and (item.name in READ_TOOLS or item.name in SEARCH_TOOLS)


def _can_continue_run(item: Item, turn: int) -> bool:
    is_member = is_grouped_call(item) or item.kind == "reasoning"
    return item.turn == turn and (is_member or not has_row(item))
