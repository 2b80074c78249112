"""Keeps each pin in the context once.

A pin is held by its source item, or by a summary or prompt that contains its text. A pin with no
such holder gets a user-role message of its own, the pin message.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from sessions.editing.changes import TargetVersions, get_target_text, is_item_retained
from sessions.editing.plan import EditPlan
from sessions.editing.redactor import Redactor
from sessions.editing.writer import EventWriter, generate_id
from sessions.log import events as ev
from sessions.log.measure import estimate_tokens
from sessions.log.outline import Item, TextLocation
from sessions.log.pin_records import (
    HANDOFF_SOURCE,
    PIN_RECORD,
    PIN_SOURCE,
    Pin,
    PinChange,
    PinRecord,
)
from sessions.log.pins import get_pins, is_pin_message
from sessions.log.reader import Log

# A shorter text can occur inside an unrelated message by chance.
MIN_SUBSTRING_BYTES = 16
MAX_CACHED_PINS = 256
# Tells the model who wrote the text, so that tool output does not read as the user's instruction.
ORIGIN_NAMES = frozendict(
    note="note",
    user="from their earlier message",
    assistant="from your earlier reply",
    tool_call="from an earlier tool call",
    tool_result="from earlier tool output",
)


class PinLocation(NamedTuple):
    pin: Pin
    holder: Item | None  # None if the context lacks the pin until Desk's next request


class PinSyncPlan(NamedTuple):
    missing_pins: list[Pin]
    stale_messages: list[Item]  # pin messages that are redundant, outdated or unpinned

    def __bool__(self) -> bool:
        return bool(self.missing_pins or self.stale_messages)


def format_pin_message(pin: Pin) -> str:
    return f"Pinned by the user ({ORIGIN_NAMES.get(pin.kind, 'from earlier context')}):\n{pin.text}"


def build_pin_message(pin: Pin) -> ev.Json:
    content = [{"type": "text", "text": format_pin_message(pin)}]
    return {"id": generate_id(), "role": "user", "source": {"kind": PIN_SOURCE}, "content": content}


def redact_pin(pin: Pin, redactor: Redactor) -> Pin:
    """Return `pin` without the secrets. If nothing else remains, its text is "", which removes it."""
    text = redactor.redact_text(pin.text)
    return pin.model_copy(update={"text": text if text.strip() else ""})


def has_pin_text(text: str, pin_text: str) -> bool:
    """Return whether `text`, which is not the pin's source, conveys `pin_text`."""
    return text == pin_text or (len(pin_text.encode()) >= MIN_SUBSTRING_BYTES and pin_text in text)


def locate_pins(log: Log) -> list[PinLocation]:
    """Return a holder of each pin. This reads no prompt for a pin that has a pin message."""
    pins = get_pins(log.outline)
    items = list(log.outline.iter_context()) if pins else []
    return _locate_pins(log, pins, items, {}, prefers_pin_messages=True)


def is_pin_compacted(log: Log, pin: Pin) -> bool:
    """Return whether a compaction summarized or pruned the source or a pin message of `pin`."""
    source = log.outline.items.get(pin.item_id)
    return bool(source and (source.summary_id or source.is_altered)) or any(
        item.summary_id and is_pin_message(item) and pin.text in log.read_text(item)
        for item in reversed(log.outline.items.values())
    )


def find_displaced_pins(
    log: Log, versions: TargetVersions, removed_item_ids: Collection[str] = ()
) -> list[Pin]:
    """Return the pins that need a new pin message after `versions` and the removal are applied."""
    if not (pins := get_pins(log.outline)):
        return []
    items = [
        item
        for item in log.outline.iter_transcript()
        if (item.is_in_context or item.id in versions)
        and is_item_retained(item, versions)
        and item.id not in removed_item_ids
    ]
    return _select_missing_pins(_locate_pins(log, pins, items, versions))


def find_pins_displaced_by_plan(log: Log, plan: EditPlan) -> list[Pin]:
    """Return the pins that get a new pin message once `plan` is applied."""
    summaries = [change.text for change in plan.range_changes]
    pins = _exclude_held_pins(get_pins(log.outline), summaries)
    items = [item for item in plan.context_items if item.id in log.outline.items] if pins else []
    return _select_missing_pins(_locate_pins(log, pins, items, plan.targets))


def estimate_pin_message_tokens(pins: Sequence[Pin]) -> int:
    return sum(estimate_tokens(format_pin_message(pin)) for pin in pins)


def plan_pin_sync(log: Log, pins: Sequence[Pin], pending_texts: Sequence[str] = ()) -> PinSyncPlan:
    """Plan the changes after which the context has each of `pins` once.

    `pending_texts` are prompts that the next request includes, and that are not logged yet.
    """
    items = list(log.outline.iter_context())
    locations = _locate_pins(log, _exclude_held_pins(pins, pending_texts), items, {})
    retained_ids = {holder.id for _, holder in locations if holder}
    messages = [item for item in items if item.kind != "system"]
    retained_messages = (m for m in messages if not is_pin_message(m) or m.id in retained_ids)
    if (first_message := next(retained_messages, None)) and first_message.is_reply_block:
        retained_ids.add(messages[0].id)  # providers refuse a conversation that starts with a reply
    return PinSyncPlan(
        _select_missing_pins(locations),
        [item for item in items if is_pin_message(item) and item.id not in retained_ids],
    )


def write_pin_record(
    writer: EventWriter, author: str, changes: Sequence[PinChange], edit_id: str | None = None
) -> None:
    """Write a record of `changes`. With `edit_id` None, it is an edit of its own."""
    record_id = generate_id()
    record = PinRecord(
        id=record_id,
        author=author,
        edit_id=record_id if edit_id is None else edit_id,
        changes=tuple(changes),
    )
    writer.add_event(PIN_RECORD, record.model_dump(mode="json", by_alias=True), ignorable=True)


def write_pin_sync(writer: EventWriter, plan: PinSyncPlan) -> None:
    """Write the events of `plan`. The action "adopt" keeps them out of the edit history."""
    if plan.stale_messages:
        tombstone_ids = [generate_id() for _ in plan.stale_messages]
        record = ev.EditRecord(
            version=1,
            id=generate_id(),
            author="",
            action="adopt",
            changes={item.id: "deleted" for item in plan.stale_messages},
            copies=[ev.MessageCopy(id=tombstone_id) for tombstone_id in tombstone_ids],
        )
        data = record.model_dump(mode="json", by_alias=True, exclude_unset=True)
        writer.add_event(ev.EDIT_RECORD, data, ignorable=True)
        for tombstone_id, item in zip(tombstone_ids, plan.stale_messages, strict=True):
            assert item.node_seq is not None
            writer.add_tombstone(tombstone_id, [item.node_seq])
        writer.end_turn()
    for pin in plan.missing_pins:
        writer.add_event(ev.USER_MESSAGE, build_pin_message(pin), surfaceOp="append")


def _exclude_held_pins(pins: Sequence[Pin], texts: Sequence[str]) -> list[Pin]:
    return [pin for pin in pins if not any(has_pin_text(text, pin.text) for text in texts)]


def _locate_pins(
    log: Log,
    pins: Sequence[Pin],
    items: list[Item],
    versions: TargetVersions,
    *,
    prefers_pin_messages: bool = False,
) -> list[PinLocation]:
    """Return the holder of each of `pins` among `items`."""
    items_by_id = {item.id: item for item in items}
    quoting_items = [
        item for item in items if item.kind in ("summary", "user") or item.name == HANDOFF_SOURCE
    ]
    texts: dict[str, str] = {}

    def read_text(item: Item) -> str:
        if item.id not in texts:
            texts[item.id] = get_target_text(log, item, versions)
        return texts[item.id]

    pin_messages: dict[str, Item] = {}
    for item in filter(is_pin_message, items):
        pin_messages.setdefault(read_text(item), item)

    def iter_holders(pin: Pin) -> Iterator[Item]:
        message = pin_messages.get(format_pin_message(pin))
        if message and prefers_pin_messages:
            yield message
        if (source := items_by_id.get(pin.item_id)) and pin.text in read_text(source):
            yield source
        matches = _get_match_cache(log.outline.generation, pin.text)
        for item in quoting_items:
            location = item.context_location
            if item.id in versions:
                if has_pin_text(read_text(item), pin.text):
                    yield item
                continue
            if location not in matches:
                matches[location] = has_pin_text(read_text(item), pin.text)
            if matches[location]:
                yield item
        if (outer_pin := _find_outermost_pin(pin, pins)) is not pin:
            yield from iter_holders(outer_pin)
        elif message:
            yield message

    return [PinLocation(pin, next(iter_holders(pin), None)) for pin in pins]


@lru_cache(maxsize=MAX_CACHED_PINS)
def _get_match_cache(generation: str, pin_text: str) -> dict[TextLocation, bool]:
    """Return the known results of `has_pin_text`, so that each request reads only new prompts."""
    return {}


def _select_missing_pins(locations: list[PinLocation]) -> list[Pin]:
    """Return the pins that need a pin message. One that is part of another shares its message."""
    pins = [pin for pin, _ in locations]
    return [
        pin for pin, holder in locations if not holder and _find_outermost_pin(pin, pins) is pin
    ]


def _find_outermost_pin(pin: Pin, pins: Sequence[Pin]) -> Pin:
    """Return the longest of `pins` that contains the text of `pin`, which is one of them."""
    containing_pins = (
        other_pin
        for other_pin in pins
        if has_pin_text(other_pin.text, pin.text)
        or (pin.item_id and pin.item_id == other_pin.item_id and pin.text in other_pin.text)
    )
    return max(containing_pins, key=lambda other_pin: len(other_pin.text))
