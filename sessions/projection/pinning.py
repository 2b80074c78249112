"""Pins text to a session's context, and changes and removes context pins."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from config.accounts.models import User, record_audit_entry
from config.core.errors import ConflictError, DeskError, TooLargeError, gettext_noop
from config.rpc import run_in_agent_process
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.composer import preconditions
from sessions.editing.pin_messages import locate_pins, redact_pin
from sessions.editing.redactor import Redactor
from sessions.editing.writer import generate_id
from sessions.log.outline import MESSAGE_KINDS, Item, Outline
from sessions.log.pin_records import Pin, PinChange
from sessions.log.pins import get_all_pins, get_pins, is_pin_message
from sessions.log.reader import Log
from sessions.models import Session
from sessions.projection.pin_writing import append_pin_changes, sync_pin_messages

MAX_PIN_COUNT = 50
MAX_PIN_TOKENS = 16_000
# Pin messages are added after DSH has measured the context, so they must fit its free space.
MAX_WINDOW_FRACTION = 1 / 8


def get_token_limit(outline: Outline) -> int:
    """Return the limit on the total size of the pins, in uncalibrated tokens."""
    window_limit = int(outline.settings.context_window * MAX_WINDOW_FRACTION)
    return min(window_limit or MAX_PIN_TOKENS, MAX_PIN_TOKENS)


def select_pinnable_ids(items: Sequence[Item]) -> list[str]:
    """Return the ids of the items among `items` that have content: a call stands for its result."""
    return [
        item.id
        for item in items
        if item.kind not in ("reasoning", "tool_call")
        and item.char_count
        and not is_pin_message(item)
    ] or [item.id for item in items]


@run_in_agent_process
def pin_items(user: User, session: Session, item_ids: Sequence[str]) -> list[Pin]:
    """Pin the whole text of each item, as one edit. Return the pins that are new."""
    with _lock_log(user, session) as log:
        pins = [_create_item_pin(log, log.get_item(item_id)) for item_id in item_ids]
        return _add_pins(user, session, log, pins)


@run_in_agent_process
def pin_selection(user: User, session: Session, item_id: str, text: str) -> Pin:
    """Pin `text`, which was selected in the item `item_id`, or in a file if that is ""."""
    with _lock_log(user, session) as log:
        pin = Pin(id=generate_id(), text=text, kind="selection")
        if item_id:
            pin = _create_item_pin(log, log.get_item(item_id)).model_copy(
                update={"text": text, "is_excerpt": True}
            )
        return _add_pins(user, session, log, [pin])[0]


@run_in_agent_process
def pin_note(user: User, session: Session, text: str) -> Pin:
    with _lock_log(user, session) as log:
        return _add_pins(user, session, log, [Pin(id=generate_id(), text=text.strip())])[0]


@run_in_agent_process
def change_pin(user: User, session: Session, pin_id: str, text: str) -> None:
    with _lock_log(user, session) as log:
        old_pin = _find_pins(log, pin_id)[0]
        if text.strip() != old_pin.text.replace("\r\n", "\n").strip():
            pin = Pin(id=old_pin.id, text=text.strip())  # it is the user's own text from now on
            _check_limits(log.outline, [pin])
            _apply_changes(user, session, "changed", [PinChange(action="changed", pin=pin)])


@run_in_agent_process
def remove_pins(user: User, session: Session, pin_or_item_id: str) -> list[Pin]:
    """Unpin one pin, or all those of an item. Return them."""
    with _lock_log(user, session) as log:
        pins = _find_pins(log, pin_or_item_id)
        changes = [PinChange(action="unpinned", pin=Pin(id=pin.id)) for pin in pins]
        _apply_changes(user, session, "unpinned", changes)
    return pins


def update_pins_after_edit(
    user: User, session: Session, edit_id: str, secrets: Sequence[str]
) -> None:
    """Remove `secrets` from the pins as part of the edit `edit_id`, and update the pin messages."""
    if changes := _build_redactions(open_log(session).outline, Redactor(secrets)):
        append_pin_changes(user, session, changes, edit_id)
    else:
        sync_pin_messages(session)


def redact_pins(user: User, session: Session, redactor: Redactor) -> None:
    """Remove the secrets of `redactor` from the pins, as an edit of its own."""
    if _build_redactions(open_log(session).outline, redactor):
        with _lock_log(user, session) as log:
            _apply_changes(user, session, "changed", _build_redactions(log.outline, redactor))


def _build_redactions(outline: Outline, redactor: Redactor) -> list[PinChange]:
    """Removed pins are included, because an undo can restore them."""
    return [
        PinChange(action="changed", pin=redacted_pin)
        for pin in (get_all_pins(outline).values() if redactor else ())
        if (redacted_pin := redact_pin(pin, redactor)) != pin
    ]


@contextmanager
def _lock_log(user: User, session: Session) -> Iterator[Log]:
    with run_manager.get_lock(session):
        log = open_log(session)
        if error := preconditions.get_edit_error(user, session, log.outline):
            raise error
        yield log


def _create_item_pin(log: Log, item: Item) -> Pin:
    if item.kind == "reasoning":
        raise DeskError(
            gettext_noop(
                "Thinking cannot be pinned, because providers may drop it. Copy it into a note."
            )
        )
    if is_pin_message(item):
        raise ConflictError(gettext_noop("That text is already pinned."))
    text = log.read_text(item) if item.kind in MESSAGE_KINDS else ""
    if not text.strip():
        raise DeskError(gettext_noop("The item %(item)s has no text to pin."), item=item.id)
    return Pin(id=generate_id(), text=text, item_id=item.id, kind=item.kind)


def _add_pins(user: User, session: Session, log: Log, pins: list[Pin]) -> list[Pin]:
    pinned_texts = {pin.text for pin in get_pins(log.outline)}
    new_pins = list({pin.text: pin for pin in pins if pin.text not in pinned_texts}.values())
    if not new_pins:
        raise ConflictError(gettext_noop("That text is already pinned."))
    _check_limits(log.outline, new_pins)
    _apply_changes(user, session, "pinned", [PinChange(action="pinned", pin=p) for p in new_pins])
    return new_pins


def _check_limits(outline: Outline, new_pins: list[Pin]) -> None:
    if not all(pin.text.strip() for pin in new_pins):
        raise DeskError(gettext_noop("Write the text to pin first."))
    pins = {pin.id: pin for pin in (*get_pins(outline), *new_pins)}.values()
    if len(pins) > MAX_PIN_COUNT:
        raise TooLargeError(
            gettext_noop("A session can have at most %(limit)s pins."), limit=MAX_PIN_COUNT
        )
    if (token_count := sum(pin.token_count for pin in pins)) > (limit := get_token_limit(outline)):
        raise TooLargeError(
            gettext_noop(
                "The pins would take %(tokens)s tokens, and the limit is %(limit)s. "
                "Pin a shorter selection, or unpin something."
            ),
            tokens=token_count,
            limit=limit,
        )


def _find_pins(log: Log, pin_or_item_id: str) -> list[Pin]:
    item_ids = (pin_or_item_id, f"{pin_or_item_id}.0")
    pins = [
        pin
        for pin, holder in locate_pins(log)
        if pin.id == pin_or_item_id
        or (pin.item_id and pin.item_id in item_ids)
        or (holder and is_pin_message(holder) and holder.id in item_ids)
    ]
    if not pins:
        raise ConflictError(gettext_noop("%(item)s is not pinned."), item=pin_or_item_id)
    return pins


def _apply_changes(user: User, session: Session, action: str, changes: list[PinChange]) -> None:
    append_pin_changes(user, session, changes)
    record_audit_entry(user, f"context pin {action}", session.audit_reference)
