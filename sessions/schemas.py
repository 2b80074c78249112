"""The JSON that commands print. Scripts depend on these keys, so they are a public interface."""

from typing import Literal, NotRequired, TypedDict


class SessionSummary(TypedDict):
    """An element of the output of `list --json`."""

    id: str
    title: str | None
    cwd: str | None
    parent: str | None
    turns: int
    updated: str  # ISO 8601
    problem: NotRequired[str]  # the error message, if the log cannot be read


class TranscriptItem(TypedDict):
    id: str
    kind: str
    turn: int
    text: str
    deleted: NotRequired[Literal[True]]
    hidden: NotRequired[Literal[True]]


class SessionDetail(TypedDict):
    """The output of `show --json`."""

    id: str
    title: str | None
    items: list[TranscriptItem]


class ContextItem(TypedDict):
    """An element of the output of `context --json`."""

    kind: str
    text: str


class RequestSummary(TypedDict):
    """An element of the output of `requests --json`. A count that was not reported is 0."""

    number: int
    turn: int
    step: int
    model: str
    input_tokens: int  # includes `cached_tokens`
    cached_tokens: int


class SearchResult(TypedDict):
    """An element of the output of `search --json`."""

    session: str
    item: str | None  # None for a match in the title
    turn: int
    snippet: str


class ExportedQuote(TypedDict):
    text: str
    turn: int | None
    document: str


class ExportedSnapshot(TypedDict):
    header: str
    code: str


class ExportedSource(TypedDict):
    number: int
    place: str
    excerpt: str


class ExportedMessageDetails(TypedDict, total=False):
    """The keys of an exported message that are omitted if their value is empty or false."""

    tool: str
    call: str
    failed: bool
    edited: bool
    quotes: list[ExportedQuote]
    snapshots: list[ExportedSnapshot]
    sources: list[ExportedSource]
    attachments: list[str]


class ExportedMessage(ExportedMessageDetails):
    id: str
    turn: int
    role: str
    kind: str
    content: str


class ExportedSession(TypedDict):
    """The output of `export --format json`."""

    id: str
    title: str
    workspace: str
    started: str  # ISO 8601
    turns: tuple[int, int] | None
    messages: list[ExportedMessage]
