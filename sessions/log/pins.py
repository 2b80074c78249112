"""Derives a session's context pins from its pin records and its edit history."""

from collections import defaultdict
from collections.abc import Iterator

from sessions.log.outline import Edit, Item, Outline
from sessions.log.pin_records import PIN_SOURCE, Pin, PinChange, PinRecord


def add_pin_record(outline: Outline, record: PinRecord, time: float) -> None:
    outline.pin_records += (record,)
    if record.edit_id == record.id:
        outline.edits.append(Edit(record.id, record.author, time, "edit", "", {}, {}))


def get_pins(outline: Outline, undone_edit_id: str = "") -> list[Pin]:
    """Return the pins, oldest first. The edit `undone_edit_id` is treated as undone."""
    changes = list(_iter_active_changes(outline, undone_edit_id))
    pins = _resolve_texts(outline, changes)
    latest_actions = {c.pin.id: c.action for c in changes if c.action != "changed"}
    return [pin for pin in pins.values() if latest_actions.get(pin.id) == "pinned" and pin.text]


def get_all_pins(outline: Outline) -> dict[str, Pin]:
    """Return every pin that the session ever had, by id, with its current text."""
    return _resolve_texts(outline, list(_iter_active_changes(outline)))


def get_pin_changes(outline: Outline, edit: Edit) -> list[PinChange]:
    """Return the changes of `edit`, or of the edit that it reverses, with current texts."""
    edit_id = edit.target_edit_id or edit.id
    changes = [c for r in outline.pin_records if r.edit_id == edit_id for c in r.changes]
    pins = get_all_pins(outline) if changes else {}
    return [PinChange(action=c.action, pin=pins[c.pin.id]) for c in changes if c.pin.id in pins]


def is_pin_edit(outline: Outline, edit: Edit) -> bool:
    """Return whether `edit`, or the edit that it reverses, changes nothing but pins."""
    return any(record.id == (edit.target_edit_id or edit.id) for record in outline.pin_records)


def is_pin_message(item: Item) -> bool:
    return item.name == PIN_SOURCE and item.kind == "context"


def get_pinned_item_ids(outline: Outline) -> set[str]:
    """Return the ids of the pins' source items, and of the pin messages in the context."""
    if not (pins := get_pins(outline)):
        return set()
    message_ids = {item.id for item in outline.iter_context() if is_pin_message(item)}
    return message_ids | {pin.item_id for pin in pins if pin.item_id}


def _iter_active_changes(outline: Outline, undone_edit_id: str = "") -> Iterator[PinChange]:
    if not outline.pin_records:
        return
    changes_by_edit: dict[str, list[PinChange]] = defaultdict(list)
    for record in outline.pin_records:
        changes_by_edit[record.edit_id] += record.changes
    yield from changes_by_edit[""]
    for edit in outline.get_active_edits():
        if edit.id != undone_edit_id:
            yield from changes_by_edit[edit.id]


def _resolve_texts(outline: Outline, active_changes: list[PinChange]) -> dict[str, Pin]:
    all_changes = (change for record in outline.pin_records for change in record.changes)
    pins = {change.pin.id: change.pin for change in all_changes if change.action == "pinned"}
    return pins | {
        change.pin.id: change.pin for change in active_changes if change.action == "changed"
    }
