"""Split the result of DSH's `read` tool into numbered lines and the notes around them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

NUMBERED_LINE = re.compile(r"^(\d{1,9}): (.*)$", re.MULTILINE)
_HEADER = re.compile(r"<path>[^\n]*</path>\n<type>[^\n]*</type>\n<content>\n")
_CLOSING_TAG = "</content>"


class ReadPart(NamedTuple):
    text: str
    offset: int  # of `text` in the result
    line_number: int | None = None  # None for a note, such as "(End of file - total 9 lines)"


def split_read_result(result: str) -> list[ReadPart]:
    """Return all text of `result` in order, without DSH's tags and the line number prefixes."""
    parts: list[ReadPart] = []
    header = _HEADER.match(result)
    position = header.end() if header else 0
    for line in NUMBERED_LINE.finditer(result, position):
        parts += _iter_note(result[position : line.start()], position)
        parts.append(ReadPart(line[2], line.start(2), int(line[1])))
        position = line.end()
    footer, _, trailing_text = result[position:].partition(_CLOSING_TAG)
    parts += _iter_note(footer, position)
    parts += _iter_note(trailing_text, len(result) - len(trailing_text))
    return parts


def _iter_note(text: str, offset: int) -> Iterator[ReadPart]:
    if note := text.strip():
        yield ReadPart(note, offset + len(text) - len(text.lstrip()))
