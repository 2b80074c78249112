"""Records how a snapshot was taken from its file, which its code alone does not show.

Without this record, a paste that ended at `1.2` of `1.25` equals a line that has since changed.
Text that the user did not paste is stored only as a 16-bit checksum.
"""

import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Self

from pydantic import BaseModel

CONTEXT_LINE_COUNT = 3
FILE_START, FILE_END = "\0start", "\0end"  # sentinel lines; a text file has no NUL
_MAX_MATCH_COUNT = 100  # in each direction from the expected line


def compute_checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace")) & 0xFFFF


def split_lines(text: str) -> list[str]:
    """Return the lines of `text` without trailing whitespace, which comparisons ignore."""
    return [line.rstrip() for line in text.removesuffix("\n").split("\n")] if text else []


def replace_nbsp(text: str) -> str:
    return text.replace("\N{NO-BREAK SPACE}", " ")


def get_indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def find_code_range(lines: Sequence[str]) -> range:
    """Return the indexes of `lines`, without those of the leading and trailing blank lines."""
    indexes = [index for index, line in enumerate(lines) if line]
    return range(indexes[0], indexes[-1] + 1) if indexes else range(0)


class OmittedText(BaseModel, frozen=True):
    """The part of a line that is outside the snapshot."""

    length: int
    checksum: int

    @classmethod
    def from_text(cls, text: str) -> Self | None:
        return cls(length=len(text), checksum=compute_checksum(text)) if text.strip() else None

    def is_match(self, text: str) -> bool:
        return len(text) == self.length and compute_checksum(text) == self.checksum


class Excerpt(BaseModel, frozen=True):
    """The location of code in its file, and what the code lacks of those lines."""

    start_index: int
    indent: str = ""  # removed from each line after the first
    first_indent: str = ""  # of the first line in the file; empty if `omitted_prefix` is set
    omitted_prefix: OmittedText | None = None
    omitted_suffix: OmittedText | None = None
    is_unique: bool = True
    has_nbsp_for_spaces: bool = False  # as in code that was copied from a web page
    # Of the adjacent non-blank lines, nearest first.
    checksums_before: tuple[int, ...] = ()
    checksums_after: tuple[int, ...] = ()

    def restore_indentation(self, code_lines: Sequence[str]) -> list[str]:
        first_line, *other_lines = code_lines
        return [
            self.first_indent + first_line.lstrip(),
            *(line and self.indent + line for line in other_lines),
        ]


class Origin(BaseModel, frozen=True):
    workspace: str
    path: str = ""  # relative to `workspace`; empty if the header named no readable file in it
    is_whole_file: bool = False
    excerpt: Excerpt | None = None  # None if the code was not in the file


def find_excerpt(
    code_lines: Sequence[str], file_lines: Sequence[str], expected_index: int, *, is_partial: bool
) -> Excerpt | None:
    """Return the occurrence of `code_lines` that is nearest to `expected_index`, or None.

    The code may be dedented. If `is_partial`, it may also start and end in mid-line.
    """
    locations = list(iter_matches(code_lines, file_lines, expected_index))
    for index, column in sorted(locations, key=lambda location: abs(location[0] - expected_index)):
        end_index = index + len(code_lines)
        lines = list(file_lines[index:end_index])
        end_column = len(code_lines[-1].strip()) + (
            column if len(lines) == 1 else len(get_indent(lines[-1]))
        )
        prefix = OmittedText.from_text(lines[0][:column])
        suffix = OmittedText.from_text(lines[-1][end_column:])
        lines[-1] = lines[-1][:end_column]
        lines[0] = lines[0][column if prefix else 0 :]
        excerpt = Excerpt(
            start_index=index,
            indent=get_indent(lines[-1]).removesuffix(get_indent(code_lines[-1])),
            first_indent=get_indent(lines[0]),
            omitted_prefix=prefix,
            omitted_suffix=suffix,
            is_unique=len(locations) == 1,
            checksums_before=_compute_context([*reversed(file_lines[:index]), FILE_START]),
            checksums_after=_compute_context([*file_lines[end_index:], FILE_END]),
        )
        is_permitted = is_partial or not (prefix or suffix)
        if is_permitted and excerpt.restore_indentation(code_lines) == lines:
            return excerpt
    return None


def iter_matches(
    code_lines: Sequence[str], file_lines: Sequence[str], expected_index: int
) -> Iterator[tuple[int, int]]:
    """Yield the line index and column of matches of `code_lines`, ignoring indentation."""
    stripped_lines = [line.lstrip() for line in file_lines]
    text, pattern = "\n".join(stripped_lines), "\n".join(line.lstrip() for line in code_lines)
    expected_index = min(max(expected_index, 0), len(file_lines))
    expected_offset = sum(map(len, stripped_lines[:expected_index])) + expected_index
    for is_forward in (True, False):
        index, previous_offset = expected_index, expected_offset
        offset = expected_offset - is_forward
        for _ in range(_MAX_MATCH_COUNT):
            if is_forward:
                offset = text.find(pattern, offset + 1)
            else:
                offset = text.rfind(pattern, 0, offset + len(pattern) - 1)
            if offset < 0:
                break
            index += text.count("\n", previous_offset, offset)
            # Past the last line, `expected_offset` counts a line break that `text` lacks.
            index -= text.count("\n", offset, previous_offset) + (previous_offset > len(text))
            previous_offset = offset
            column = offset - text.rfind("\n", 0, offset) - 1
            yield index, len(get_indent(file_lines[index])) + column


def _compute_context(lines: Sequence[str]) -> tuple[int, ...]:
    return tuple(map(compute_checksum, islice(filter(None, lines), CONTEXT_LINE_COUNT)))
