"""The `anchor` attribute of a citation, which identifies the source of a quoted passage."""

import re
from dataclasses import dataclass
from typing import Literal

type SourceKind = Literal[
    "reply",
    "prompt",
    "result",
    "call_diff",  # the diff of an `edit` or `write` call
    "edit_diff",  # the diff between the original and the edited text of an item
    "file",
    "file_diff",  # the diff between a snapshot and its file
    "document",  # from Cited
    "session_summary",  # of another session
]

# An item's anchor is its prefix, then `turn:step`, then optionally `:location`.
_ITEM_PREFIXES: frozendict[SourceKind, str] = frozendict(
    {
        "reply": "14:assistant-step",  # DSH's key for the reply's transcript row
        "prompt": "user-message",
        "result": "tool-result",
        "call_diff": "tool-call-diff",
        "edit_diff": "message-diff",
    }
)
# Any other anchor is its prefix, then the location.
_LOCATION_PREFIXES: frozendict[SourceKind, str] = frozendict(
    {
        "file": "file:",
        "file_diff": "file-diff:",
        "document": "cited:",
        "session_summary": "session-summary:",
    }
)
_POSITION = re.compile(r"([0-9]{1,15}):([0-9]{1,15})(?::(.+))?", re.DOTALL)
_LINE_RANGE = re.compile(r":([0-9]{1,9})(?:-([0-9]{1,9}))?\Z")


@dataclass(frozen=True, slots=True)
class Anchor:
    kind: SourceKind
    log_turn: int = 0
    step: int = 0
    # `path`, `path:7-9`, a Cited document, a session's title, or for "edit_diff" an item kind.
    location: str = ""

    def __str__(self) -> str:
        if not self.is_item:
            return _LOCATION_PREFIXES[self.kind] + self.location
        position = f"{_ITEM_PREFIXES[self.kind]}{self.log_turn}:{self.step}"
        return f"{position}:{self.location}" if self.location else position

    @property
    def is_item(self) -> bool:
        """Whether the source is an item of a session's log."""
        return self.kind in _ITEM_PREFIXES

    @property
    def path(self) -> str:
        """`location` without its line range."""
        return _LINE_RANGE.sub("", self.location)

    @property
    def lines(self) -> tuple[int, int] | None:
        """The first and last line number in `location`."""
        match = _LINE_RANGE.search(self.location)
        return (int(match[1]), int(match[2] or match[1])) if match else None


def parse_anchor(text: str) -> Anchor | None:
    """Return the anchor that `text` encodes, or None if its format is unknown."""
    for kind, prefix in _ITEM_PREFIXES.items():
        if text.startswith(prefix) and (match := _POSITION.fullmatch(text, len(prefix))):
            return Anchor(kind, int(match[1]), int(match[2]), match[3] or "")
    for kind, prefix in _LOCATION_PREFIXES.items():
        if text.startswith(prefix):
            return Anchor(kind, location=text.removeprefix(prefix))
    return None


def format_location(path: str, first_line: int, text: str) -> str:
    """Return `path:7` or `path:7-9` for the lines that `text` covers from `first_line`."""
    last_line = first_line + text.removesuffix("\n").count("\n")
    return f"{path}:{first_line}" + (f"-{last_line}" if last_line > first_line else "")
