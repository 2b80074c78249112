"""Describes changes of context pins, for the edit history and for commands."""

from django.utils.translation import gettext, gettext_noop

from sessions.editing.pin_messages import locate_pins
from sessions.log.outline import Edit, Outline
from sessions.log.pin_records import Pin
from sessions.log.pins import get_pin_changes
from sessions.log.reader import Log

ACTION_LABELS: frozendict[str, str] = frozendict(
    pinned=gettext_noop("Pinned to context"),
    changed=gettext_noop("Changed a pin"),
    unpinned=gettext_noop("Unpinned from context"),
)
REVERSED_ACTIONS: frozendict[str, str] = frozendict(
    pinned="unpinned", changed="changed", unpinned="pinned"
)


def list_pin_changes(outline: Outline, edit: Edit) -> list[tuple[str, Pin]]:
    """Return each pin that `edit` changed, after a label for what happened to it."""
    is_undo = edit.action == "undo"
    return [
        (gettext(ACTION_LABELS[REVERSED_ACTIONS[c.action] if is_undo else c.action]), c.pin)
        for c in get_pin_changes(outline, edit)
    ]


def describe_pin_changes(outline: Outline, edit: Edit) -> list[str]:
    """Return a line for each pin that `edit` changed. No pin's text is included."""
    return [f"{label}: {pin.item_id or pin.id}" for label, pin in list_pin_changes(outline, edit)]


def describe_displaced_pins(log: Log, edit: Edit) -> list[str]:
    """Return a warning if `edit` removed a pinned text from its item, since the pin retains it."""
    item_ids = dict.fromkeys(
        pin.item_id
        for pin, holder in locate_pins(log)
        if pin.item_id in edit.after and not (holder and holder.id == pin.item_id)
    )
    warning = gettext("Pinned text stays in the context. Unpin it to remove it:")
    return [f"{warning} {', '.join(item_ids)}"] if item_ids else []
