"""Reverses edits in the lines of a file. Every other line keeps its exact bytes."""

from codecs import BOM_UTF8
from io import BytesIO
from typing import NamedTuple

from rapidfuzz.distance import Indel

MAX_MERGED_LINES = 30_000  # a comparison needs one bit for each pair of lines


class _Replacement(NamedTuple):
    start: int
    end: int
    lines: tuple[bytes, ...]


def reverse_hunk(content: bytes, old_text: str, new_text: str) -> bytes | None:
    """Replace the lines `new_text` with `old_text`. Return None unless they occur exactly once.

    DSH logs both with LF, and without a BOM or a final newline.
    """
    bom = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
    lines = _split_lines(content.removeprefix(bom))
    old_lines, new_lines = _split_hunk(old_text), _split_hunk(new_text)
    start = _find_unique_index([_strip_ending(line) for line in lines], new_lines)
    if start is None:
        return None
    end = start + len(new_lines)
    sample_lines = [line for line in (*lines[start:end], *lines[:1]) if line.endswith(b"\n")]
    ending = b"\r\n" if sample_lines and sample_lines[0].endswith(b"\r\n") else b"\n"
    has_final_newline = not lines or lines[-1].endswith(b"\n")
    if not has_final_newline:
        lines[-1] += ending
    for replacement in reversed(_list_replacements(new_lines, old_lines)):
        lines[start + replacement.start : start + replacement.end] = [
            line + ending for line in replacement.lines
        ]
    if lines and not has_final_newline:
        lines[-1] = _strip_ending(lines[-1])
    return bom + b"".join(lines)


def reverse_fragment(content: bytes, old_text: str, new_text: str) -> bytes | None:
    """Like `reverse_hunk`, for texts that may start or end inside a line."""
    old_fragment, new_fragment = (text.encode(errors="replace") for text in (old_text, new_text))
    if _find_unique_offset(_normalize_content(content), new_fragment) is None:
        return None
    body = content.removeprefix(BOM_UTF8)
    for ending in (b"\r\n", b"\n") if b"\r\n" in body else (b"\n",):
        if (pattern := new_fragment.replace(b"\n", ending)) in body:
            return content.replace(pattern, old_fragment.replace(b"\n", ending), 1)
    return None


def is_logged_text(content: bytes, text: str) -> bool:
    """Return whether `content` equals `text`, except for line endings and a BOM."""
    return _normalize_content(content) == _normalize_content(text.encode(errors="replace"))


def merge_contents(base: bytes, first: bytes, second: bytes) -> bytes | None:
    """Return the three-way merge, or None if a side is binary or the sides' changes touch."""
    if any(b"\0" in side or side.count(b"\n") > MAX_MERGED_LINES for side in (base, first, second)):
        return None
    lines = _split_lines(base)
    replacements = {
        *_list_replacements(lines, _split_lines(first)),
        *_list_replacements(lines, _split_lines(second)),
    }
    next_start = len(lines) + 1
    for start, end, new_lines in sorted(replacements, reverse=True):
        if end >= next_start:
            return None
        lines[start:end], next_start = new_lines, start
    return b"".join(lines)


def _list_replacements(old_lines: list[bytes], new_lines: list[bytes]) -> list[_Replacement]:
    replacements, old_index, new_index = [], 0, 0
    for old_start, new_start, size in Indel.opcodes(old_lines, new_lines).as_matching_blocks():
        if (old_index, new_index) != (old_start, new_start):
            lines = tuple(new_lines[new_index:new_start])
            replacements.append(_Replacement(old_index, old_start, lines))
        old_index, new_index = old_start + size, new_start + size
    return replacements


def _find_unique_index(lines: list[bytes], expected_lines: list[bytes]) -> int | None:
    if not lines or not expected_lines:  # a hunk without context describes the whole file
        return 0 if lines == expected_lines else None
    text, pattern = (b"\n%b\n" % b"\n".join(side) for side in (lines, expected_lines))
    offset = _find_unique_offset(text, pattern)
    return None if offset is None else text.count(b"\n", 0, offset)


def _find_unique_offset(text: bytes, pattern: bytes) -> int | None:
    offset = text.find(pattern)
    return None if offset < 0 or text.find(pattern, offset + 1) >= 0 else offset


def _normalize_content(content: bytes) -> bytes:
    return content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")


def _split_lines(content: bytes) -> list[bytes]:
    return BytesIO(content).readlines()  # `splitlines` also splits at a lone CR


def _split_hunk(text: str) -> list[bytes]:
    content = text.encode(errors="replace").removeprefix(BOM_UTF8)
    return content.split(b"\n") if content else []


def _strip_ending(line: bytes) -> bytes:
    return line[:-2] if line.endswith(b"\r\n") else line.removesuffix(b"\n")
