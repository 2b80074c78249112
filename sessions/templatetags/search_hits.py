"""Renders search hits. They change with each keystroke, so they would fill `include_cached`."""

from functools import lru_cache

from django import template
from django.template.loader import render_to_string
from django.utils.translation import get_language

from sessions.transcript.search_results import HitGroup, SearchPage

MAX_CACHED_PAGES = 16

register = template.Library()


@register.simple_tag
def render_search_hits(search_page: SearchPage) -> str:
    return _render_groups(search_page.groups, search_page.is_global, get_language())


@lru_cache(maxsize=MAX_CACHED_PAGES)
def _render_groups(groups: tuple[HitGroup, ...], is_global: bool, language: str | None) -> str:
    """`language` is only part of the cache key."""
    return render_to_string("sessions/search_hits.html", {"groups": groups, "is_global": is_global})
