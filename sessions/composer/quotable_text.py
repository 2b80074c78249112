"""The text of an item to which a selection's offsets refer, and the search for a passage in it."""

import html
import json
import re
from contextlib import suppress

from quotes import citations
from sessions.log.outline import Item, TextLocation
from sessions.log.reader import Log
from sessions.markdown.ansi import ansi_to_html
from sessions.markdown.render import map_plain_text

type Span = tuple[int, int]

_HTML_TAG = re.compile(r"<[^>]*>")
_LINE_NUMBER = re.compile(r"^([0-9]{1,9}): ", re.MULTILINE)
_TRUNCATION_NOTE = re.compile(r"\n…[（(][^\n]*\d[^\n]*[）)]…\n")


def is_listing(item: Item, text: str) -> bool:
    """Return whether `text` of `item` is displayed as a file's lines, with numbers in a gutter."""
    is_read_result = item.kind == "tool_result" and item.name == "read"
    return is_read_result and "\x1b" not in text and bool(_LINE_NUMBER.search(text))


def get_quotable_text(item: Item, text: str) -> str:
    """Return `text` of `item` as the page's `data-at` offsets count it.

    An HTML parser converts CRLF to LF, and terminal output is displayed without control characters.
    """
    if item.kind == "user":
        return citations.parse_message(text).body.replace("\r\n", "\n")
    if item.kind == "tool_result" and not is_listing(item, text):
        return html.unescape(_HTML_TAG.sub("", ansi_to_html(text))).replace("\r\n", "\n")
    return text


def extract_listing(text: str, start: int, end: int) -> tuple[str, int | None]:
    """Return `text[start:end]` without line number prefixes, and the number of its first line.

    The number is None unless every selected line has one.
    """
    line_start = text.rfind("\n", 0, start) + 1
    first_prefix = _LINE_NUMBER.match(text, line_start)
    if text.startswith("\n", start) and end > start + 1:  # the selection starts after a line's end
        return extract_listing(text, end - len(text[start:end].lstrip("\n")), end)
    start = max(start, first_prefix.end()) if first_prefix else start
    first_line, *other_lines = text[start:end].split("\n")
    prefixes = [_LINE_NUMBER.match(line) for line in other_lines]
    lines = (
        line[prefix.end() :] if prefix else line
        for line, prefix in zip(other_lines, prefixes, strict=True)
    )
    code = "\n".join([first_line, *lines]).replace("\r\n", "\n")
    is_numbered = all(prefixes[:-1] if code.endswith("\n") else prefixes)
    return code, int(first_prefix[1]) if first_prefix and is_numbered else None


def read_call_arguments(
    log: Log, call: Item, location: TextLocation | None = None
) -> dict[str, str]:
    """Return the string arguments of the tool call `call`, or {} if they are not a JSON object."""
    with suppress(ValueError, RecursionError):
        arguments = json.loads(log.read_text(call, location).partition(" ")[2])
        if isinstance(arguments, dict):
            return {key: value for key, value in arguments.items() if isinstance(value, str)}
    return {}


def read_file_path(log: Log, item: Item) -> str:
    """Return the `file_path` argument of the tool call that `item` is or answers, else ""."""
    call = item if item.kind == "tool_call" else log.outline.items.get(item.paired_item_id)
    return read_call_arguments(log, call).get("file_path", "") if call else ""


def get_verbatim_prefix(passage: citations.Passage) -> str:
    """Return the text of `passage`, or the part before the omission if it was sent truncated."""
    is_truncated = len(passage.text) > citations.MAX_PASSAGE_CHARS
    return _TRUNCATION_NOTE.split(passage.text)[0] if is_truncated else passage.text


def find_span(item: Item, text: str, passage: citations.Passage) -> Span | None:
    """Return the offsets of `passage` in the quotable form of `text`, or None if it is absent."""
    text, search_text = get_quotable_text(item, text), get_verbatim_prefix(passage)
    if passage.step or item.kind != "assistant":
        if text.startswith(search_text, passage.start):
            return passage.start, passage.end
        if is_listing(item, text) and (span := _find_listing_span(text, search_text, passage)):
            return span
        if (index := text.find(search_text)) >= 0:
            return index, index + len(search_text)
    if item.kind != "assistant":
        return None
    return _find_rendered_span(text, search_text, passage.start)


def _find_listing_span(text: str, code: str, passage: citations.Passage) -> Span | None:
    if extract_listing(text, passage.start, passage.end)[0].startswith(code):
        return passage.start, passage.end
    lines = map(re.escape, code.split("\n"))
    match = re.search(r"\r?\n(?:[0-9]{1,9}: )?".join(lines), text)
    return match.span() if match else None


def _find_rendered_span(markdown: str, rendered_text: str, expected_start: int) -> Span | None:
    """Locate the plugin's quote of rendered text. `expected_start` selects the nearest match."""
    plain_text, offsets = map_plain_text(markdown)
    compact_text = "".join(rendered_text.split())
    matches = re.finditer(re.escape(compact_text), plain_text) if compact_text else ()
    start = min(
        (match.start() for match in matches),
        key=lambda index: abs((index + offsets[index]) // 2 - expected_start),
        default=None,
    )
    return None if start is None else (offsets[start], offsets[start + len(compact_text) - 1] + 1)
