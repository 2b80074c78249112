"""Escapes untrusted text for a Markdown file, so that no viewer runs or fetches anything."""

import re
from collections.abc import Iterator
from typing import Any

from pyromark import Markdown, Options

from sessions.markdown.parse import LINE_BREAK_TAG, escape_literals

_PARSER = Markdown(options=Options.ENABLE_TABLES | Options.ENABLE_STRIKETHROUGH)
_MARKUP = re.compile(r"[\\`*_<>\[\]&|~$#]")
_BACKTICKS = re.compile("`+")
_OPENING_FENCE = re.compile(rb" *(`{3,}|~{3,})")
_SAFE_LINK = re.compile(r"https?://|mailto:|[\w./#-]*(:\d[\d:-]*)?\Z", re.IGNORECASE)
# Escaping an element can expose markup nested in it, so sanitizing takes several passes.
MAX_PASSES = 3
_SENTINEL_PARAGRAPH = b"\n\nnext"


def escape_inline(text: str) -> str:
    return _MARKUP.sub(lambda match: "\\" + match[0], " ".join(text.split()))


def format_code_block(text: str, language: str = "text") -> str:
    fence = "`" + max(_BACKTICKS.findall(text), key=len) if "```" in text else "```"
    return f"{fence}{language}\n{text.removesuffix(chr(10))}\n{fence}"


def format_plain_text(text: str) -> str:
    """Return `text` unchanged if Markdown renders it literally, else as a fenced code block."""
    text_parts = []
    events: Any = _PARSER.events(text)
    for event in events:
        if isinstance(event, dict) and "Text" in event:
            text_parts.append(event["Text"])
        elif event not in ("SoftBreak", {"Start": "Paragraph"}, {"End": "Paragraph"}):
            return format_code_block(text)
    return (
        text
        if "".join("".join(text_parts).split()) == "".join(text.split())
        else format_code_block(text)
    )


def sanitize_markdown(text: str) -> str:
    """Return `text` with raw HTML, images and unsafe links escaped, and an open fence closed."""
    escaped_text = escape_literals(text)
    if "<" not in escaped_text and "](" not in escaped_text and "]:" not in escaped_text:
        has_fence = "```" in escaped_text or "~~~" in escaped_text
        if not has_fence or _is_last_block_closed(escaped_text):
            return escaped_text  # it has no HTML, image or link
    source = escaped_text.encode()
    for _ in range(MAX_PASSES):
        events: Any = list(
            _PARSER.events_with_range(source.decode() + _SENTINEL_PARAGRAPH.decode())
        )
        offsets = {offset for event in events for offset in _find_unsafe_offsets(source, *event)}
        if unsafe_offsets := sorted(offsets.difference(_find_cell_line_breaks(events))):
            slices = zip([0, *unsafe_offsets], [*unsafe_offsets, len(source)], strict=True)
            source = b"\\".join(source[start:end] for start, end in slices)
        elif events[-1][0] == {"End": "Paragraph"}:
            return (
                format_code_block(text) if _has_link_definition(source, events) else source.decode()
            )
        elif fence := _OPENING_FENCE.match(source, events[-1][1]["start"]):
            source = source.removesuffix(b"\n") + b"\n" + fence[1]
    return format_code_block(text)


def _is_last_block_closed(text: str) -> bool:
    *_, last_event = _PARSER.events(text + _SENTINEL_PARAGRAPH.decode())
    return last_event == {"End": "Paragraph"}


def _find_unsafe_offsets(source: bytes, event: Any, span: dict[str, int]) -> list[int]:
    """Return the offsets in `source` that need a backslash to turn `event` into plain text."""
    start, end = span["start"], span["end"]
    match event:
        case {"Html": _} | {"InlineHtml": _}:
            return [start + match.start() for match in re.finditer(b"<", source[start:end])]
        case {"Start": {"Image": _}}:
            return [start]
        case {"Start": {"Link": {"dest_url": url, "link_type": kind}}} if kind != "Email":
            return [] if _SAFE_LINK.match(url) else [start]
    return []


def _find_cell_line_breaks(events: Any) -> Iterator[int]:
    """Yield the offset of each `<br>` in a table, where Markdown has no other line break."""
    is_in_table = False
    for event, span in events:
        match event:
            case {"Start": {"Table": _}} | {"End": "Table"}:
                is_in_table = "Start" in event
            case {"InlineHtml": tag} if is_in_table and LINE_BREAK_TAG.fullmatch(tag):
                yield span["start"]


def _has_link_definition(source: bytes, events: Any) -> bool:
    """Return whether `source` has a link reference definition, which would affect every message.

    The parser emits no event for one, so this searches the bytes outside text and code events.
    """
    if b"]:" not in source:
        return False
    markup = bytearray(source + _SENTINEL_PARAGRAPH)
    for event, span in events:
        if isinstance(event, dict) and ("Text" in event or "Code" in event):
            markup[span["start"] : span["end"]] = bytes(span["end"] - span["start"])
    return b"]:" in markup
