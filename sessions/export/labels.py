"""Labels shared by the Markdown and HTML formats."""

from functools import lru_cache

from django.utils import timezone
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from sessions.export.document import Document, Entry, Quote
from sessions.formatting import get_kind_label
from sessions.log.measure import build_label
from sessions.transcript.row_headings import add_call_details, describe_item


def format_document_label(document: Document) -> str:
    parts = [document.workspace, timezone.localtime(document.started_at).date().isoformat()]
    if document.turn_range:
        first_turn, last_turn = document.turn_range
        range_label = _("Turns %(first)s to %(last)s") % {"first": first_turn, "last": last_turn}
        parts.append(format_turn_label(first_turn) if first_turn == last_turn else range_label)
    return _join_labels(*parts)


def format_turn_label(turn: int) -> str:
    return _("Turn %(turn)s") % {"turn": turn}


def format_entry_label(entry: Entry) -> str:
    flags = _("failed") if entry.has_failed else "", _("edited") if entry.is_edited else ""
    if entry.snapshots:
        return _join_labels(_("Code snapshots"), *flags)
    if entry.kind in ("tool_call", "context"):
        # The subject comes from the entry's text, in which secrets are masked.
        name = entry.tool_name or entry.source
        text = f"{name} {entry.text}" if entry.tool_name else entry.text
        heading = describe_item(entry.kind, name, build_label(entry.kind, text, name))
        add_call_details(heading, name, entry.counts, entry.duration_ms)
        details = heading.detail, heading.line_counts, heading.duration
        return _join_labels(heading.title, heading.subject, *details, *flags)
    return _join_labels(_get_kind_name(entry.kind, get_language()), entry.tool_name, *flags)


@lru_cache(maxsize=64)
def _get_kind_name(kind: str, language: str | None) -> str:
    """`language` is only part of the cache key."""
    # The transcript's label is "You", which is wrong for a recipient of the file.
    return _("User") if kind == "user" else get_kind_label(kind)


def format_quote_label(quote: Quote) -> str:
    if quote.document:
        return _join_labels(_("Source"), quote.document)
    return _join_labels(_("Quote"), format_turn_label(quote.turn) if quote.turn else "")


def _join_labels(*parts: str) -> str:
    return " · ".join(filter(None, parts))
