"""A variant of `{% include %}` that caches its output in memory."""

from collections.abc import Hashable
from functools import lru_cache

from django import template
from django.template.loader import render_to_string
from django.urls import get_script_prefix
from django.utils.translation import get_language

MAX_CACHED_FRAGMENTS = 1024

register = template.Library()


@register.simple_tag
def include_cached(template_name: str, **values: Hashable) -> str:
    """Render `template_name` with only `values`, which must be immutable.

    They are the cache key, so no entry can be stale or reach a user who has other values.
    """
    return _render_fragment(template_name, frozendict(values), get_language(), get_script_prefix())


@lru_cache(maxsize=MAX_CACHED_FRAGMENTS)
def _render_fragment(
    template_name: str, values: frozendict[str, Hashable], language: str | None, script_prefix: str
) -> str:
    """`language` and `script_prefix` are only part of the cache key."""
    return render_to_string(template_name, dict(values))
