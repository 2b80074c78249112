"""Builds format 4 events with consecutive seqs and correctly nested turns and steps."""

import secrets
import time
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

from sessions.editing.redactor import Redactor
from sessions.editing.replay_state import has_embedded_reasoning, rebuild_replay_state
from sessions.log import events as ev
from sessions.log.outline import Item, TextLocation
from sessions.log.reader import Log

INTERRUPTED_CALL_TEXT = "Error: the call was interrupted, and its outcome is unknown."


class ItemContent(NamedTuple):
    """An item, and the content blocks of its copy."""

    item: Item
    blocks: list[ev.Json]


def generate_id() -> str:
    return str(uuid.uuid4())


def get_time_ms() -> int:
    return int(time.time() * 1000)


class EventWriter:
    """Accumulates the events that copy messages of `log`.

    A result's `meta` can contain removed text, so it is copied only if `preserve_meta` is true.
    `redactor` applies to each copy's `source`; the caller redacts the content.
    """

    def __init__(
        self,
        log: Log,
        first_seq: int = 0,
        last_turn: int = 0,
        *,
        preserve_meta: bool = False,
        redactor: Redactor | None = None,
    ) -> None:
        self._preserve_meta, self._redactor = preserve_meta, redactor
        self.log = log
        self.events: list[ev.Json] = []
        self.time_ms = get_time_ms()
        self._first_seq = first_seq
        self._turn, self._step = last_turn, 0
        self._has_reply = False
        self._open_calls: dict[str, tuple[str, int]] = {}  # item id -> (call id, tool/call seq)

    def add_event(self, event_type: str, data: ev.Json, **envelope: Any) -> int:
        seq = self._first_seq + len(self.events)
        event = {"type": event_type, "seq": seq, "time": self.time_ms, "data": data, **envelope}
        self.events.append(event)
        return seq

    def ensure_step(self) -> ev.Json:
        """Return the current `turn` and `step` numbers, starting a turn if none is open."""
        if not self._step:
            self._turn += 1
            self.add_event("turn/start", {"turn": self._turn})
            self._start_step()
        return {"turn": self._turn, "step": self._step}

    def end_turn(self, reason: ev.Json | None = None) -> None:
        if self._step:
            self._end_step()
            self.add_event(
                "turn/end", {"turn": self._turn, "reason": reason or {"kind": "completed"}}
            )
            self._step = 0

    def replace_nodes(self, event_type: str, data: ev.Json, node_seqs: Sequence[int]) -> int:
        operation = {"op": "replace", "startSeq": node_seqs[0], "endSeq": node_seqs[-1]}
        return self.add_event(
            event_type, data, surfaceOp=operation, sourceEventSeqs=list(node_seqs)
        )

    def add_tombstone(self, message_id: str, node_seqs: Sequence[int]) -> None:
        """Replace `node_seqs` with an empty developer message, which is not sent to the model."""
        source = {"kind": ev.DESK_SOURCE}
        message = {"id": message_id, "role": "developer", "source": source, "content": []}
        self.replace_nodes(
            ev.DEVELOPER_MESSAGE, {**self.ensure_step(), "message": message}, node_seqs
        )

    def add_version_record(self, message_id: str, blocks: list[ev.Json]) -> None:
        """Log the content that a compacted item has if its compaction is undone; [] deletes it."""
        message = {"id": message_id, "source": {"kind": ev.DESK_SOURCE}, "content": blocks}
        self.add_event(ev.VERSION_RECORD, {"message": message}, ignorable=True)

    def add_compaction(
        self,
        message_id: str,
        blocks: list[ev.Json],
        node_seqs: Sequence[int],
        *,
        token_count: int,
        route: ev.Route,
    ) -> None:
        """Replace `node_seqs` with the summary message `blocks`, as DSH does between turns."""
        compaction = {"compactionId": generate_id()}
        start_seq = self.add_event("compaction/start", compaction | {"turn": None})
        details = {
            "summary": blocks[1:-1] or blocks,  # without the blocks that hold the tags
            "shadowedRange": {"start": node_seqs[0], "end": node_seqs[-1]},
            "shadowedSeqs": list(node_seqs),
            "shadowedTokenCount": token_count,
            "provider": route.provider or "unknown",
            "model": route.model or "unknown",
        }
        summary_seq = self.add_event("compaction/summary", compaction | details)
        source = {"kind": "compact-checkpoint", **compaction}
        message = {"id": message_id, "role": "user", "source": source, "content": blocks}
        self.replace_nodes(ev.USER_MESSAGE, message, node_seqs)
        self.events[-1]["sourceEventSeqs"][:0] = [start_seq, summary_seq]
        self.add_event("compaction/end", compaction | {"turn": None})

    def build_user_message(self, message_id: str, item_content: ItemContent) -> ev.Json:
        item, blocks = item_content
        source: ev.Json
        if item.kind == "summary":
            source = {"kind": ev.DESK_SOURCE, "standsFor": "summary"}
            if (compaction := self.log.outline.compactions.get(item.id)) and compaction.is_by_desk:
                source["isByDesk"] = True
        elif item.is_digest:
            source = {"kind": ev.DESK_SOURCE, "standsFor": "digest"}
        elif (source := self.get_source(item)).get("kind") == "goal":
            # DSH would count the copy as another round, and fail.
            source = {"kind": ev.DESK_SOURCE}
        elif self._redactor:
            source = self._redactor.redact_json(source)
        return {"id": message_id, "role": "user", "source": source, "content": blocks}

    def get_source(self, item: Item) -> ev.Json:
        return _get_message_source(self.log.read_raw_event(self._get_original_location(item)))

    def append_message(self, message_id: str, contents: list[ItemContent]) -> int:
        """Append a copy of one message, in the step where DSH would have logged it."""
        item = contents[0].item
        if item.kind == "tool_result":
            return self._append_result(message_id, contents[0])
        self.ensure_step()
        self.advance_step()
        if item.is_reply_block:
            return self._append_reply(message_id, contents)
        if item.kind == "system":
            event = self.log.read_raw_event(item.original_location)
            message = event["data"]["message"] | {"id": message_id}
            data = {**event["data"], **self.ensure_step(), "message": message}
            return self.add_event(event["type"], data, surfaceOp="append")
        return self.add_event(
            ev.USER_MESSAGE, self.build_user_message(message_id, contents[0]), surfaceOp="append"
        )

    def advance_step(self) -> None:
        """Start a new step if the current one has a reply, since a step contains at most one."""
        if self._step and self._has_reply:
            self._end_step()
            self._start_step()

    def has_open_call(self, result: Item) -> bool:
        return result.paired_item_id in self._open_calls

    def _start_step(self) -> None:
        self._step += 1
        self._has_reply = False
        self.add_event("step/start", self.ensure_step())

    def _end_step(self) -> None:
        for call_item_id in list(self._open_calls):  # a crash left these without a result
            self._close_call(
                call_item_id,
                generate_id(),
                [{"type": "text", "text": INTERRUPTED_CALL_TEXT}],
                is_error=True,
            )
        self.add_event("step/end", self.ensure_step())

    def _get_original_location(self, item: Item) -> TextLocation:
        """Return where the first block of the message of `item` was originally logged."""
        is_first = item.id.endswith(".0") or not item.is_reply_block
        first_item = item if is_first else self.log.outline.get_message_items(item)[0]
        return first_item.original_location

    def _append_reply(self, message_id: str, contents: list[ItemContent]) -> int:
        location = self._get_original_location(contents[0].item)
        original_event = self.log.read_raw_event(location)
        # DSH's UI cannot display one call id twice.
        call_ids = {
            item.id: f"call_{secrets.token_hex(12)}"
            for item, _ in contents
            if item.kind == "tool_call"
        }
        blocks = [
            {**block, "id": call_ids[item.id]} if item.id in call_ids else block
            for item, (block,) in contents
        ]
        source = self._build_reply_source(contents, _get_message_source(original_event), location)
        message = {"id": message_id, "role": "assistant", "source": source, "content": blocks}
        step_fields = self.ensure_step()
        # `usage` is omitted, so that token totals do not count the reply twice.
        data = {**step_fields, "message": message, "stream": []}
        if original_event["data"].get("interrupted") is True:
            data["interrupted"] = True
        seq = self.add_event(ev.ASSISTANT_MESSAGE, data, surfaceOp="append")
        self._has_reply = True
        for item, (block,) in contents:
            if call_id := call_ids.get(item.id):
                call = {"callId": call_id, "name": item.name, "arguments": block["arguments"]}
                call_seq = self.add_event("tool/call", step_fields | call)
                self._open_calls[item.id] = call_id, call_seq
        return seq

    def _build_reply_source(
        self, contents: list[ItemContent], old_source: ev.Json, location: TextLocation
    ) -> ev.Json:
        """Return the `source` for a copy of the reply that has `old_source` at `location`.

        DSH drops the reasoning signature unless `replayState` lists exactly the retained blocks.
        """
        route = self.log.outline.settings.route or ev.Route()
        source = {
            "kind": "model",
            "provider": old_source.get("provider") or route.provider or "unknown",
            "model": old_source.get("model") or route.model or "unknown",
        }
        state = old_source.get("replayState")
        if isinstance(state, dict) and isinstance(blocks := state.get("blocks"), list):
            blocks_by_location = {
                location._replace(block=index): block for index, block in enumerate(blocks)
            }
            retained_blocks = [
                blocks_by_location.get(item.original_location, {"type": "text"})
                for item, _ in contents
            ]
            state = {**state, "blocks": retained_blocks}
            # Encrypted reasoning cannot be searched, so a clean fork keeps none.
            if has_embedded_reasoning(state) and (
                self._redactor or self._has_changed_reasoning(contents)
            ):
                state = rebuild_replay_state(state, [block for _, (block,) in contents])
            source["replayState"] = self._redactor.redact_json(state) if self._redactor else state
        return source

    def _has_changed_reasoning(self, contents: list[ItemContent]) -> bool:
        return any(
            block.get("text") != self.log.read_blocks(item, item.original_location)[0].get("text")
            for item, (block,) in contents
            if item.kind == "reasoning"
        )

    def _append_result(self, message_id: str, item_content: ItemContent) -> int:
        item, blocks = item_content
        event = self.log.read_raw_event(item.original_location)
        is_error = bool(ev.normalize_message(event["type"], event["data"]).get("isError"))
        meta = {key: event["data"][key] for key in event["data"].keys() & {"meta"}}
        meta = meta if self._preserve_meta else {}
        return self._close_call(item.paired_item_id, message_id, blocks, is_error=is_error, **meta)

    def _close_call(
        self,
        call_item_id: str,
        message_id: str,
        blocks: list[ev.Json],
        *,
        is_error: bool,
        **extra_data: Any,
    ) -> int:
        call_id, call_seq = self._open_calls.pop(call_item_id)
        message = {
            "id": message_id,
            "role": "tool",
            "source": {"kind": "tool", "callId": call_id},
            "toolCallId": call_id,
            "content": blocks,
            "isError": is_error,
        }
        data = {**self.ensure_step(), "message": message, **extra_data}
        return self.add_event(ev.TOOL_RESULT, data, surfaceOp="append", sourceEventSeqs=[call_seq])


def _get_message_source(event: ev.Json) -> ev.Json:
    source: ev.Json = ev.normalize_message(event["type"], event["data"])["source"]
    return source
