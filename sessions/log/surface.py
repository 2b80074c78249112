"""Tracks which messages are on DSH's surface during the fold.

The state of an item is derived from native events only. Desk's edit record only maps each copied
message to its item ids, so the outline matches DSH even if the record's events are missing.
"""

import re
from collections.abc import Sequence
from typing import Any

from sessions.log import events as ev
from sessions.log.compactions import describe_compaction, mark_summarized, undo_compactions
from sessions.log.digests import convert_result, pair_call
from sessions.log.measure import (
    IMAGE_TOKENS,
    TRIM_PHRASE,
    build_label,
    compute_text_hash,
    estimate_tokens,
)
from sessions.log.outline import (
    USER_ROLE_KINDS,
    Edit,
    Item,
    ItemKind,
    Outline,
    PendingEdit,
    SlotRevision,
    SurfaceNode,
    TextLocation,
    is_cited_tool,
)
from sessions.log.tool_labels import Counts, compute_call_counts, compute_result_counts

BLOCK_KINDS: frozendict[str, ItemKind] = frozendict(
    {"text": "assistant", "reasoning": "reasoning", "tool-call": "tool_call"}
)
FAILED_COMMAND_PATTERN = re.compile(r"\[exit code: -?[1-9]\d*\]\s*\Z")

# (kind, location, text, name of the tool, model or source). A plain tuple, for speed.
type MessagePart = tuple[ItemKind, TextLocation, str, str]


class Surface:
    """Applies message events to the items and surface slots of `outline`."""

    def __init__(self, outline: Outline, texts: dict[TextLocation, str] | None) -> None:
        self.outline = outline
        self.state = outline.fold_state
        self.texts = texts

    def put_item(self, item: Item) -> None:
        outline = self.outline
        previous_item = outline.items.get(item.id)
        if previous_item:
            outline.revisions.append(previous_item)
            if previous_item.is_in_context:
                self._add_tokens(previous_item.kind, -previous_item.token_count)
        if item.is_in_context:
            self._add_tokens(item.kind, item.token_count)
        outline.items[item.id] = item

    def set_slot(self, slot: int, node: SurfaceNode | None) -> None:
        """Store `node` in an existing slot, or in a new one if `slot` is the slot count."""
        slots = self.outline.surface_slots
        if slot == len(slots):
            slots.append(node)
        elif slots[slot] is not node:
            self.outline.revisions.append(SlotRevision(slot, slots[slot]))
            slots[slot] = node

    def _add_tokens(self, kind: ItemKind, token_count: int) -> None:
        outline = self.outline
        outline.live_tokens += token_count
        outline.kind_tokens[kind] = outline.kind_tokens.get(kind, 0) + token_count

    def update_item(self, item_id: str, **fields: Any) -> None:
        self.put_item(self.outline.items[item_id]._replace(**fields))

    def set_item_text(
        self,
        item_id: str,
        location: TextLocation,
        text: str,
        *,
        update_display: bool,
        **fields: Any,
    ) -> None:
        """Set `fields` of `item_id`, and its context text to `text`, which is stored at `location`.

        If `update_display` is true, also set its display text.
        """
        item = self.outline.items[item_id]._replace(**fields)
        if update_display:
            label = build_label(item.kind, text, item.name)
            item = item._replace(
                display_location=location, label=label, char_count=len(text), is_altered=False
            )
        item = item._replace(
            context_location=location,
            token_count=estimate_tokens(text) + IMAGE_TOKENS * sum(map(bool, item.images)),
            is_trimmed=(update_display or item.is_trimmed) and TRIM_PHRASE in text,
            text_hash=compute_text_hash(text) if item.kind == "tool_result" else 0,
            changed_offset=location.offset,
        )
        self.put_item(item)

    def begin_edit(self, record: ev.EditRecord, time: float) -> None:
        items = self.outline.items
        copied_ids = {item_id for copy in record.copies for item_id in copy.items}
        referenced_ids = {
            *record.changes,
            *(copied_ids - {summary.id for summary in record.summaries}),
            *(item_id for s in record.summaries for item_id in (*s.items, *s.deleted_items)),
        }
        has_compactions = self.outline.compactions.keys() >= set(record.uncompacted)
        if referenced_ids <= items.keys() and has_compactions:
            before = {item_id: items[item_id] for item_id in record.changes}
            self._advance_edit(PendingEdit(record, time, before))

    def _advance_edit(self, pending: PendingEdit) -> None:
        """Store `pending`, or append it to the edit history if all its messages were received."""
        outline, record = self.outline, pending.record
        self.state.pending_edit = pending if pending.received_count < len(record.copies) else None
        if not self.state.pending_edit and record.action != "adopt":
            after = {item_id: outline.items[item_id] for item_id in record.changes}
            edit = Edit(
                id=record.id,
                author=record.author,
                time=pending.time,
                action=record.action,
                target_edit_id=record.of,
                before=pending.before,
                after=after,
                summary_ids=tuple(summary.id for summary in record.summaries),
                uncompacted_ids=tuple(record.uncompacted),
                is_removal=record.is_removal,
                withheld_checksums=frozenset(record.withheld),
                redacted_goals=tuple(record.goals),
            )
            outline.edits.append(edit)

    def record_external_edit(
        self, seq: int, author: str, time: float, before: dict[str, Item]
    ) -> None:
        """Append another writer's change to the edit history, so that Desk can undo it."""
        after = {item_id: self.outline.items[item_id] for item_id in before}
        edit = Edit(
            id=f"seq-{seq}",
            author=author,
            time=time,
            action="edit",
            target_edit_id="",
            before=before,
            after=after,
        )
        self.outline.edits.append(edit)

    def add_message(self, event: ev.Event, seq: int, location: TextLocation) -> ev.Message:
        outline, message = self.outline, ev.parse_message(event)
        slot, replaced_items = self._clear_slots(event.surface_op)
        parts = _split_message(event.type, message, location)
        pending = self.state.pending_edit
        if pending and pending.record.copies[pending.received_count].id == message.id:
            item_ids = self._apply_desk_edit(
                pending, event, message, parts, replaced_items, seq, location
            )
        else:
            self.state.pending_edit = None
            if event.surface_op in ("append", None):
                item_ids = self._add_items(event, message, parts, seq, seq)
            else:
                item_ids = self._apply_replacement(
                    event, message, parts, replaced_items, seq, location
                )
        self.set_slot(slot, SurfaceNode(seq, location, item_ids))
        outline.slot_index_by_seq[seq] = slot
        return message

    def add_compacted_version(self, message: ev.Message, location: TextLocation) -> None:
        """Apply a version record, which changes an item that stays behind a summary."""
        pending = self.state.pending_edit
        if not pending or pending.record.copies[pending.received_count].id != message.id:
            return
        self._begin_copy(pending, location)
        (item_id,) = pending.record.copies[pending.received_count].items
        item, change = self.outline.items[item_id], pending.record.changes[item_id]
        if not message.content:
            self.update_item(item_id, is_deleted=True, changed_offset=location.offset)
        elif item.is_reply_block:
            part = (item.kind, location._replace(block=0), message.content[0].as_text, "")
            self._update_copied_item(item_id, change, message, part)
        else:
            kind: ItemKind = item.kind
            if change != "restored" and (item.is_digest or change == "digest"):
                kind = "context" if change == "digest" else "tool_result"
            self._update_copied_item(item_id, change, message, (kind, location, message.text, ""))
        self._advance_edit(pending._replace(received_count=pending.received_count + 1))

    def _clear_slots(self, operation: ev.ReplaceOperation | str | None) -> tuple[int, list[Item]]:
        """Clear the slots that `operation` replaces. Return the new node's slot and their items."""
        outline = self.outline
        if not isinstance(operation, ev.ReplaceOperation):
            return len(outline.surface_slots), []
        first_slot = outline.slot_index_by_seq[operation.start]
        last_slot = outline.slot_index_by_seq[operation.end]
        if first_slot > last_slot:
            raise ValueError(
                f"Invalid replacement: end {operation.end} precedes start {operation.start}."
            )
        replaced_items: list[Item] = []
        for node in filter(None, outline.surface_slots[first_slot : last_slot + 1]):
            del outline.slot_index_by_seq[node.seq]
            replaced_items += [outline.items[item_id] for item_id in node.item_ids]
            outline.unmigrated_item_ids.difference_update(node.item_ids)
        for slot in range(first_slot, last_slot + 1):
            self.set_slot(slot, None)
        return first_slot, replaced_items

    def _add_items(
        self, event: ev.Event, message: ev.Message, parts: list[MessagePart], seq: int, rank: int
    ) -> tuple[str, ...]:
        outline = self.outline
        block_indexes: Sequence[int] = self.state.fork_block_indexes.get(message.id, ())
        if len(block_indexes) != len(parts):
            block_indexes = range(len(parts))
        item_ids = tuple([f"{message.id}.{index}" for index in block_indexes])
        if not message.id or not outline.items.keys().isdisjoint(item_ids):
            item_ids = tuple([f"seq-{seq}.{index}" for index in block_indexes])
        for item_id, (kind, location, text, source) in zip(item_ids, parts, strict=True):
            paired_item_id, has_failed, label = "", False, ""
            counts: Counts = ()
            duration = 0.0
            if kind == "tool_call":
                counts = compute_call_counts(source, text)
                outline.has_cited_calls |= is_cited_tool(source)
                self.state.open_call_item_ids[message.content[location.block].id] = item_id
            elif kind == "tool_result":
                has_failed = message.is_error or bool(FAILED_COMMAND_PATTERN.search(text[-40:]))
                if paired_item_id := self.state.open_call_item_ids.pop(message.source.call_id, ""):
                    call = outline.items[paired_item_id]
                    outline.items[paired_item_id] = call._replace(
                        paired_item_id=item_id, changed_offset=location.offset
                    )
                    source, label = call.name, call.label if text.startswith("<path>") else ""
                if not message.is_error:
                    counts = compute_result_counts(source, text, event.data.get("meta"))
                start_time = self.state.call_start_times.pop(message.source.call_id, event.time)
                duration = max(event.time - start_time, 0)
            images = _get_image_digests(message) if location.block < 0 else ()
            token_count = estimate_tokens(text) + IMAGE_TOKENS * len(images)
            # With over 15 keyword arguments, CPython builds a dict for each call.
            outline.items[item_id] = Item(
                item_id,
                kind,
                outline.turn_count,
                self.state.log_turn,
                self.state.step,
                event.time,
                seq,
                rank,
                location,
                location,
                location,
                node_seq=seq,
                changed_offset=location.offset,
                label=label or build_label(kind, text, source),
                char_count=len(text),
                token_count=token_count,
                name=source,
                paired_item_id=paired_item_id,
                has_failed=has_failed,
                counts=counts,
                duration=duration,
                images=images,
                is_trimmed=self.state.is_in_fork_seed and TRIM_PHRASE in text,
                has_files=kind == "user" and _has_files(message),
                text_hash=compute_text_hash(text) if kind == "tool_result" else 0,
            )
            self._add_tokens(kind, token_count)
            if kind != "system":
                outline.transcript_ids.append(item_id)
            if self.texts is not None:
                self.texts[location] = text
        return item_ids

    def _apply_desk_edit(
        self,
        pending: PendingEdit,
        event: ev.Event,
        message: ev.Message,
        parts: list[MessagePart],
        replaced_items: list[Item],
        seq: int,
        location: TextLocation,
    ) -> tuple[str, ...]:
        outline, record = self.outline, pending.record
        self.state.turn_has_edit = True
        self._begin_copy(pending, location)
        item_ids = record.copies[pending.received_count].items
        for item in replaced_items:
            self.update_item(
                item.id, node_seq=None, is_deleted=True, changed_offset=location.offset
            )
        summary = next((s for s in record.summaries if [s.id] == item_ids), None)
        if summary and summary.id not in outline.items:
            self._add_items(event, message, parts, seq, seq)
            # A turn that only holds an edit is not counted.
            self.update_item(summary.id, turn=outline.turn_count - outline.is_turn_open)
        else:
            for item_id, part in zip(item_ids, parts, strict=True):
                self._update_copied_item(item_id, record.changes.get(item_id), message, part, seq)
        if summary:
            mark_summarized(outline, self.update_item, summary, location.offset)
            outline.compaction_count += 1
        self._advance_edit(pending._replace(received_count=pending.received_count + 1))
        return tuple(item_ids)

    def _begin_copy(self, pending: PendingEdit, location: TextLocation) -> None:
        """Undo the compactions of `pending` once its first message shows that it was written."""
        record = pending.record
        if pending.received_count:
            return
        if record.uncompacted:
            undo_compactions(self.outline, self.update_item, record.uncompacted, location.offset)
        if record.is_removal or record.of:  # a removal or its reversal can hide or show these rows
            for summary_id in self.outline.compactions:
                if self.outline.items[summary_id].is_undone_summary:
                    self.update_item(summary_id, changed_offset=location.offset)

    def _update_copied_item(
        self,
        item_id: str,
        change: str | None,
        message: ev.Message,
        part: MessagePart,
        node_seq: int | None = None,
    ) -> None:
        outline, (kind, location, text, _) = self.outline, part
        item = outline.items[item_id]
        if {kind, item.kind} == {"tool_result", "context"}:
            item = convert_result(outline, item, is_digest=kind == "context")
            self.put_item(item)
            self.put_item(pair_call(outline, item)._replace(changed_offset=location.offset))
        self.set_item_text(
            item_id,
            location,
            text,
            update_display=change not in (None, "restored"),
            node_seq=node_seq,
            is_deleted=False,
            images=_get_image_digests(message),
        )
        if change in ("original", "altered"):
            self.update_item(
                item_id, display_location=item.original_location, is_altered=change == "altered"
            )

    def _apply_replacement(
        self,
        event: ev.Event,
        message: ev.Message,
        parts: list[MessagePart],
        replaced_items: list[Item],
        seq: int,
        location: TextLocation,
    ) -> tuple[str, ...]:
        """Apply a replacement by DSH (summary, prompt update, pruned result) or by a plugin."""
        outline = self.outline
        kind = parts[0][0] if parts else None
        rank = min((item.rank for item in replaced_items), default=seq)
        replaced_kind = replaced_items[0].kind if len(replaced_items) == 1 else None
        is_by_editor_plugin = "chat-editor" in message.source.kind
        before = {item.id: item for item in replaced_items}
        if kind == replaced_kind == "tool_result" or (
            kind in ("user", "context") and replaced_kind in USER_ROLE_KINDS
        ):
            item_ids: tuple[str, ...] = (replaced_items[0].id,)
            self.set_item_text(
                item_ids[0],
                location,
                parts[0][2],
                update_display=is_by_editor_plugin,
                node_seq=seq,
                is_deleted=False,
                images=_get_image_digests(message),
                is_altered=True,
            )
            if kind == "tool_result" and self.state.previous_event_type.endswith("/prune"):
                return item_ids
        elif is_by_editor_plugin or not parts:
            for item in replaced_items:
                self.put_item(
                    item._replace(node_seq=None, is_deleted=True, changed_offset=location.offset)
                )
            item_ids = self._add_items(event, message, parts, seq, rank)
            before |= {
                item_id: outline.items[item_id]._replace(is_deleted=True) for item_id in item_ids
            }
        else:
            item_ids = self._add_items(event, message, parts, seq, rank)
            self._mark_compacted(replaced_items, item_ids[0], location)
            if kind == "summary":
                outline.compactions[item_ids[0]] = describe_compaction(
                    outline, item_ids[0], replaced_items, is_by_desk=message.source.is_by_desk
                )
            outline.compaction_count += kind == "summary"
            return item_ids
        if any(item.kind != "system" for item in replaced_items):
            self.state.turn_has_edit = True
            self.record_external_edit(
                seq, ev.EDITOR_PLUGIN if is_by_editor_plugin else "", event.time, before
            )
        return item_ids

    def _mark_compacted(
        self, replaced_items: list[Item], summary_id: str, location: TextLocation
    ) -> None:
        """Mark `replaced_items` as compacted into the summary `summary_id`.

        Deleted items in the same range are marked too, because they can no longer be restored.
        """
        for item in replaced_items:
            self.put_item(
                item._replace(node_seq=None, summary_id=summary_id, changed_offset=location.offset)
            )
        if replaced_items and self.outline.edits:
            first_rank = min(item.rank for item in replaced_items)
            last_rank = max(item.rank for item in replaced_items)
            for item in list(self.outline.items.values()):
                if item.is_deleted and not item.summary_id and first_rank <= item.rank <= last_rank:
                    self.put_item(item._replace(summary_id=summary_id))

    def offload_images(self, seq: int, indexes: list[int]) -> None:
        if node := self.find_node(seq):
            for item in (self.outline.items[item_id] for item_id in node.item_ids):
                images = tuple(
                    "" if index in indexes else digest for index, digest in enumerate(item.images)
                )
                self.put_item(item._replace(images=images))

    def find_node(self, seq: int) -> SurfaceNode | None:
        slot = self.outline.slot_index_by_seq.get(seq)
        return None if slot is None else self.outline.surface_slots[slot]


def _split_message(
    event_type: str, message: ev.Message, location: TextLocation
) -> list[MessagePart]:
    source = message.source
    if event_type == ev.ASSISTANT_MESSAGE:
        offset, size, row, _ = location
        return [
            (
                BLOCK_KINDS.get(block.type, "event"),
                TextLocation(offset, size, row, index),
                block.as_text,
                block.name or (source.model if block.type in BLOCK_KINDS else block.type),
            )
            for index, block in enumerate(message.content)
        ]
    kind: ItemKind = "context"
    if event_type == ev.TOOL_RESULT:
        kind = "tool_result"
    elif event_type in (ev.SYSTEM_MESSAGE, ev.DEVELOPER_MESSAGE):
        if not message.content:
            return []
        kind = "system"
    elif source.kind == "compact-checkpoint" or source.stands_for == "summary":
        kind = "summary"
    elif source.kind == "user":
        kind = "user"
    return [(kind, location, message.text, source.kind)]


def _has_files(message: ev.Message) -> bool:
    return any(block.attachment and block.type != "image" for block in message.content)


def _get_image_digests(message: ev.Message) -> tuple[str, ...]:
    return tuple(
        [
            block.attachment.digest if block.attachment and not block.offloaded else ""
            for block in message.content
            if block.type == "image"
        ]
    )
