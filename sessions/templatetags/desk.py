"""Template tags and filters, registered as builtins."""

import html
import re
from functools import cache
from importlib.resources import files
from typing import Any
from zipfile import ZipFile

from django import template
from django.template import Context
from django.template.base import Parser, TextNode, Token
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext

from citedproxy import connection
from citedproxy.schemas import AskReply
from citedproxy.sources import CitedResult
from config.core.errors import DeskError
from sessions import permissions
from sessions.formatting import (
    format_age,
    format_count,
    format_timestamp,
    get_kind_icon_name,
    get_kind_label,
)
from sessions.log.outline import Outline
from sessions.markdown.ansi import ansi_to_html
from sessions.markdown.render import render_markdown
from sessions.models import get_directory_name
from sessions.transcript.sources import render_marker

register = template.Library()
register.filter(get_directory_name)
register.filter(get_kind_label)
register.filter(format_count)
register.filter(format_age)
register.filter(format_timestamp)
register.filter(permissions.is_owner)

ICON_NAMES = (
    "circle circle-check circle-dot "
    "archive arrow-down arrow-up book-open bot brain chart-column chevron-down chevron-left "
    "chevron-right circle-alert circle-question-mark clock columns-2 copy download ellipsis "
    "eye-off file-code file-diff file-pen file-plus file-search file-text fold-vertical folder "
    "folder-search git-branch git-fork globe history image info keyboard layers list "
    "list-checks list-todo menu message-square paperclip pencil pin pin-off play plus quote "
    "rewind rotate-ccw scan-text scissors search send settings share-2 sparkles square "
    "square-arrow-out-up-right target terminal trash-2 undo-2 wrench x "
)
SVG_SHAPE = re.compile(r"<[^<>]*/>")


@register.tag("icon")
def compile_icon(parser: Parser, token: Token) -> TextNode:
    """Compile `{% icon "pin" %}` to a text node, so that it has no cost at render time."""
    return TextNode(_render_icon(token.split_contents()[1].strip('"')))


@cache
def _render_icon(name: str) -> SafeString:
    return format_html(
        '<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><use href="#i-{}"/></svg>', name
    )


@register.simple_tag
def render_icon_sprite() -> SafeString:
    return _build_sprite()


@cache
def _build_sprite() -> SafeString:
    # Lucide's own tag opens this archive again for each icon, which delays the first page by 0.2 s.
    with files("lucide").joinpath("lucide.zip").open("rb") as file, ZipFile(file) as archive:
        svg_by_name = {name: archive.read(f"{name}.svg").decode() for name in ICON_NAMES.split()}
    symbols = (
        f'<symbol id="i-{name}" viewBox="0 0 24 24">{" ".join(SVG_SHAPE.findall(svg))}</symbol>'
        for name, svg in svg_by_name.items()
    )
    return mark_safe(f'<svg class="sprite" aria-hidden="true">{"".join(symbols)}</svg>')


@register.simple_tag(takes_context=True, name="session_url")
def get_session_url(context: Context, name: str) -> str:
    """Return the URL named `name` for the template context's `session`."""
    return str(context["session"].get_url(name))


@register.filter
def has_sources_tab(outline: Outline | str) -> bool:
    """Return whether Cited is connected or was used. `outline` is "" in a pane that has none."""
    return (isinstance(outline, Outline) and outline.has_cited_calls) or connection.is_enabled()


@register.filter
def render_kind_icon(kind: str) -> SafeString:
    return _render_icon(get_kind_icon_name(kind))


@register.filter
def translate_error(error: Any) -> str:
    """Translate `error`: a DeskError, or a stored (message template, values) pair."""
    error = error if isinstance(error, DeskError) else DeskError(error[0], **error[1])
    return str(error.translate_message(gettext))


@register.filter
def highlight_matches(parts: list[str]) -> SafeString:
    """Join `parts` as escaped HTML, and wrap those at odd indexes (the matches) in <mark>."""
    escaped_parts = list(map(html.escape, parts))
    escaped_parts[1::2] = [f"<mark>{match}</mark>" for match in escaped_parts[1::2]]
    return mark_safe("".join(escaped_parts))


@register.filter
def render_cited_answer(reply: AskReply) -> SafeString:
    results = [CitedResult("ask", reply.citations)]
    return mark_safe(
        render_markdown(reply.answer, marker=lambda number: render_marker(number, results))
    )


@register.filter
def render_ansi(text: str) -> SafeString:
    return mark_safe(ansi_to_html(text))
