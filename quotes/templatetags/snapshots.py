"""Template filters for code snapshots."""

from django import template

from quotes import pastes
from quotes.listings import CodeLine, build_code_lines
from quotes.models import Snapshot
from quotes.snapshot_message import CodeSnippet

register = template.Library()


@register.filter
def highlight_snapshot(snapshot: Snapshot | CodeSnippet) -> list[CodeLine]:
    """Return the highlighted lines of `snapshot`, numbered as in its source file."""
    path, start_line, _end_line = pastes.split_header(snapshot.header)
    return build_code_lines(snapshot.code, path, start_line)
