"""Request and response bodies of the push and pull protocol. The receiver validates each one.

A push has three steps: an OfferRequest, answered by a RemoteState; an upload of each file in
parts, addressed by digest; and a CommitRequest.
"""

import hashlib
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Base64Bytes, BaseModel, Field, NonNegativeInt

from config.core.text import sanitize_text
from config.limits import MB
from sessions.editing import fork_state
from sessions.log import events as ev
from sessions.log import layout
from sessions.log.pin_records import PIN_RECORD

MAX_NAME_BYTES = 255  # the file name limit of common file systems
FILE_NAME_PATTERN = re.compile(r"(?!\.\.?$)[^/\\:\x00-\x1f]+")
# The event types of a rebuilt fork. A server may not set a working directory, and may set only the
# read-only permission mode.
FORK_EVENT_TYPES = frozenset(
    {
        ev.FORK_RECORD,
        PIN_RECORD,
        ev.SYSTEM_MESSAGE,
        ev.USER_MESSAGE,
        ev.ASSISTANT_MESSAGE,
        ev.TOOL_RESULT,
        "tool/call",
    }
    | {"turn/start", "turn/end", "step/start", "step/end"}
    | {"session/title", "model/selection", "session/end-seed"}
    | {fork_state.GOAL_CHANGE, fork_state.PLAN_MODE, fork_state.TODO_WRITE}
)
# The keys that differ from their field names. They are fixed, because releases interoperate.
JSON_KEYS = frozendict(
    missing_attachments="lacking",
    base_digest="after",
    frames_digest="frames",
    inline_attachments="enclosed",
)
READ_ONLY_SETTINGS = frozendict(fork_state.build_permission_settings("read-only"))


def _validate_session_id(session_id: str) -> str:
    if (
        not 0 < len(layout.encode_id(session_id)) <= MAX_NAME_BYTES
        or sanitize_text(session_id) != session_id
    ):
        raise ValueError(f"session id {session_id[:100]!r} cannot be encoded as a directory name")
    return session_id


def is_file_name(name: str) -> bool:
    return (
        bool(FILE_NAME_PATTERN.fullmatch(name))
        and len(name.encode(errors="replace")) <= MAX_NAME_BYTES
    )


def _validate_file_name(name: str) -> str:
    if not is_file_name(name):
        raise ValueError(f"{name[:100]!r} is not a valid file name")
    return name


def _validate_fork_event(event: ev.Json) -> ev.Json:
    parsed_event = ev.Event.model_validate(event)
    if (
        parsed_event.type not in FORK_EVENT_TYPES
        and (parsed_event.type, parsed_event.data) not in READ_ONLY_SETTINGS.items()
    ):
        raise ValueError(f"event type {parsed_event.type!r} is not allowed in a pulled fork")
    return event


SessionId = Annotated[str, AfterValidator(_validate_session_id)]
Digest = Annotated[str, Field(pattern=f"^{layout.DIGEST_PATTERN.pattern}$")]
LogName = Annotated[str, Field(pattern=f"^{layout.LOG_NAME_PATTERN.pattern}$", max_length=40)]


class ProtocolModel(
    BaseModel,
    frozen=True,
    alias_generator=lambda field_name: JSON_KEYS.get(field_name, field_name),
    validate_by_name=True,
    serialize_by_alias=True,
):
    """A body whose fields are serialized under their JSON_KEYS."""


class Attachment(ProtocolModel, frozen=True):
    digest: Digest
    name: Annotated[str, AfterValidator(_validate_file_name)] | None = None  # None for an image

    @classmethod
    def from_path(cls, path: Path) -> Attachment:
        if path.parent.parent.name == "objects":
            return cls(digest=path.name)
        return cls(digest=path.parent.name, name=path.name)

    def get_path(self, home_directory: Path) -> Path:
        if self.name is None:
            return layout.get_image_path(home_directory, self.digest)
        return (
            home_directory
            / "attachments"
            / "v1"
            / "files"
            / self.digest[:2]
            / self.digest
            / self.name
        )


class OfferRequest(ProtocolModel, frozen=True):
    id: SessionId
    attachments: list[Attachment] = []
    is_replacement: bool = False  # requests `RemoteState.last_message_key`


class RemoteState(ProtocolModel, frozen=True):
    """The state of the server's copy of a session. `name` is empty if it has no copy."""

    name: str = ""
    size: NonNegativeInt = 0
    digest: str = ""
    missing_attachments: list[Attachment] = []
    url: str = ""
    title: str | None = None  # as last pushed; None from a release 0.1 server
    last_message_key: str = ""


class UploadResponse(ProtocolModel, frozen=True):
    size: NonNegativeInt


class CommitRequest(OfferRequest, frozen=True):
    name: LogName
    base_digest: Digest | Literal[""] = ""  # of the log to append to; empty to replace the log
    frames_digest: Digest | Literal[""] = ""  # empty if only attachments are new
    title: str = ""


class CommitResponse(ProtocolModel, frozen=True):
    url: str


class InlineAttachment(ProtocolModel, frozen=True):
    attachment: Attachment
    content: Base64Bytes


class PullResponse(ProtocolModel, frozen=True):
    parent: str
    preset: str | None = None
    events: Annotated[
        list[Annotated[dict[str, Any], AfterValidator(_validate_fork_event)]], Field(min_length=1)
    ]
    inline_attachments: list[InlineAttachment] = []


def compute_digest(path: Path, start: int = 0, end: int | None = None) -> str:
    """Return the SHA-256 of bytes `start` to `end` of `path`, in hexadecimal."""
    digest = hashlib.sha256()
    remaining_bytes = (path.stat().st_size if end is None else end) - start
    with path.open("rb") as stream:
        stream.seek(start)
        while remaining_bytes > 0 and (block := stream.read(min(remaining_bytes, MB))):
            digest.update(block)
            remaining_bytes -= len(block)
    return digest.hexdigest()
