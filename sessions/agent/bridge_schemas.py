"""The results of the methods in bridge.mjs. Each model has only the fields that Desk reads."""

from enum import StrEnum, auto
from typing import Literal

from sessions.log.events import DshModel, Json


class ErrorCode(StrEnum):
    """Assigned by bridge_errors.mjs."""

    INVALID_LOG = auto()
    MIXED_ENCODINGS = auto()
    NOT_WRITABLE = auto()
    SESSION_LOCKED = auto()
    STALE_PLAN = auto()
    UNKNOWN = auto()


class ErrorResult(DshModel):
    code: ErrorCode
    detail: str  # a log's path for MIXED_ENCODINGS, otherwise the reason


class NameList(DshModel):
    names: list[str]


class ReasoningEffort(DshModel):
    id: str


class ReasoningOptions(DshModel):
    efforts: list[ReasoningEffort] = []


class ModelInfo(DshModel):
    provider: str
    id: str
    reasoning: ReasoningOptions | None = None
    input_modalities: list[str] | None = None  # None if the provider does not declare them

    @property
    def qualified_name(self) -> str:
        return f"{self.provider}/{self.id}"

    @property
    def effort_ids(self) -> list[str]:
        return [effort.id for effort in self.reasoning.efforts] if self.reasoning else []

    @property
    def accepts_images(self) -> bool:
        return self.input_modalities is None or "image" in self.input_modalities


class ModelList(DshModel):
    models: list[ModelInfo]


class PingResult(DshModel):
    failure: str | None = None  # the provider's error message


class CheckpointResult(DshModel):
    has_shell_process: bool
    has_armed_goal: bool
    is_idle: bool


class CommandResult(DshModel):
    kind: str  # "success" or "error"
    text: str | None = None


class OpenResult(DshModel):
    """The session is open unless `route_error`, which is one of DSH's error codes, is set."""

    route_error: Literal["UNKNOWN_MODEL", "UNSUPPORTED_REASONING_EFFORT"] | None = None


class ImageRejection(DshModel):
    code: str  # of DSH's AttachmentError
    max_image_dimension: int
    max_image_pixels: int


class AttachmentBlock(DshModel):
    """The content block that references a stored image or file in a message."""

    type: Literal["image", "file"]
    attachment: Json
