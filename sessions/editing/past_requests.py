"""Applies later and staged changes to a past request, and appends a new reply to it.

Both work on the outline at that request, with the planner and the fold that real edits use.
"""

import json
from collections.abc import Sequence
from copy import copy
from operator import attrgetter
from typing import NamedTuple, override

from config.core.errors import ConflictError, gettext_noop
from sessions.editing.changes import (
    DELETED,
    Change,
    ItemVersion,
    TargetVersions,
    add_dependent_changes,
)
from sessions.editing.compactions import get_uncompacted_ids
from sessions.editing.composition import Composition
from sessions.editing.pin_messages import find_pins_displaced_by_plan, redact_pin
from sessions.editing.plan import EditPlan, build_plan, build_plan_events
from sessions.editing.redaction import redact_items
from sessions.editing.redactor import Redactor
from sessions.editing.writer import EventWriter, generate_id
from sessions.log import events as ev
from sessions.log.fold import OutlineBuilder
from sessions.log.outline import Outline, Request, TextLocation
from sessions.log.pin_records import Pin
from sessions.log.pins import get_pins
from sessions.log.reader import Log

UNRUN_CALL_TEXT = "Error: this call was not run. Make it again if it is still needed."


class UnanswerableRequestError(ConflictError):
    def __init__(self, number: int) -> None:
        super().__init__(
            gettext_noop(
                "The prompt of request %(number)s is deleted, so nothing is left to answer."
            ),
            number=number,
        )


class RequestChanges(NamedTuple):
    """The differences between a past request and its rerun."""

    versions: TargetVersions
    range_changes: Sequence[Change] = ()
    displaced_pins: Sequence[Pin] = ()  # each is sent as a message at the end

    def build_plan(self, past_log: Log) -> EditPlan:
        return build_plan(past_log.outline, self.versions, self.range_changes)


def list_edited_ids(outline: Outline, request: Request) -> set[str]:
    """Return the ids of the items that an edit changed after `request`, even if it was undone."""
    return {item_id for edit in outline.edits[request.edit_count :] for item_id in edit.after}


def list_later_removal_ids(outline: Outline, request: Request) -> set[str]:
    """Return the ids of the active edits that removed a text everywhere after `request`."""
    later_ids = {edit.target_edit_id or edit.id for edit in outline.edits[request.edit_count :]}
    return {edit.id for edit in outline.get_active_edits() if edit.is_removal} & later_ids


def resolve_request_changes(
    log: Log,
    past_log: Log,
    request: Request,
    staged: Composition | None = None,
    secrets: Sequence[str] = (),
) -> RequestChanges:
    """Return the changes to `past_log` from the edits since `request`, `staged` and `secrets`."""
    past_items = past_log.outline.items
    versions = _read_later_versions(log, past_log, request) | (staged.versions if staged else {})
    versions = add_dependent_changes(
        past_log, {item_id: versions[item_id] for item_id in versions if item_id in past_items}
    )
    versions |= redact_items(past_log, secrets, versions)
    range_changes = _select_range_changes(log, past_log, staged.range_changes if staged else ())
    # An item behind a summary is not sent, but a fork copies it, so it keeps its version.
    expanded_ids = {"", *get_uncompacted_ids(range_changes)}
    versions = {
        item_id: version._replace(is_compacted=past_items[item_id].summary_id not in expanded_ids)
        for item_id, version in versions.items()
    }
    if not versions and not range_changes:
        return RequestChanges({})
    changes = _delete_trailing_replies(past_log, request, RequestChanges(versions, range_changes))
    return changes._replace(displaced_pins=_find_displaced_pins(log, past_log, changes, secrets))


def _read_later_versions(log: Log, past_log: Log, request: Request) -> TargetVersions:
    """Return the current version of each item of `past_log` that was edited after `request`.

    A removal changes only current texts. After one, every outdated text is therefore replaced,
    also if no edit changed it, as with a pruned result or an unpinned pin's message.
    """
    items, past_items = log.outline.items, past_log.outline.items
    item_ids = list_edited_ids(log.outline, request) & past_items.keys()
    if list_later_removal_ids(log.outline, request):
        get_state = attrgetter("is_deleted", "context_location")
        item_ids |= {i.id for i in past_items.values() if get_state(i) != get_state(items[i.id])}
    return {
        item.id: DELETED if item.is_deleted else ItemVersion(log.read_blocks(item), item.text_state)
        for item in map(items.__getitem__, item_ids)
        if item.kind != "system"
        and not (item.is_undone_summary or past_items[item.id].is_undone_summary)
    }


def _select_range_changes(
    log: Log, past_log: Log, staged_changes: Sequence[Change]
) -> list[Change]:
    """Return the compactions undone since `past_log`, and the `staged_changes` that fit into it."""
    past_items = past_log.outline.items
    changes = [
        Change(summary_id, "uncompact")
        for summary_id in past_log.outline.compactions
        if log.outline.items[summary_id].is_undone_summary and not past_items[summary_id].is_deleted
    ]
    expanded_ids = {"", *get_uncompacted_ids((*changes, *staged_changes))}
    return changes + [
        change
        for change in staged_changes
        if all(
            item_id in past_items
            and past_items[item_id].summary_id in expanded_ids
            and not past_items[item_id].is_undone_summary
            for item_id in filter(None, (change.item_id, change.last_item_id))
        )
    ]


def _delete_trailing_replies(
    past_log: Log, request: Request, changes: RequestChanges
) -> RequestChanges:
    """Extend `changes` so that the request does not end in a reply, which a provider would continue.

    Deleting the last tool result leaves the text of its step last. Raise if no prompt remains.
    """
    items = [item for item in changes.build_plan(past_log).context_items if item.kind != "system"]
    deletions = TargetVersions()
    while items and items[-1].is_reply_block and items[-1].turn == request.turn:
        deletions[items.pop().id] = DELETED
    if not items or items[-1].is_reply_block:
        raise UnanswerableRequestError(request.number)
    return changes._replace(versions=changes.versions | deletions)


def build_change_events(past_log: Log, changes: RequestChanges) -> list[ev.Json]:
    """Return the events that apply `changes`, to follow the stored events before the reply."""
    plan = changes.build_plan(past_log)
    return build_plan_events(past_log, plan, author="") if plan else []


def _find_displaced_pins(
    log: Log, past_log: Log, changes: RequestChanges, secrets: Sequence[str]
) -> list[Pin]:
    """Return the current text of each pin that `changes` would take out of the request."""
    pins = get_pins(log.outline)
    if not pins:
        return []
    displaced_pins = find_pins_displaced_by_plan(past_log, changes.build_plan(past_log))
    displaced_ids, redactor = {pin.id for pin in displaced_pins}, Redactor(secrets)
    redacted_pins = (redact_pin(pin, redactor) for pin in pins if pin.id in displaced_ids)
    return [pin for pin in redacted_pins if pin.text]


class _ExtendedLog(Log):
    """A log with additional rows that exist only in memory, in a frame at its end offset."""

    def __init__(self, log: Log, events: list[ev.Json]) -> None:
        super().__init__(log.path, copy(log.outline))
        self._rows = [json.dumps(event).encode() for event in events]
        builder = OutlineBuilder(self.outline, None)
        for index, row in enumerate(self._rows):
            builder.process_row(row, self.outline.end_offset, 0, index)

    @override
    def _read_row(self, location: TextLocation) -> bytes:
        is_in_memory = location.offset == self.outline.end_offset
        return self._rows[location.row] if is_in_memory else super()._read_row(location)


def append_reply(past_log: Log, blocks: list[ev.Json], source: ev.Json) -> Log:
    """Return `past_log` followed by a reply of `blocks`. Each tool call gets an error result."""
    writer = EventWriter(past_log, past_log.outline.fold_state.next_seq)
    reply = {"id": generate_id(), "role": "assistant", "source": source, "content": blocks}
    writer.add_event(ev.ASSISTANT_MESSAGE, {"message": reply}, surfaceOp="append")
    for call_id in (block["id"] for block in blocks if block["type"] == "tool-call"):
        result = {
            "id": generate_id(),
            "role": "tool",
            "source": {"kind": "tool", "callId": call_id},
            "toolCallId": call_id,
            "content": [{"type": "text", "text": UNRUN_CALL_TEXT}],
            "isError": True,
        }
        writer.add_event(ev.TOOL_RESULT, {"message": result}, surfaceOp="append")
    return _ExtendedLog(past_log, writer.events)
