"""The contents of a past request, and its differences from the previous one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Literal, NamedTuple

from sessions.editing.past_requests import list_edited_ids
from sessions.log import events as ev
from sessions.log.history import open_request_log
from sessions.log.outline import Item, Outline, Request, SurfaceNode
from sessions.log.reader import Log
from sessions.log.system_prompt import get_system_prompt
from sessions.transcript.row_headings import RowHeading, build_heading

PAGE_SIZE = 40
MAX_LISTED_CHANGES = 12  # of each type

type ChangeType = Literal["added", "changed", "deleted", "summarized"]


class MessageEntry(NamedTuple):
    item: Item
    heading: RowHeading
    token_count: int
    position: int = 0  # in the request, from 1
    later_state: str = ""  # "edited" or "deleted", if an edit has changed the item since


class MessagePage(NamedTuple):
    entries: list[MessageEntry]
    previous_start: int | None
    next_start: int | None


class ChangeGroup(NamedTuple):
    type: ChangeType
    entries: list[MessageEntry]
    item_count: int
    token_count: int

    @property
    def omitted_count(self) -> int:
        return self.item_count - len(self.entries)


class PrefixBreak(NamedTuple):
    """The first part of a request that differs from the previous request."""

    cause: Literal["model", "tools", "system", "message"]
    shared_tokens: int = 0
    entry: MessageEntry | None = None

    @property
    def page_start(self) -> int:
        return max(self.entry.position - 3, 0) if self.entry else 0


class ToolChanges(NamedTuple):
    added: list[str]
    removed: list[str]
    changed: list[str]


def build_entry(outline: Outline, item: Item, position: int = 0) -> MessageEntry:
    token_count = outline.calibrate_tokens(item.token_count)
    call = outline.items.get(item.paired_item_id) if item.kind == "tool_result" else None
    return MessageEntry(item, build_heading(outline, call or item), token_count, position)


@dataclass(frozen=True)
class RequestDetails:
    """One request of `log`. Each property reads only what it needs."""

    log: Log
    request: Request

    @cached_property
    def past_log(self) -> Log:
        return open_request_log(self.log, self.request)

    @cached_property
    def previous(self) -> RequestDetails | None:
        earlier_requests = self.past_log.outline.requests
        return RequestDetails(self.log, earlier_requests[-1]) if earlier_requests else None

    @cached_property
    def _items(self) -> list[Item]:
        return list(self.past_log.outline.iter_context())

    @cached_property
    def _system_log(self) -> Log:
        """`past_log` with only the system messages on its surface, to avoid another full scan."""
        nodes: list[SurfaceNode | None] = [
            SurfaceNode(item.seq, item.context_location, (item.id,))
            for item in self._items
            if item.kind == "system"
        ]
        return Log(self.log.path, replace(self.past_log.outline, surface_slots=nodes))

    @cached_property
    def messages(self) -> list[Item]:
        """The items that were sent, without the leading system prompt."""
        items = self._items
        return items[1:] if items and items[0].kind == "system" else items

    @cached_property
    def system_prompt(self) -> str:
        return get_system_prompt(self._system_log)

    @cached_property
    def tools(self) -> list[ev.Tool]:
        tools = self.past_log.read_request_header().tools
        return tools if isinstance(tools, list) else []

    @property
    def tool_schemas(self) -> list[tuple[ev.Tool, str]]:
        return [(t, json.dumps(t.parameters, ensure_ascii=False, indent=2)) for t in self.tools]

    @property
    def last_page_start(self) -> int:
        return max(len(self.messages) - PAGE_SIZE, 0)

    @property
    def system_tokens(self) -> int:
        return self.request.tokens_by_kind["system"] - self.tool_tokens

    @property
    def tool_tokens(self) -> int:
        outline = self.past_log.outline
        return outline.calibrate_tokens(outline.fixed_tokens) if self.tools else 0

    @property
    def cached_percent(self) -> int:
        return round(100 * self.request.cached_tokens / (self.request.input_tokens or 1))

    @property
    def is_cache_miss(self) -> bool:
        return self.log.outline.is_cache_miss(self.request)

    @property
    def idle_minutes(self) -> int:
        return int(self.request.time - self.previous.request.time) // 60_000 if self.previous else 0

    def get_page(self, start: int) -> MessagePage:
        start = min(start, max(len(self.messages) - 1, 0))
        end, edited_ids = start + PAGE_SIZE, list_edited_ids(self.log.outline, self.request)
        entries = [
            build_entry(self.past_log.outline, item, position)._replace(
                later_state=self._get_later_state(item) if item.id in edited_ids else ""
            )
            for position, item in enumerate(self.messages[start:end], start + 1)
        ]
        previous_start = max(start - PAGE_SIZE, 0) if start else None
        return MessagePage(entries, previous_start, end if end < len(self.messages) else None)

    def _get_later_state(self, item: Item) -> str:
        current_item = self.log.outline.items[item.id]
        if current_item.is_deleted:
            return "deleted"
        return "edited" if current_item.display_location != item.display_location else ""

    @cached_property
    def _shared_count(self) -> int:
        """The number of leading messages that are the same in the previous request."""
        old_items = self.previous.messages if self.previous else []
        if self.messages[: len(old_items)] == old_items:  # the usual case, compared by identity
            return len(old_items)
        pairs = zip(old_items, self.messages, strict=False)
        return sum(1 for _ in takewhile(lambda pair: _is_same(*pair), pairs))

    @cached_property
    def change_groups(self) -> list[ChangeGroup]:
        """The messages that differ from those of the previous request, by type of change."""
        if not self.previous:
            return []
        old_items = {item.id: item for item in self.previous.messages[self._shared_count :]}
        new_items = self.messages[self._shared_count :]
        new_ids, outline = {item.id for item in new_items}, self.past_log.outline
        removed_items = [item for item in old_items.values() if item.id not in new_ids]
        items_by_type: dict[ChangeType, list[Item]] = {
            "summarized": [item for item in removed_items if outline.items[item.id].summary_id],
            "deleted": [item for item in removed_items if not outline.items[item.id].summary_id],
            "changed": [
                item for item in new_items if not _is_same(old_items.get(item.id, item), item)
            ],
            "added": [item for item in new_items if item.id not in old_items],
        }
        return [
            ChangeGroup(
                change_type,
                [build_entry(outline, item) for item in items[:MAX_LISTED_CHANGES]],
                len(items),
                outline.calibrate_tokens(_sum_tokens(items)),
            )
            for change_type, items in items_by_type.items()
            if items
        ]

    @cached_property
    def tool_changes(self) -> ToolChanges | None:
        previous = self.previous
        if not previous or previous.request.header_location == self.request.header_location:
            return None
        old, new = ({tool.name: tool for tool in side.tools} for side in (previous, self))
        changes = ToolChanges(
            [name for name in new if name not in old],
            [name for name in old if name not in new],
            [name for name in new if old.get(name, new[name]) != new[name]],
        )
        return changes if any(changes) else None

    @property
    def has_prompt_changed(self) -> bool:
        return self.previous is not None and self.previous.system_prompt != self.system_prompt

    @cached_property
    def prefix_break(self) -> PrefixBreak | None:
        """None if the whole previous request is a prefix of this one."""
        previous, outline = self.previous, self.past_log.outline
        if not previous:
            return None
        if previous.request.model != self.request.model:
            return PrefixBreak("model")
        if self.tool_changes:
            return PrefixBreak("tools")
        # A prompt update that DSH appends as a message leaves the leading prompt unchanged.
        if previous._read_leading_prompt() != self._read_leading_prompt():
            return PrefixBreak("system")
        index = self._shared_count
        if index == len(previous.messages):
            return None
        later_items = self.messages[index:]
        later_tokens = outline.calibrate_tokens(_sum_tokens(later_items))
        item = later_items[0] if later_items else previous.messages[index]
        shared_tokens = max(self.request.token_count - later_tokens, 0)
        return PrefixBreak("message", shared_tokens, build_entry(outline, item, index + 1))

    def _read_leading_prompt(self) -> str:
        item = next(self.past_log.outline.iter_context(), None)
        if item and item.kind == "system":
            return self.past_log.read_text(item, item.context_location)
        return self.past_log.read_request_header().system


def _is_same(old: Item, new: Item) -> bool:
    """Compare without reading text. An edit's replay moves a message but does not change it."""
    return old is new or (
        (old.id, old.display_location, old.text_state, old.token_count, old.images)
        == (new.id, new.display_location, new.text_state, new.token_count, new.images)
    )


def _sum_tokens(items: Sequence[Item]) -> int:
    return sum(item.token_count for item in items)
