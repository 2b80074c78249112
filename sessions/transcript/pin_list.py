"""The template context of a session's context pins."""

from dataclasses import dataclass

from config.accounts.models import User
from sessions import permissions
from sessions.editing.pin_messages import is_pin_compacted, locate_pins
from sessions.log.outline import Item
from sessions.log.pin_records import Pin
from sessions.log.reader import Log
from sessions.models import Session
from sessions.projection.pinning import get_token_limit


@dataclass(frozen=True, slots=True)
class PinEntry:
    pin: Pin
    source: Item | None  # None for a note, and if the session does not have the item
    is_missing: bool  # the context lacks it until Desk's next request
    is_compacted: bool  # it is missing because DSH compacted it outside Desk


@dataclass(frozen=True, slots=True)
class PinList:
    entries: list[PinEntry]
    token_limit: int
    can_edit: bool
    change_count: int  # of the outline

    @property
    def token_count(self) -> int:
        return sum(entry.pin.token_count for entry in self.entries)

    @property
    def compacted_count(self) -> int:
        return sum(entry.is_compacted for entry in self.entries)


def build_pin_list(user: User, session: Session, log: Log) -> PinList:
    outline = log.outline
    entries = [
        PinEntry(
            pin,
            outline.items.get(pin.item_id),
            is_missing=holder is None,
            is_compacted=holder is None and is_pin_compacted(log, pin),
        )
        for pin, holder in locate_pins(log)
    ]
    can_edit = not outline.is_subagent and permissions.can_edit(user, session)
    return PinList(entries, get_token_limit(outline), can_edit, outline.change_count)
