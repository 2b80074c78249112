"""Template filters for the Context pane."""

from pathlib import PureWindowsPath

from django import template

from sessions.log.outline import Item, Outline
from sessions.transcript.row_headings import FILE_TOOLS, RowHeading, build_heading

register = template.Library()


@register.filter
def get_heading(item: Item, outline: Outline) -> RowHeading:
    """Return the transcript's heading for `item`, with only the name of a file.

    A tool result has the heading of its call.
    """
    call = outline.items.get(item.paired_item_id) if item.kind == "tool_result" else None
    heading = build_heading(outline, call or item)
    if (call or item).kind == "tool_call" and item.name in FILE_TOOLS:
        heading.subject = PureWindowsPath(heading.subject).name  # accepts either separator
    return heading
