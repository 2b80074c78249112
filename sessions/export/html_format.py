"""Renders a Document as one self-contained HTML file, with no scripts or external resources."""

import hashlib
from base64 import b64encode
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import mark_safe

from sessions.composer.uploads import detect_image_type
from sessions.export import labels
from sessions.export.document import Attachment, Document, Entry
from sessions.markdown.markers import Marker
from sessions.markdown.questions import parse_answers
from sessions.markdown.render import render_markdown
from sessions.markdown.summaries import strip_summary_tags
from sessions.transcript import tools

STYLE_SHEETS = ("base", "content", "syntax", "export")
MARKDOWN_KINDS = ("assistant", "reasoning", "summary")


def render_html(document: Document) -> str:
    styles = _read_stylesheets()
    context = {
        "title": document.title,
        "caption": labels.format_document_label(document),
        "rows": _build_rows(document),
        "styles": mark_safe(styles),
        "styles_hash": b64encode(hashlib.sha256(styles.encode()).digest()).decode(),
    }
    return render_to_string("export/document.html", context)


@cache
def _read_stylesheets() -> str:
    paths = (Path(str(finders.find(f"css/{name}.css"))) for name in STYLE_SHEETS)
    return "".join(path.read_text(encoding="utf-8") for path in paths)


def _build_rows(document: Document) -> Iterator[dict[str, Any]]:
    # As in the transcript, [1] refers to a source of the most recent turn that called Cited.
    anchors_by_number: dict[int, list[str]] = {}
    turn = cited_turn = 0
    for entry_index, entry in enumerate(document.entries):
        if entry.sources and entry.turn != cited_turn:
            anchors_by_number, cited_turn = {}, entry.turn
        sources = [
            (f"source-{entry_index}-{source_index}", source)
            for source_index, source in enumerate(entry.sources)
        ]
        for anchor, source in sources:
            anchors_by_number.setdefault(source.number, []).append(anchor)
        yield _build_body_context(entry, anchors_by_number) | {
            "entry": entry,
            "heading": entry.turn != turn and labels.format_turn_label(entry.turn),
            "label": labels.format_entry_label(entry),
            "quotes": [(labels.format_quote_label(quote), quote.text) for quote in entry.quotes],
            "sources": sources,
            "attachments": [
                (attachment.name, _build_data_uri(attachment)) for attachment in entry.attachments
            ],
        }
        turn = entry.turn


def _build_body_context(entry: Entry, anchors_by_number: dict[int, list[str]]) -> dict[str, Any]:
    if entry.kind in MARKDOWN_KINDS:
        text = strip_summary_tags(entry.text) if entry.kind == "summary" else entry.text
        return {
            "html": mark_safe(
                render_markdown(text, marker=partial(_render_marker, anchors_by_number))
            )
        }
    if entry.kind == "tool_call":
        arguments = tools.parse_arguments(entry.text)
        return {
            "call": tools.describe_call(entry.tool_name, arguments, first_line=entry.first_line)
        }
    if entry.tool_name == "ask_user_question":
        return {"answers": parse_answers(entry.text)}
    return {}


def _render_marker(anchors_by_number: dict[int, list[str]], marker: Marker) -> str | None:
    return marker.render_parts(partial(_render_source_link, anchors_by_number))


def _render_source_link(
    anchors_by_number: dict[int, list[str]], label: str, numbers: range
) -> str | None:
    """Return a link to source `numbers[0]`, or None unless exactly one source has that number.

    Each Cited call numbers its sources from 1, so a number can be ambiguous.
    """
    if len(anchors := anchors_by_number.get(numbers[0], [])) != 1:
        return None
    return format_html('<a class="marker" href="#{}">{}</a>', anchors[0], label)


def _build_data_uri(attachment: Attachment) -> str:
    content = attachment.image.read_bytes() if attachment.image else b""
    media_type = detect_image_type(content)
    return media_type and f"data:{media_type};base64,{b64encode(content).decode()}"
