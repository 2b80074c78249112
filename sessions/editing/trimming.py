"""Trims a text to its head and tail, with a marker that tells the model which range is omitted."""

import re

from sessions.log.outline import Item, Outline

MIN_TRIMMED_CHARS = 600
HEAD_CHARS, TAIL_CHARS = 300, 150
MAX_RESULT_CHARS = 5000  # bounds the output of `trim_text`, with a path of 4,096 characters

TRIM_MARKER = re.compile(
    r"^\[(?:Lines?|Characters) \d[^\n]{0,100} removed to save context\.[^\n]{0,200}\]$",
    re.MULTILINE,
)
READ_HEADER = re.compile(r"<path>[^\n]*</path>\n<type>file</type>\n<content>\n")
READ_FOOTER = re.compile(
    r"\n\n\((?:End of file - total (?P<end_total>\d+) lines"
    r"|(?:Output capped\. )?Showing lines \d+-\d+(?: of (?P<total>\d+))?\."
    r"(?P<continuation> Use offset=\d+ to continue\.))\)\n</content>\s*\Z"
)
LINE_NUMBER = re.compile(r"^(\d{1,9}): ", re.MULTILINE)
# A long line is split only at these characters, which keys and passwords rarely contain.
SEPARATOR = re.compile(r"[\s\"\u3000-\u30ff\u3400-\u9fff\uff01-\uff0f\uff1a-\uff1f]")
PEM_BEGIN, PEM_END = "-----BEGIN ", "-----END "


def trim_text(item: Item, text: str) -> str:
    """Return `text`, which belongs to `item`, trimmed; or unchanged if that would save nothing."""
    is_trimmed = len(text) <= MAX_RESULT_CHARS and TRIM_MARKER.search(text)
    if item.kind == "tool_call" or len(text) <= MIN_TRIMMED_CHARS or is_trimmed:
        return text
    trimmed_text = _trim_file_listing(item, text) or _trim_plain_text(item, text)
    return trimmed_text if len(trimmed_text) < len(text) else text


def find_untrimmed_item(outline: Outline, item: Item) -> Item:
    """Return `item` as it was before its latest trim. A fork has no such version: return `item`."""
    if not item.is_trimmed:
        return item
    versions = (edit.before[item.id] for edit in reversed(outline.edits) if item.id in edit.before)
    return next((version for version in versions if not version.is_trimmed), item)


def _trim_file_listing(item: Item, text: str) -> str | None:
    """Trim a `read` result by the file's own line numbers. Return None for any other text."""
    header = READ_HEADER.match(text) if item.kind == "tool_result" else None
    footer = READ_FOOTER.search(text, header.end()) if header else None
    if not header or not footer:
        return None
    body = text[header.end() : footer.start()]
    start, end = _find_trim_range(body, whole_lines=True)
    line_numbers = LINE_NUMBER.findall(body[start:end])
    if not line_numbers:
        return None
    first_line, last_line = int(line_numbers[0]), int(line_numbers[-1])
    marker = (
        f"[{_format_lines(first_line, last_line)} removed to save context. To get them back, call "
        f"`{item.name or 'read'}` with offset={first_line} and limit={last_line - first_line + 1}.]"
    )
    total_line_count = footer["end_total"] or footer["total"]
    summary = (
        f"Partial listing. The file has {total_line_count} lines."
        if total_line_count
        else "Partial listing."
    )
    new_footer = f"\n\n({summary}{footer['continuation'] or ''})\n</content>"
    return header[0] + _join_parts(body[:start], marker, body[end:]) + new_footer


def _trim_plain_text(item: Item, text: str) -> str:
    start, end = _find_trim_range(text, whole_lines=False)
    if start >= end:
        return text
    if (not start or text[start - 1] == "\n") and (end == len(text) or text[end - 1] == "\n"):
        first_line, last_line = text.count("\n", 0, start) + 1, text.count("\n", 0, end - 1) + 1
        range_description = (
            f"{_format_lines(first_line, last_line)} of {text.count('\n', 0, len(text) - 1) + 1}"
        )
    else:
        range_description = f"Characters {start + 1}-{end} of {len(text)}"
    recovery_hint = "ask the user"
    if item.kind == "tool_result":
        recovery_hint = (
            f"repeat the `{item.name or 'tool'}` call if it is safe to repeat, or ask the user"
        )
    marker = f"[{range_description} removed to save context. To get them back, {recovery_hint}.]"
    return _join_parts(text[:start], marker, text[end:])


def _find_trim_range(text: str, *, whole_lines: bool) -> tuple[int, int]:
    """Return the range to remove. It never starts or ends inside a token or a PEM block."""
    start = text.rfind("\n", 0, HEAD_CHARS) + 1
    if not start and not whole_lines:
        start = max((match.end() for match in SEPARATOR.finditer(text, 0, HEAD_CHARS)), default=0)
    tail_start = max(start, len(text) - TAIL_CHARS)
    end = text.find("\n", tail_start, len(text) - 1) + 1
    if not end:
        separator = None if whole_lines else SEPARATOR.search(text, tail_start)
        end = separator.end() if separator else len(text)

    if (block_start := text.rfind(PEM_BEGIN, 0, start + len(PEM_BEGIN))) > text.rfind(
        PEM_END, 0, start
    ):
        start = min(start, text.rfind("\n", 0, block_start) + 1)
    if text.rfind(PEM_BEGIN, 0, end) > text.rfind(PEM_END, 0, end):
        block_end = text.find(PEM_END, end)
        end = (text.find("\n", block_end) + 1 or len(text)) if block_end >= 0 else end
    return start, end


def _format_lines(first_line: int, last_line: int) -> str:
    return f"Line {first_line}" if first_line == last_line else f"Lines {first_line}-{last_line}"


def _join_parts(head: str, marker: str, tail: str) -> str:
    return "\n".join(filter(None, (head.removesuffix("\n"), marker, tail)))
