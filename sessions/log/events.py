"""Typed models for log rows, and normalization of older log formats to format 4."""

import json
import re
from typing import Annotated, Any, Literal, Self, TypedDict, cast

import msgspec
from pydantic import AliasChoices, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from config import limits
from sessions.log.layout import DIGEST_PATTERN

Json = dict[str, Any]

FORMAT_VERSION = 4
USER_MESSAGE = "user/message"
ASSISTANT_MESSAGE = "assistant/message"
TOOL_RESULT = "tool/result"
SYSTEM_MESSAGE = "system/message"
DEVELOPER_MESSAGE = "developer/message"
STEERING_MESSAGE = "steering/message"  # a prompt sent during a turn, in the earliest formats

ASSISTANT_ROW_PREFIX = b'{"type":"assistant/message"'

DESK_SOURCE = "plugin:dsh-desk"
EDIT_RECORD = f"{DESK_SOURCE}/edit"
VERSION_RECORD = f"{DESK_SOURCE}/version"  # a new version of a compacted item
FORK_RECORD = f"{DESK_SOURCE}/fork"
EDITOR_PLUGIN = "dsh-chat-editor-plus"
EDITOR_RECORD = "plugin:chat-editor-plus/rewrite"

FAILURE_CAUSE_PATTERNS = frozendict(
    {
        "length": r"CONTEXT_|(?i:context (length|size|window))",
        "balance": r"QUOTA|\b402\b",
        "key": r"AUTH|CREDENTIAL|\b401\b",
        "rate": r"RATE_LIMIT|\b429\b",
        "model": r"UNKNOWN_MODEL|(?i:\bmodel\b.{0,100}\bnot[ _](exist|found)|model_not_found)",
        "stream": r"TRANSPORT|STREAM|TIMEOUT|SERVER|EMPTY_RESPONSE",
    }
)
SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")

TextState = Literal["original", "edited", "altered", "digest"]
# Each library reads its own constraints, and ignores the other's.
Millis = Annotated[float, Field(ge=0, lt=1e14), msgspec.Meta(ge=0, lt=1e14)]
Count = Annotated[int, Field(ge=0, lt=2**40), msgspec.Meta(ge=0, lt=2**40)]


class DshModel(BaseModel):
    """Base model for DSH's camelCase JSON. Subclasses declare only the fields that Desk uses."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, defer_build=True)


class Header(DshModel, extra="allow"):
    type: Literal["session"]
    id: str
    version: Count = 0
    created_at: Millis = 0
    cwd: str | None = None
    parent_session: str | None = None
    origin: str | None = None
    agent_preset: str | None = None
    seed_length: int = 0
    is_seeded: bool = False
    delegation_depth: int = 0


class DshStruct(msgspec.Struct, rename="camel", gc=False):
    """Like DshModel, and with its method names, for the types that are decoded for every row."""

    @classmethod
    def model_validate(cls, value: object) -> Self:
        """Convert the JSON `value`. Raise ValueError if it is invalid."""
        return msgspec.convert(value, cls, strict=False)

    def model_dump(self, *, by_alias: Literal[True]) -> Json:
        """Return the declared fields under their JSON names."""
        return cast(Json, msgspec.to_builtins(self))


class ReplaceOperation(DshStruct):
    start: int = -1
    end: int = -1
    # The names of the same fields in newer formats.
    start_seq: int | None = None
    end_seq: int | None = None

    def __post_init__(self) -> None:
        self.start = self.start if self.start_seq is None else self.start_seq
        self.end = self.end if self.end_seq is None else self.end_seq
        if self.start < 0 or self.end < 0:
            raise ValueError(f"Invalid replacement range: {self.start} to {self.end}.")


class Event(DshStruct):
    type: str
    seq: Count | None = None
    time: Millis = 0
    data: Any = None
    surface_op: Literal["append"] | ReplaceOperation | None = None
    ignorable: bool = False


class _AssistantEventData(TypedDict, total=False):
    message: Any
    content: Any
    usage: Any


class _AssistantEvent(Event, kw_only=True):
    """An assistant message without `data.stream`, which takes a third of a log's parse time."""

    data: _AssistantEventData


class Attachment(DshStruct):
    attachment_id: str = ""
    media_type: str = ""
    name: str = ""
    width: int | None = None
    height: int | None = None

    @property
    def digest(self) -> str:
        """The SHA-256 digest in `attachment_id`, or "" if it is invalid and unsafe in a path."""
        digest = self.attachment_id.removeprefix("sha256:")
        return digest if DIGEST_PATTERN.fullmatch(digest) else ""


class Block(DshStruct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    arguments: str = ""
    attachment: Attachment | None = None
    offloaded: bool = False

    @property
    def as_text(self) -> str:
        return f"{self.name} {self.arguments}" if self.type == "tool-call" else self.text


class Source(DshStruct):
    kind: str = ""
    call_id: str = ""
    model: str = ""
    sections: Any = None  # of a system message: see system_prompt.py
    # Written by Desk, because DSH accepts its own summary source only inside a compaction.
    stands_for: str = ""
    is_by_desk: bool = False  # in a fork: the user applied this summary in Desk


class Message(DshStruct):
    content: list[Block]
    source: Source
    id: str = ""
    is_error: bool = False

    @property
    def text(self) -> str:
        return "".join([block.text for block in self.content])


class Usage(DshModel):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens


class Route(DshModel, frozen=True):
    """The provider, model and reasoning effort of a request."""

    provider: str = ""
    model: str = ""
    reasoning_effort: str | None = None


class Tool(DshModel):
    name: str
    description: str = ""
    parameters: Any = None


class RequestHeader(DshModel):
    config: Route | None = None
    tools: list[Tool] | str = ""  # a placeholder string in DSH's test logs
    system: str = ""  # before format 3


class Failure(DshModel):
    message: str = ""
    code: str = ""
    status: int | None = None

    @property
    def cause(self) -> str:
        """The key in FAILURE_CAUSE_PATTERNS that matches this error, or "" if none does."""
        error_text = (
            f"{self.code} {self.status} {self.message if self.status in (400, 404) else ''}"
        )
        return next(
            (
                cause
                for cause, pattern in FAILURE_CAUSE_PATTERNS.items()
                if re.search(pattern, error_text)
            ),
            "",
        )


class TurnEnding(DshModel):
    kind: str = "completed"
    error: Failure | None = Field(None, validation_alias=AliasChoices("error", "failure"))


class MessageCopy(DshModel):
    """The id of a message that an edit wrote, and the item id for each of its blocks."""

    id: str
    items: list[str] = []


class SummaryRecord(DshModel):
    """The item id of a summary that an edit applies, and those of the items that it replaces."""

    id: str
    items: list[str] = Field(min_length=1)
    deleted_items: list[str] = []


class EditRecord(DshModel):
    """Desk's metadata for an edit. It applies only to the native events directly after it."""

    version: Literal[1]
    id: str
    author: str
    action: Literal["edit", "undo", "redo", "adopt"]
    of: str = ""  # id of the edit that is undone or redone
    changes: dict[str, TextState | Literal["deleted", "restored"]]
    copies: list[MessageCopy]
    summaries: list[SummaryRecord] = []
    uncompacted: list[str] = []  # item ids of the summaries whose compaction is undone
    is_removal: bool = False  # the edit removes a text everywhere
    withheld: list[str] = []  # checksums of earlier item versions that hold the removed text
    goals: list[Json] = []  # the redacted form of each goal revision that holds it


class ForkRecord(DshModel):
    """Desk's metadata for a fork, whose messages keep their original ids.

    `blocks` maps the id of each partly copied message to the original indexes of its blocks.
    """

    version: Literal[1]
    author: str
    blocks: dict[str, list[int]]


class EditorTarget(DshModel):
    seq: int
    op: Any = None
    text: str | None = None
    thinking: str | None = None

    @property
    def is_deletion(self) -> bool:
        """Whether the plugin deletes the target, as it does unless `op` is a well-formed edit."""
        return self.op != "edit" or (self.text is None and self.thinking is None)


class RowLimitError(ValueError):
    """A row exceeds MAX_ROW_BYTES or the JSON parser's nesting limit."""


_decode_event = msgspec.json.Decoder(Event).decode
_decode_assistant_event = msgspec.json.Decoder(_AssistantEvent).decode


def parse_event(row: bytes) -> Event:
    """Parse `row`. Raise ValueError if it is not a valid event."""
    if len(row) > limits.MAX_ROW_BYTES:
        raise RowLimitError
    try:
        if not row.isascii():
            row.decode()  # msgspec does not validate the UTF-8 of a field that it skips
        if row.startswith(ASSISTANT_ROW_PREFIX):
            return _decode_assistant_event(row)
        return _decode_event(row)
    except ValueError, RecursionError:
        # JavaScript can truncate a string inside a surrogate pair, which only `json` accepts.
        try:
            text = json.dumps(json.loads(row), ensure_ascii=False)
        except RecursionError as error:
            raise RowLimitError from error
        return Event.model_validate(json.loads(SURROGATE_PATTERN.sub("\ufffd", text)))


def normalize_message(event_type: str, data: Json) -> Json:
    """Return the message in the event payload `data` in format 4, with all fields preserved."""
    message: Json = data.get("message", data)
    source = message.get("source") or {
        "kind": "user" if event_type in (USER_MESSAGE, STEERING_MESSAGE) else ""
    }
    if source.get("kind") == "plugin":
        plugin = source.get("plugin", "unknown")
        source = {"kind": "compact-checkpoint" if plugin == "compact" else f"plugin:{plugin}"}
    if event_type == TOOL_RESULT and "toolCallId" not in message:
        wrapper = next(
            (block for block in message["content"] if block.get("type") == "tool-result"), message
        )
        call_id = wrapper.get("toolCallId") or wrapper.get("callId") or source.get("callId", "")
        return {
            "id": message.get("id", ""),
            "role": "tool",
            "source": {"kind": "tool", "callId": call_id},
            "toolCallId": call_id,
            "content": wrapper["content"],
            "isError": bool(wrapper.get("isError")),
        }
    return message if source is message.get("source") else {**message, "source": source}


def parse_message(event: Event) -> Message:
    return msgspec.convert(normalize_message(event.type, event.data), Message, strict=False)
