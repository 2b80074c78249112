"""Parse references to lines of a file, such as `src/cart.py:7-9` or `cart.py#L7`."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

MAX_PATH_CHARS = 260
_MAX_CANDIDATES = 12

# The columns in `:7:3` and `#L7C3-L9C1` are ignored.
_LINES_PATTERN = (
    r"(?:[:：]L?|#L)(?P<first>[1-9][0-9]{0,8})(?:[:C][0-9]{1,9})?"
    r"(?:[-–~]L?(?P<last>[1-9][0-9]{0,8})(?:[:C][0-9]{1,9})?)?(?![0-9A-Za-z])"
)
_LINES = re.compile(_LINES_PATTERN)
_DESTINATION = re.compile(
    rf"(?:file://)?(?:/(?=[A-Za-z]:))?(?P<path>(?:[A-Za-z]:[/\\])?[^:#?]+?)(?:{_LINES_PATTERN})?"
)
_REVERSED_PATH = re.compile(r"[\w./\\@+$~()\[\]-]*+")
_ABSOLUTE_PATH_START = re.compile(r"(?<![A-Za-z])[A-Za-z]:[/\\]|(?<![^\s(])/(?=\w)")
# In `见(src/a.py:7`, the path may start after any bracket or non-ASCII character.
_PATH_BOUNDARY = re.compile(r"[(\[@]|[^\x00-\x7f]")
_SEPARATOR = re.compile(r"[/\\]")


class LineRange(NamedTuple):
    first: int
    last: int

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}-{self.last}"


class FileReference(NamedTuple):
    path: str
    lines: LineRange | None


class ReferenceMatch(NamedTuple):
    """A line suffix in prose that ends at offset `end`, and the paths that it may belong to."""

    path_starts: list[int]  # longest path first
    path_end: int
    end: int
    lines: LineRange


def parse_line_range(text: str) -> LineRange | None:
    """Parse "7" or "7-9". Return None for any other `text`."""
    match = _LINES.fullmatch(f":{text}")
    return _build_line_range(match) if match else None


def parse_destination(destination: str) -> FileReference | None:
    """Parse the `destination` of a Markdown link. Return None unless it can be a file's path."""
    match = _DESTINATION.fullmatch(unquote(destination))
    if not match:
        return None
    return FileReference(match["path"], _build_line_range(match) if match["first"] else None)


def find_references(text: str, *, is_code: bool = False) -> Iterator[ReferenceMatch]:
    """Yield the possible references in `text`. If `is_code`, all of `text` may be one path."""
    position = 0
    for match in _LINES.finditer(text):
        offset = max(position, match.start() - MAX_PATH_CHARS)
        starts = _find_path_starts(text[offset : match.start()], is_code and offset == 0)
        if starts:
            path_starts = [offset + start for start in starts]
            yield ReferenceMatch(path_starts, match.start(), match.end(), _build_line_range(match))
        position = match.end()


def _build_line_range(match: re.Match[str]) -> LineRange:
    first = int(match["first"])
    return LineRange(first, max(first, int(match["last"] or first)))


def _find_path_starts(prefix: str, can_be_whole_path: bool) -> list[int]:
    """Return the offsets in `prefix` at which a path that ends with `prefix` may start."""
    word_match = _REVERSED_PATH.match(prefix[::-1])
    word = word_match[0][::-1] if word_match else ""
    if not any(map(str.isalpha, word)):  # a time, a ratio or an IP address
        return []
    word_start = len(prefix) - len(word)
    first_segment = _SEPARATOR.split(word, maxsplit=1)[0]
    boundaries = [match.end() for match in _PATH_BOUNDARY.finditer(first_segment)]
    starts = {word_start, *(word_start + offset for offset in boundaries[-_MAX_CANDIDATES:])}
    # An absolute path may contain spaces.
    absolute_starts = [match.start() for match in _ABSOLUTE_PATH_START.finditer(prefix)]
    starts.update(absolute_starts[-1:], [0] if can_be_whole_path else [])
    return sorted(start for start in starts if start < len(prefix))
