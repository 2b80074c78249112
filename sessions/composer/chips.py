"""The composer's data model: a message is a text and a tuple of chips."""

from collections.abc import Container
from dataclasses import asdict
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt

from config import limits
from config.core.errors import DeskError, TooLargeError, gettext_noop
from quotes import anchors, citations, markers, pastes, tokens

MAX_SNAPSHOT_ID_CHARS = 64  # the longest id that the pattern of `CodeChip.id` accepts


class InvalidChipError(DeskError):
    def __init__(self) -> None:
        super().__init__(gettext_noop("A chip is damaged. Remove it and add it again."))


class PassageChip(BaseModel, frozen=True):
    type: Literal["passage"] = "passage"
    turn: NonNegativeInt
    step: NonNegativeInt
    start: NonNegativeInt
    end: NonNegativeInt
    anchor: str
    session: str
    text: str

    @classmethod
    def from_passage(cls, passage: citations.Passage) -> Self:
        return cls(**asdict(passage))

    @property
    def passage(self) -> citations.Passage:
        return citations.Passage(**self.model_dump(exclude={"type"}))

    @property
    def parsed_anchor(self) -> anchors.Anchor | None:
        return anchors.parse_anchor(self.anchor)


class CodeChip(BaseModel, frozen=True):
    type: Literal["code"] = "code"
    id: Annotated[str, Field(pattern="^q[a-z0-9]{7,63}$")]
    header: str
    marker: str = ""  # the placeholder for this chip in `DraftMessage.text`

    @property
    def label(self) -> str:
        return pastes.format_label(self.header) or self.id

    @property
    def token(self) -> str:
        return tokens.format_token(self.id, self.header)


class FileChip(BaseModel, frozen=True):
    type: Literal["file"] = "file"
    id: Annotated[int, Field(ge=0, lt=2**62)]
    name: str


Chip = Annotated[PassageChip | CodeChip | FileChip, Field(discriminator="type")]


class DraftMessage(BaseModel, frozen=True):
    text: str = ""
    chips: tuple[Chip, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.text.strip() or self.chips)

    @property
    def passages(self) -> list[citations.Passage]:
        return [chip.passage for chip in self.chips if isinstance(chip, PassageChip)]

    @property
    def code_chips(self) -> list[CodeChip]:
        return [chip for chip in self.chips if isinstance(chip, CodeChip)]

    @property
    def upload_ids(self) -> list[int]:
        return [chip.id for chip in self.chips if isinstance(chip, FileChip)]

    @property
    def body(self) -> str:
        """`text` with each marker replaced by its token. A chip with no marker is appended."""
        text = self.text
        for chip in self.code_chips:
            if chip.marker and chip.marker in text:
                text = text.replace(f"{chip.marker} ", chip.marker)
                text = text.replace(chip.marker, f"{chip.token} ")
            else:
                text = f"{text} {chip.token} ".lstrip(" ")
        return text.rstrip() if text != self.text else text

    @property
    def snapshot_ids(self) -> set[str]:
        return {token.id for token in tokens.find_tokens(self.body)}

    def check_limits(self) -> None:
        if not self:
            raise DeskError(gettext_noop("Write a message first."))
        if len(self.text) > limits.MAX_MESSAGE_CHARS:
            raise TooLargeError(
                gettext_noop("The text is over the limit of %(limit)s characters."),
                limit=limits.MAX_MESSAGE_CHARS,
            )
        if len(self.upload_ids) > limits.MAX_ATTACHMENTS_PER_MESSAGE:
            raise TooLargeError(
                gettext_noop("A message can hold at most %(limit)s attachments."),
                limit=limits.MAX_ATTACHMENTS_PER_MESSAGE,
            )


def create_code_chip(snapshot_id: str, header: str, used_markers: Container[str]) -> CodeChip:
    """Return a chip whose marker is not in `used_markers`."""
    marker = markers.create_marker(pastes.format_label(header) or snapshot_id, used_markers)
    return CodeChip(id=snapshot_id, header=header, marker=marker)
