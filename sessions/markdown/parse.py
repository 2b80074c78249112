"""Parse Markdown into a flat list of nodes, each with its range in the source."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Literal

from pyromark import Markdown, Options

from sessions.markdown.formulas import convert_to_mathml
from sessions.markdown.literals import (
    BACKSLASH_MASK,
    BAR_MASK,
    MASKS,
    WINDOWS_ROOT_PATTERN,
    can_have_literals,
    mask_literals,
    unmask_literals,
)
from sessions.markdown.markers import MARKER_PATTERN

_PARSER = Markdown(
    options=Options.ENABLE_TABLES | Options.ENABLE_STRIKETHROUGH | Options.ENABLE_TASKLISTS
)

# (kind, start, end, detail). Kind "text" equals source[start:end], "atom" is text that the parser
# changed, and "close" ends the innermost open element. An element's kind is its pyromark tag name.
Node = tuple[str, int, int, Any]

# The parser gets a copy of the source that contains these noncharacters. It treats them as letters.
SPACER = "\ufdd0"  # inserted, and not counted in offsets
_FORMULA_START, _FORMULA_REST = "\ufdd1", "\ufdd2"  # replace a formula's characters
_RESERVED = re.compile(f"[\ufdd0-\ufdd2{MASKS}]")
_MASK = re.compile(f"[{MASKS}]")
LINE_BREAK_TAG = re.compile(r"<br\s*/?>", re.IGNORECASE)

_CJK = (
    "\u2014\u2018\u2019\u201c\u201d\u2026\u2e80-\u2fff\u3001-\u9fff\uac00-\ud7af\uf900-\ufaff"
    "\ufe30-\ufe4f\uff00-\uffef\U00020000-\U0003ffff"
)
_HAS_CJK = re.compile(f"[{_CJK}]")
_DELIMITER = re.compile(r"\*+|~~+")
_PUNCTUATION = re.compile(r"[^\w\s|]")  # a spacer beside a table's outer bar would add a cell
_UNDERSCORES = re.compile("_+")

_URL_PATTERN = (
    r"https?://[^\s<>\"`\\|\u2014\u2018-\u201f\u2026\u3000-\u303f\ufe30-\ufe4f\uff00-\uff65"
    rf"\ufdd1\ufdd2{BACKSLASH_MASK}{BAR_MASK}]++"
)
_URL = re.compile(_URL_PATTERN)
_BRACKET = re.compile(r"[()\[\]]")
_MARKER = re.compile(MARKER_PATTERN)
_TRAILING_MARKERS = re.compile(rf"(?:{_MARKER.pattern})+[.,:;!?]?\Z")
_TRAILING_MARKER_CHARS = 60
_INLINE_TOKEN = re.compile(rf"{_URL_PATTERN}|{_MARKER.pattern}|{_FORMULA_START}{_FORMULA_REST}*")

_NEXT_LINE = r"\n(?![ \t\r>]*+\n)"
_FORMULA = re.compile(
    rf"\$\$(?:[^\\$\n]|\\[\s\S]|{_NEXT_LINE})++\$\$"
    rf"|\\\((?:[^\\\n]|\\[^()]|{_NEXT_LINE})++\\\)"
    # \[1\] and \[note\] are escaped brackets.
    rf"|\\\[(?![0-9]++\\\]|[^\W_]{{3,}}+\\\])(?:[^\\\n]|\\[^\[\]]|{_NEXT_LINE})++\\\]"
    # Not prices ($5 and $10, 5$/10$), units (($)) or shell variables ($HOME/$USER).
    r"|\$(?<![0-9]\$)(?![\s)\"'])(?:[^\\$\n]|\\.)++(?<!\s)\$(?![0-9])(?!(?<=[^\w})]\$)[A-Za-z{(])"
    rf"|(?P<skipped>{WINDOWS_ROOT_PATTERN}[\w\\.$-]++|\\[\\$]|{_URL_PATTERN})"
)
LEAF_KINDS = frozenset({"text", "atom", "formula", "url", "marker", "html"})
_CODE_KINDS = frozenset({"Code", "CodeBlock"})
_LINK_KINDS = frozenset({"Link", "Image"})
_MAX_CACHED_SOURCE_CHARS = 8_000


def parse_markdown(source: str) -> list[Node]:
    is_cacheable = len(source) <= _MAX_CACHED_SOURCE_CHARS
    return list((_parse_source if is_cacheable else _parse_source.__wrapped__)(source))


@lru_cache(maxsize=64)  # a few pages of replies
def _parse_source(source: str) -> tuple[Node, ...]:
    masked_source, nodes = _parse_masked_source(source)
    return tuple(_split_prose(source, masked_source, nodes))


def escape_literals(source: str) -> str:
    """Escape what `mask_literals` masks, so that other Markdown viewers show the same text."""
    if not can_have_literals(source):
        return source
    text = _RESERVED.sub("\ufffd", source)
    if not _can_have_formulas(text) and mask_literals(text) == text:
        return source
    masked_source, nodes = _parse_masked_source(source)
    if not _MASK.search(masked_source):
        return source
    characters = list(source)
    open_elements: list[str] = []
    code_offsets: set[int] = set()
    bar_offsets: set[int] = set()
    for kind, start, end, _ in nodes:
        if kind == "close":
            open_elements.pop()
        elif kind not in LEAF_KINDS:
            open_elements.append(kind)
        elif open_elements:
            offsets = [mask.start() for mask in _MASK.finditer(masked_source, start, end)]
            if open_elements[-1] in _CODE_KINDS or open_elements[-1] == "HtmlBlock":
                code_offsets.update(offsets)
            if offsets and "TableCell" in open_elements:
                bar_offsets.update(offsets)
    for mask in _MASK.finditer(masked_source):
        offset = mask.start()
        if mask[0] == BAR_MASK:
            needs_escape = offset in bar_offsets
        else:
            is_plain_backslash = (
                mask[0] == BACKSLASH_MASK and source[offset + 1 : offset + 2].isalnum()
            )
            needs_escape = offset not in code_offsets and not is_plain_backslash
        if needs_escape:
            characters[offset] = "\\" + source[offset]
    return "".join(characters)


def _parse_masked_source(source: str) -> tuple[str, list[Node]]:
    """Return `source` with its formulas and literals masked, and the nodes of that text."""
    text = _RESERVED.sub("\ufffd", source)
    masked_source = mask_literals(text)
    nodes = _parse_nodes(masked_source)
    # Formulas are hidden from the parser, which would find emphasis, lists and headings in them.
    # The first pass determines which dollar signs and backslashes are inside code.
    if _can_have_formulas(text):
        text_without_formulas = _mask_formulas(text, nodes)
        if text_without_formulas != text:
            masked_source = mask_literals(text_without_formulas)
            nodes = _parse_nodes(masked_source)
    return masked_source, nodes


def _can_have_formulas(text: str) -> bool:
    return "$" in text or "\\(" in text or "\\[" in text


def _parse_nodes(text: str) -> list[Node]:
    """Return the nodes of `text`, with offsets in code points and adjacent text nodes merged."""
    spaced_text = _add_spacers(text)
    convert_offset = _make_offset_converter(spaced_text)
    nodes: list[Node] = []

    def add_text(start: int, end: int, parsed_text: str) -> None:
        parsed_text = parsed_text.replace(SPACER, "")
        if text[start:end] != parsed_text:
            nodes.append(("atom", start, end, unmask_literals(parsed_text)))
        elif nodes and nodes[-1][0] == "text" and nodes[-1][2] == start:
            nodes[-1] = "text", nodes[-1][1], end, None
        elif parsed_text:
            nodes.append(("text", start, end, None))

    is_in_table = False
    events: Any = _PARSER.events_with_range(spaced_text)
    for event, byte_range in events:
        kind, detail = unpack_variant(event)
        if kind == "End":
            is_in_table &= detail != "Table"
            end = convert_offset(byte_range["end"])
            nodes.append(("close", end, end, None))
            continue
        start = convert_offset(byte_range["start"])
        if kind == "Start":
            name, detail = unpack_variant(detail)
            is_in_table |= name == "Table"
            nodes.append((name, start, start, detail))
            continue
        end = convert_offset(byte_range["end"])
        match kind:
            case "InlineHtml" if is_in_table and LINE_BREAK_TAG.fullmatch(detail):
                nodes.append(("html", start, end, "<br>"))  # a cell has no other line break
            case "Text" | "InlineHtml":
                add_text(start, end, detail)
            case "SoftBreak":
                add_text(start, end, "\n")
            case "Html":
                add_text(start, end, detail)
                if detail.endswith("\n"):
                    nodes.append(("html", end, end, "<br>"))
            case "Code":
                nodes.append(("Code", start, start, None))
                add_text(*_get_code_span_range(text, start, end, detail), detail)
                nodes.append(("close", end, end, None))
            case "HardBreak" | "Rule":
                nodes.append(("html", start, end, "<hr>" if kind == "Rule" else "<br>"))
            case "TaskListMarker":
                checkbox = f'<input type="checkbox" disabled{" checked" * detail} aria-label="{"☑" if detail else "☐"}">'
                nodes.append(("html", start, end, checkbox))
    return nodes


def unpack_variant(value: Any) -> tuple[str, Any]:
    """Return (name, payload) of a Rust enum, encoded as "Name" or {"Name": payload}."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def _make_offset_converter(spaced_text: str) -> Callable[[int], int]:
    """Return a function that converts a byte offset in `spaced_text` to a source offset.

    Each call decodes only the bytes between its argument and that of the previous call.
    """
    if spaced_text.isascii():
        return int
    utf8_bytes = spaced_text.encode()
    last_byte_offset = last_offset = 0

    def convert_offset(byte_offset: int) -> int:
        nonlocal last_byte_offset, last_offset
        if byte_offset != last_byte_offset:
            is_forward = byte_offset > last_byte_offset
            skipped_text = (
                utf8_bytes[last_byte_offset:byte_offset]
                if is_forward
                else utf8_bytes[byte_offset:last_byte_offset]
            ).decode()
            length = len(skipped_text) - skipped_text.count(SPACER)
            last_byte_offset, last_offset = (
                byte_offset,
                last_offset + (length if is_forward else -length),
            )
        return last_offset

    return convert_offset


def _get_code_span_range(text: str, start: int, end: int, parsed_text: str) -> tuple[int, int]:
    code_span = text[start:end]
    backtick_count = len(code_span) - len(code_span.lstrip("`"))
    is_padded = code_span[backtick_count:-backtick_count] == f" {parsed_text.replace(SPACER, '')} "
    return start + backtick_count + is_padded, end - backtick_count - is_padded


def _add_spacers(text: str) -> str:
    if "_" in text:
        text = _URL.sub(_pad_underscores, text)
    if not text.isascii() and _HAS_CJK.search(text):
        text = _DELIMITER.sub(_pad_delimiter, text)
    return text


def _pad_underscores(match: re.Match[str]) -> str:
    """Surround underscores in the matched URL with `SPACER`, so /__init__.py is not emphasis."""
    url = _trim_url(match[0])
    return _UNDERSCORES.sub(rf"{SPACER}\g<0>{SPACER}", url) + match[0][len(url) :]


def _pad_delimiter(match: re.Match[str]) -> str:
    """Add `SPACER` to a delimiter in CJK text: CommonMark requires spaces around **「this」**."""
    start, end = match.span()
    before, after = match.string[start - 1 : start], match.string[end : end + 1]
    if before != "\\" and _HAS_CJK.search(before + after):
        if after.isalnum() and _PUNCTUATION.match(before):
            return SPACER + match[0]
        if before.isalnum() and _PUNCTUATION.match(after):
            return match[0] + SPACER
    return match[0]


def _trim_url(url: str) -> str:
    """Return `url` without trailing punctuation, `[n]` markers and unmatched closing brackets."""
    depth = 0
    for bracket in _BRACKET.finditer(url):
        depth += 1 if bracket[0] in "([" else -1
        if depth < 0:
            url = url[: bracket.start()]
            break
    if markers := _TRAILING_MARKERS.search(url, max(len(url) - _TRAILING_MARKER_CHARS, 0)):
        url = url[: markers.start()]
    return url.rstrip(".,:;!?'*_~")


def _mask_formulas(text: str, nodes: list[Node]) -> str:
    fragments: list[str] = []
    position = 0
    for start, end in _iter_prose_ranges(nodes, len(text)):
        for formula in _FORMULA.finditer(text, start, end):
            if not formula["skipped"]:
                mask = _FORMULA_START.ljust(len(formula[0]), _FORMULA_REST)
                fragments += text[position : formula.start()], mask
                position = formula.end()
    return "".join([*fragments, text[position:]])


def _iter_prose_ranges(nodes: list[Node], length: int) -> Iterator[tuple[int, int]]:
    open_elements: list[Node] = []
    position = 0
    for index, node in enumerate(nodes):
        if node[0] == "close":
            name, start, _, _ = open_elements.pop()
            if name in _CODE_KINDS or name in _LINK_KINDS:
                yield position, nodes[index - 1][2] if name in _LINK_KINDS else start
                position = node[2]
        elif node[0] not in LEAF_KINDS:
            open_elements.append(node)
    yield position, length


def _split_prose(source: str, masked_source: str, nodes: list[Node]) -> Iterator[Node]:
    """Split text nodes outside code at formulas, bare URLs and `[n]` markers."""
    open_elements: list[str] = []
    link_depth = 0
    for index, node in enumerate(nodes):
        kind, start, end, _ = node
        if kind == "close":
            link_depth -= open_elements.pop() in _LINK_KINDS
            previous_kind, link_start, _, link = nodes[index - 1]
            if previous_kind in _LINK_KINDS:  # a link without text shows its URL
                yield "atom", link_start, end, get_link_destination(link)
        elif kind not in LEAF_KINDS:
            open_elements.append(kind)
            link_depth += kind in _LINK_KINDS
        elif kind == "atom" and _FORMULA_START in node[3]:
            node = "text", start, end, None
        elif kind == "text" and open_elements[-1] not in _CODE_KINDS:
            yield from _split_text(source, masked_source, start, end, is_in_link=link_depth > 0)
            continue
        yield node


def _split_text(
    source: str, masked_source: str, start: int, end: int, is_in_link: bool
) -> Iterator[Node]:
    position = start
    for kind, token_start, token_end in _find_inline_tokens(masked_source, start, end):
        detail = convert_to_mathml(source[token_start:token_end]) if kind == "formula" else None
        if not detail and (kind == "formula" or is_in_link):
            continue
        if position < token_start:
            yield "text", position, token_start, None
        yield kind, token_start, token_end, detail
        position = token_end
    if position < end:
        yield "text", position, end, None


def _find_inline_tokens(
    masked_source: str, start: int, end: int
) -> Iterator[tuple[Literal["formula", "url", "marker"], int, int]]:
    for match in _INLINE_TOKEN.finditer(masked_source, start, end):
        token_start, token_end = match.span()
        if masked_source[token_start] == _FORMULA_START:
            yield "formula", token_start, token_end
        elif masked_source[token_start] != "h":  # not a URL
            if masked_source[token_start - 1 : token_start] not in ("\\", BACKSLASH_MASK):
                yield "marker", token_start, token_end
        else:
            url = _trim_url(match[0])
            if url.partition("://")[2]:
                yield "url", token_start, token_start + len(url)
            for marker in _MARKER.finditer(masked_source, token_start + len(url), token_end):
                yield "marker", *marker.span()


def get_link_destination(link: dict[str, str]) -> str:
    url = unmask_literals(link["dest_url"].replace(SPACER, ""))
    return f"mailto:{url}" if link["link_type"] == "Email" else url
