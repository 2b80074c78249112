"""Detects pasted code under a `path:line` header. Times, hosts and stack traces do not match."""

import re
from collections.abc import Callable
from dataclasses import dataclass

MAX_HEADER_CHARS = 300

_LOCATION = re.compile(
    r"(?P<path>.+?)"
    r"(?::(?P<start>[0-9]{1,9})(?:[-–](?P<end>[0-9]{1,9})|:[0-9]+)?"
    r"|#L(?P<link_start>[0-9]{1,9})(?:-L?(?P<link_end>[0-9]{1,9}))?)"
)
_FENCE = re.compile(r"\s*+(`{3,}|~{3,})(.*)")
_LANGUAGE_WORD = re.compile(r"\A[\w+#-]++(?:\s+|\Z)")
_URL = re.compile(r"https?://\S+", re.IGNORECASE)
_DRIVE = re.compile(r"\A[A-Za-z]:(?=[/\\])")
_SEPARATOR = re.compile(r"[/\\]")
_WHITESPACE = re.compile(r"\s")
_EXTENSION = re.compile(r"\.([A-Za-z][\w+-]*)\Z", re.ASCII)
_STACK_FRAME = re.compile(r"\s*+at\s.*:[0-9]++\)?\s*+")
_TOP_LEVEL_DOMAINS = frozenset(
    {"com", "org", "net", "io", "dev", "app", "ai", "co", "cn", "edu", "gov", "local", "internal"}
)
_FILES_WITHOUT_EXTENSION = frozenset(
    {"Makefile", "Dockerfile", "Gemfile", "Rakefile", "Jenkinsfile", "Procfile", "Justfile"}
)


@dataclass(frozen=True, slots=True)
class PasteThresholds:
    min_inserted_chars: int = 30
    min_single_line_chars: int = 40


DEFAULT_THRESHOLDS = PasteThresholds()


@dataclass(frozen=True, slots=True)
class Paste:
    path: str
    start: int
    end: int
    code: str

    @property
    def header(self) -> str:
        lines = self.start if self.start == self.end else f"{self.start}-{self.end}"
        return f"{self.path}:{lines}"


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def normalize_paste(text: str) -> str:
    """Remove the BOM, CRs, and leading and trailing blank lines from `text`. Keep indentation."""
    lines = normalize_newlines(text.removeprefix("\ufeff")).split("\n")
    return "\n".join(_strip_blank_lines(lines))


def parse_paste(
    text: str,
    thresholds: PasteThresholds = DEFAULT_THRESHOLDS,
    file_exists: Callable[[str], bool] | None = None,
) -> Paste | None:
    """Return the paste if `text` should become a code chip, else None.

    A path that does not look like a file name is accepted if `file_exists` returns True for it.
    """
    text = normalize_paste(text)
    if "\n" not in text or "⟦" in text or len(text) < thresholds.min_inserted_chars:
        return None
    lines = _unwrap_fenced_paste(text.split("\n"))
    location = _parse_location(lines[0], file_exists) if lines else None
    if location is None:
        return None
    path, start, end = location
    code_lines = lines[1:]
    if len(code_lines) != end - start + 1:
        code_lines = _strip_fence(_strip_blank_lines(code_lines))
    code = "\n".join(code_lines)
    if not has_enough_code(code, thresholds) or _is_stack_trace(code_lines):
        return None
    return Paste(path, start, end, code)


def split_trailing_text(text: str) -> tuple[str, str]:
    """Split a paste after the lines that its header names, if a blank line and text follow them."""
    lines = normalize_paste(text).split("\n")
    location = _parse_location(lines[0], file_exists=lambda _path: True)
    if location is None:
        return text, ""
    line_count = location[2] - location[1] + 1
    first_code_index = next((i for i, line in enumerate(lines) if i and line.strip()), 1)
    is_fenced = any(map(_FENCE.match, lines[first_code_index : first_code_index + 1]))
    for start in () if is_fenced else (1, first_code_index):
        end = start + line_count
        code_text = "\n".join(lines[:end])
        is_boundary = end < len(lines) and not lines[end].strip()
        if is_boundary and parse_paste(code_text, file_exists=lambda _path: True):
            return code_text, "\n" + "\n".join(lines[end:])
    return text, ""


def is_file_name(name: str) -> bool:
    """Return whether `name`, which has no directory, is recognizable as that of a file."""
    return _is_file_path(name.replace(" ", "_"))


def has_enough_code(code: str, thresholds: PasteThresholds) -> bool:
    lines = [line for line in code.split("\n") if line.strip()]
    return len(lines) > 1 or any(len(line) >= thresholds.min_single_line_chars for line in lines)


def format_label(header: str) -> str:
    """Return the text of a chip: `header` without its directories."""
    return _SEPARATOR.split(header)[-1]


def split_header(header: str) -> tuple[str, int, int]:
    """Return the path, first line and last line in `header`. Both lines default to 1."""
    match = _LOCATION.fullmatch(header)
    if match is None:
        return header, 1, 1
    start = int(match["start"] or match["link_start"])
    return match["path"], start, int(match["end"] or match["link_end"] or start)


def _strip_blank_lines(lines: list[str]) -> list[str]:
    non_blank_indexes = [index for index, line in enumerate(lines) if line.strip()]
    return lines[non_blank_indexes[0] : non_blank_indexes[-1] + 1] if non_blank_indexes else []


def _unwrap_fenced_paste(lines: list[str]) -> list[str]:
    """Remove a fence that encloses all of `lines`. Its opening line may contain the header."""
    fence = _FENCE.match(lines[0])
    if fence is None:
        return lines
    header = _LANGUAGE_WORD.sub("", fence[2].strip())
    return [header, *_strip_fence(lines)] if header else _strip_fence(lines)


def _strip_fence(lines: list[str]) -> list[str]:
    """Return `lines` without a leading fence and its closing line.

    Return an empty list if text follows the fence, because the paste is then a whole message.
    """
    fence = _FENCE.match(lines[0]) if lines else None
    if fence is None:
        return lines
    for index, line in enumerate(lines[1:], start=1):
        stripped_line = line.strip()
        if stripped_line.startswith(fence[1]) and not stripped_line.strip(fence[1][0]):
            return lines[1:index] if index == len(lines) - 1 else []
    return lines[1:]


def _parse_location(
    line: str, file_exists: Callable[[str], bool] | None = None
) -> tuple[str, int, int] | None:
    header = line.strip().removesuffix(":").strip("`").removeprefix("@").removesuffix(":")
    match = _LOCATION.fullmatch(header) if len(header) <= MAX_HEADER_CHARS else None
    if match is None:
        return None
    path, start, end = split_header(header)
    if not 1 <= start <= end:
        return None
    is_path_like = bool(match["link_start"]) if _URL.fullmatch(path) else _is_file_path(path)
    return (path, start, end) if is_path_like or (file_exists and file_exists(path)) else None


def _is_file_path(path: str) -> bool:
    segments = _SEPARATOR.split(path)
    name, has_directory = segments[-1], len(segments) > 1
    if ":" in _DRIVE.sub("", path) or _WHITESPACE.search(segments[0]):
        return False
    if extension := _EXTENSION.search(name):
        return has_directory or extension[1].lower() not in _TOP_LEVEL_DOMAINS
    if name in _FILES_WITHOUT_EXTENSION:
        return True
    return has_directory and not _WHITESPACE.search(path) and any(map(str.isalpha, name))


def _is_stack_trace(lines: list[str]) -> bool:
    if any(map(_STACK_FRAME.fullmatch, lines)):
        return True
    return all(_parse_location(line) for line in lines if line.strip())
