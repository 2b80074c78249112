"""Schemas of Cited's replies. The field names are Cited's JSON keys."""

from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field, StrictInt, StrictStr

from config.core.errors import DeskError
from config.core.text import sanitize_text

LOCATION_SEPARATOR = " · "
MAX_NUMBER = 999_999_999


class CitedError(DeskError):
    """A failed call to Cited. Its message gives a remedy and never contains credentials."""


def get_utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


SanitizedText = Annotated[
    StrictStr,
    BeforeValidator(lambda value: sanitize_text(value) if isinstance(value, str) else value),
]


class SplitExcerpt(NamedTuple):
    overlap: str
    remainder: str


class HighlightedText(NamedTuple):
    before: str
    highlight: str
    after: str


class HighlightedExcerpt(NamedTuple):
    overlap: HighlightedText | None
    remainder: HighlightedText


class Passage(BaseModel, frozen=True):
    n: Annotated[StrictInt, Field(ge=1, le=MAX_NUMBER)]
    document: SanitizedText
    heading: SanitizedText | None = None
    position: Annotated[StrictInt, Field(ge=0, le=MAX_NUMBER)] | None = None
    excerpt: SanitizedText
    lead: StrictInt = 0  # UTF-16 units at the start that repeat the previous passage

    @property
    def location(self) -> str:
        return self.document + LOCATION_SEPARATOR + self.heading if self.heading else self.document

    def split_overlap(self) -> SplitExcerpt:
        """Split `excerpt` into the prefix that repeats the previous passage, and the remainder."""
        encoded = self.excerpt.encode("utf-16-le")
        if 0 < 2 * self.lead <= len(encoded):
            # If `lead` ends inside a surrogate pair, that character goes to the remainder.
            overlap = encoded[: 2 * self.lead].decode("utf-16-le", "ignore")
            return SplitExcerpt(overlap, self.excerpt[len(overlap) :])
        for separator in (" ", "\n", "\r\n"):
            if self.heading and self.excerpt.startswith(self.heading + separator):
                return SplitExcerpt("", self.excerpt.removeprefix(self.heading + separator))
        return SplitExcerpt("", self.excerpt)

    def split_highlight(self, highlight: tuple[int, int] | None = None) -> HighlightedExcerpt:
        """Split both parts of `split_overlap` at `highlight`, a range in their concatenation."""
        overlap, remainder = self.split_overlap()

        def split_text(text: str, text_offset: int) -> HighlightedText:
            start, end = (max(offset - text_offset, 0) for offset in highlight or (0, 0))
            return HighlightedText(text[:start], text[start:end], text[end:])

        return HighlightedExcerpt(
            split_text(overlap, 0) if overlap else None, split_text(remainder, len(overlap))
        )


class SearchReply(BaseModel, frozen=True):
    passages: tuple[Passage, ...]


class AskReply(BaseModel, frozen=True):
    status: Literal["answered", "refused"]
    answer: SanitizedText
    citations: tuple[Passage, ...]
