"""Render Markdown as safe HTML in which every text span has its source offset.

The text of `<span data-at="N">` is `source[N:N + len(text)]`, in code points. A span that also
has `data-end` (an entity, a formula, a marker) is atomic, and represents `source[at:end]`.
"""

import html
import re
from collections.abc import Callable, Iterator
from typing import Any

from config import limits
from config.core.highlight import escape_text, highlight_parts
from sessions.markdown.file_references import FileReference, find_references, parse_destination
from sessions.markdown.literals import unmask_literals
from sessions.markdown.markers import Marker, find_markers
from sessions.markdown.parse import (
    LEAF_KINDS,
    SPACER,
    Node,
    get_link_destination,
    parse_markdown,
    unpack_variant,
)

_UNENCODABLE = re.compile("[\0\ud800-\udfff]")
_SAFE_URL = re.compile(r"https?://|mailto:", re.IGNORECASE | re.ASCII)
_TAG = re.compile(r"<[^>]*>")
_NON_SPACE = re.compile(r"\S+")

_SIMPLE_TAGS = frozendict(
    {
        "Paragraph": "p",
        "HtmlBlock": "p",
        "BlockQuote": "blockquote",
        "Emphasis": "em",
        "Strong": "strong",
        "Strikethrough": "del",
        "Code": "code",
        "TableRow": "tr",
    }
)
_NESTABLE_KINDS = frozenset({"BlockQuote", "List", "Emphasis", "Strong", "Strikethrough"})
_INLINE_KINDS = frozenset({"Emphasis", "Strong", "Strikethrough", "Code", "Link", "Image"})


def render_markdown(
    source: str,
    *,
    marker: Callable[[Marker], str | None] | None = None,
    file_url: Callable[[FileReference], str | None] | None = None,
    toolbar: str = "",
) -> str:
    """Return `source` as HTML.

    `marker` returns the HTML for a `Marker`, and `file_url(reference)` the URL for a link to a file
    or for `path:line` in the text. `toolbar` is HTML for the caption of each code block. The caller
    must ensure that all three are safe.
    """
    source = _UNENCODABLE.sub("\ufffd", source)
    return _HtmlRenderer(source, marker, file_url, toolbar).render_nodes(parse_markdown(source))


def expand_selection(source: str, start: int, end: int) -> tuple[int, int]:
    """Extend `start` and `end` over an adjacent inline delimiter whose pair is in the range."""
    nodes = parse_markdown(_UNENCODABLE.sub("\ufffd", source))
    open_indexes: list[int] = []
    for index, (kind, _, outer_end, _) in enumerate(nodes):
        if kind == "close":
            open_index = open_indexes.pop()
            name, outer_start, _, _ = nodes[open_index]
            if name not in _INLINE_KINDS or open_index + 1 == index:
                continue
            inner_start, inner_end = nodes[open_index + 1][1], nodes[index - 1][2]
            if outer_start < start <= inner_start and end > inner_end:
                start = outer_start
            if inner_end <= end < outer_end and start < inner_start:
                end = outer_end
        elif kind not in LEAF_KINDS:
            open_indexes.append(index)
    return start, end


def map_plain_text(source: str) -> tuple[str, list[int]]:
    """Return the rendered text without whitespace, and each character's offset in `source`.

    A formula's last character maps to its end and the others to its start, so that a match covers
    the whole formula.
    """
    source = _UNENCODABLE.sub("\ufffd", source)
    texts: list[str] = []
    offsets: list[int] = []
    for kind, start, end, detail in parse_markdown(source):
        if kind in ("text", "url", "marker"):
            for word in _NON_SPACE.finditer(source, start, end):
                texts.append(word[0])
                offsets += range(*word.span())
        elif kind in ("atom", "formula"):
            visible_text = detail if kind == "atom" else html.unescape(_TAG.sub("", detail))
            text = "".join(visible_text.split())
            texts.append(text)
            offsets += [start] * len(text)
            if len(text) > 1:
                offsets[-1] = end - 1
    return "".join(texts), offsets


class _HtmlRenderer:
    def __init__(
        self,
        source: str,
        marker: Callable[[Marker], str | None] | None,
        file_url: Callable[[FileReference], str | None] | None,
        toolbar: str,
    ) -> None:
        self.source = source
        self.marker = marker
        self.file_url = file_url
        self.toolbar = toolbar
        self.closing_tags: list[str] = []
        self.is_in_anchor = False
        self.alignments: tuple[str, ...] = ()
        self.cell_tag = "td"
        self.column_index = 0

    def render_nodes(self, nodes: list[Node]) -> str:
        self.markers = find_markers(self.source, nodes) if self.marker else {}
        fragments: list[str] = []
        node_iterator = iter(nodes)
        for kind, start, end, detail in node_iterator:
            if kind in LEAF_KINDS:
                fragments.append(self.render_leaf(kind, start, end, detail))
            elif kind == "close":
                fragments.append(self.closing_tags.pop())
                self.is_in_anchor &= fragments[-1] != "</a>"
            elif kind == "CodeBlock":
                fragments.append(self.render_code_block(detail, node_iterator))
            else:
                opening_tag, closing_tag = self.get_tags(kind, detail)
                fragments.append(opening_tag)
                self.closing_tags.append(closing_tag)
        return "".join(fragments)

    def render_leaf(self, kind: str, start: int, end: int, detail: Any) -> str:
        if kind == "html":
            return str(detail)
        if kind in ("atom", "formula"):
            return _render_atomic_span(
                start, end, escape_text(detail) if kind == "atom" else detail
            )
        text = self.source[start:end]
        marker = self.markers.get(start) if kind == "marker" else None
        if marker and self.marker and (markup := self.marker(marker)):
            return _render_atomic_span(start, end, markup)
        if kind == "text" and self.file_url and not self.is_in_anchor:
            return self.render_file_references(text, start, self.file_url)
        span = _render_span(start, escape_text(text))
        return f"{_render_external_anchor_tag(text)}{span}</a>" if kind == "url" else span

    def render_file_references(
        self, text: str, offset: int, file_url: Callable[[FileReference], str | None]
    ) -> str:
        """Render `text`, which is at `offset` in the source, with a link on each `path:line`."""
        fragments: list[str] = []
        position = 0

        def render_slice(start: int, end: int) -> str:
            return _render_span(offset + start, escape_text(text[start:end])) if start < end else ""

        # In `test\_cart.py:4`, an escape splits the text, and `_cart.py` is another file.
        is_continuation = self.source[offset - 1 : offset] == "\\"
        for match in find_references(text, is_code=self.closing_tags[-1:] == ["</code>"]):
            if is_continuation and match.path_starts[0] == 0:
                continue
            for start in match.path_starts:
                if url := file_url(FileReference(text[start : match.path_end], match.lines)):
                    link = f'<a href="{html.escape(url)}">{render_slice(start, match.end)}</a>'
                    fragments += render_slice(position, start), link
                    position = match.end
                    break
        return "".join([*fragments, render_slice(position, len(text))])

    def get_tags(self, name: str, detail: Any) -> tuple[str, str]:
        if name in _NESTABLE_KINDS and len(self.closing_tags) >= limits.MAX_MARKDOWN_DEPTH:
            return "", ""
        if name == "TableRow":
            self.cell_tag, self.column_index = "td", 0
        if tag := _SIMPLE_TAGS.get(name):
            return f"<{tag}>", f"</{tag}>"
        match name:
            case "Heading":
                # h1 and h2 are reserved for the page's own headings.
                level = min(int(detail["level"][1]) + 2, 6)
                return f"<h{level}>", f"</h{level}>"
            case "List" if detail is None:
                return "<ul>", "</ul>"
            case "List":
                return "<ol>" if detail == 1 else f'<ol start="{detail}">', "</ol>"
            case "Item":
                return ("<li>", "</li>") if self.closing_tags[-1] else (" ", " ")
            case "Link" | "Image" if not self.is_in_anchor:
                # An image is rendered as a link: loading it would send a request to a third party.
                anchor = self.render_anchor_tag(get_link_destination(detail))
                self.is_in_anchor = bool(anchor)
                return anchor, "</a>" if anchor else ""
            case "Table":
                self.alignments = detail
                return '<div class="table-scroll" tabindex="0"><table>', "</tbody></table></div>"
            case "TableHead":
                self.cell_tag, self.column_index = "th", 0
                return "<thead><tr>", "</tr></thead><tbody>"
            case "TableCell":
                alignment = self.alignments[self.column_index].lower()
                self.column_index += 1
                class_attribute = "" if alignment == "none" else f' class="align-{alignment}"'
                return f"<{self.cell_tag}{class_attribute}>", f"</{self.cell_tag}>"
        return "", ""

    def render_anchor_tag(self, destination: str) -> str:
        if _SAFE_URL.match(destination):
            return _render_external_anchor_tag(destination)
        reference = parse_destination(destination)
        url = self.file_url(reference) if self.file_url and reference else None
        return f'<a href="{html.escape(url)}">' if url else ""

    def render_code_block(self, detail: Any, node_iterator: Iterator[Node]) -> str:
        """Consume a code block from `node_iterator`, and highlight it as one text.

        Inside a list or a blockquote, the parser emits one node per line.
        """
        info = unmask_literals((unpack_variant(detail)[1] or "").replace(SPACER, ""))
        language = next(iter(info.split(maxsplit=1)), "")
        text_nodes: list[Node] = []
        while (node := next(node_iterator))[0] != "close":
            text_nodes.append(node)
        parts = tuple(
            parsed_text or self.source[start:end] for _, start, end, parsed_text in text_nodes
        )
        code = "".join(
            _render_span(start, markup)
            if kind == "text"
            else _render_atomic_span(start, end, markup)
            for (kind, start, end, _), markup in zip(
                text_nodes, highlight_parts(parts, language), strict=True
            )
        )
        return (
            f'<figure class="code"><figcaption data-chrome><span>{escape_text(language)}</span>'
            f'{self.toolbar}</figcaption><pre tabindex="0"><code>{code}</code></pre></figure>'
        )


def _render_external_anchor_tag(url: str) -> str:
    return f'<a href="{html.escape(url)}" target="_blank" rel="noreferrer">'


def _render_span(start: int, markup: str) -> str:
    return f'<span data-at="{start}">{markup}</span>'


def _render_atomic_span(start: int, end: int, markup: str) -> str:
    return f'<span data-at="{start}" data-end="{end}">{markup}</span>'
