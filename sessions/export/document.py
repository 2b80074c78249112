"""The format-independent content of an export. Masking applies to every `str` field."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from quotes.snapshot_message import CodeSnippet


@dataclass(frozen=True, slots=True)
class Quote:
    text: str
    turn: int | None = None
    document: str = ""  # the Cited document, for a quote from a source


@dataclass(frozen=True, slots=True)
class Source:
    number: int
    location: str
    excerpt: str


@dataclass(frozen=True, slots=True)
class Attachment:
    name: str
    image: Path | None = None


@dataclass(slots=True)  # not frozen, which would make each instance several times slower to build
class Entry:
    id: str
    kind: str
    turn: int
    text: str  # the arguments for a tool call; the body without quotes for a prompt
    tool_name: str = ""
    call_id: str = ""  # for a tool result, the id of its tool call
    source: str = ""  # of injected context
    counts: tuple[int, ...] = ()  # for a tool call: see `Item.counts`
    duration_ms: float = 0  # for a tool call
    first_line: int | None = None  # for an `edit` call, if it is known
    has_failed: bool = False
    is_edited: bool = False
    quotes: tuple[Quote, ...] = ()
    snapshots: tuple[CodeSnippet, ...] = ()
    sources: tuple[Source, ...] = ()
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    title: str
    workspace: str
    started_at: datetime
    turn_range: tuple[int, int] | None  # None for the whole session
    entries: tuple[Entry, ...]
