"""The log record that adds, changes or removes context pins."""

from typing import Literal

from sessions.log.events import DESK_SOURCE, DshModel
from sessions.log.measure import estimate_tokens, to_single_line

PIN_RECORD = f"{DESK_SOURCE}/pin"
PIN_SOURCE = PIN_RECORD  # `source.kind` of a pin message
HANDOFF_SOURCE = f"{DESK_SOURCE}/handoff"  # of a message that comes from another session

type PinAction = Literal["pinned", "changed", "unpinned"]


class Pin(DshModel, frozen=True):
    """A text that every request includes. Changing its source item does not change it."""

    id: str
    text: str = ""
    item_id: str = ""  # "" for a note
    kind: str = "note"  # or the `Item.kind` of its source
    is_excerpt: bool = False  # it is a selection, not the whole item

    @property
    def label(self) -> str:
        return to_single_line(self.text.lstrip())

    @property
    def token_count(self) -> int:
        return estimate_tokens(self.text)


class PinChange(DshModel, frozen=True):
    action: PinAction
    pin: Pin  # only `id` is logged for "unpinned"


class PinRecord(DshModel, frozen=True):
    """`changes` are in effect while the edit `edit_id` is active.

    If `edit_id` equals `id`, the record is itself an entry of the edit history. If it is "", a new
    session or a fork started with these pins.
    """

    version: Literal[1] = 1
    id: str
    author: str
    edit_id: str
    changes: tuple[PinChange, ...]
