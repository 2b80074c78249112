"""Describes an edit for the commands that change the context."""

from django.utils.translation import gettext as _

from sessions.log.outline import Edit, Item

MAX_LISTED_ITEMS = 20


def describe_edit(edit: Edit) -> str:
    """Return a line for each item that `edit` changed. No item's text is included."""
    lines = [
        _("%(change)s %(item)s (%(kind)s, turn %(turn)s)")
        % {
            "change": _describe_change(edit.before[item.id], item),
            "item": item.id,
            "kind": item.kind,
            "turn": item.turn,
        }
        for item in sorted(edit.after.values(), key=lambda item: (item.seq, item.block_index))
    ]
    if (unlisted_count := len(lines) - MAX_LISTED_ITEMS) > 0:
        lines[MAX_LISTED_ITEMS:] = [_("And %(unlisted)s more.") % {"unlisted": unlisted_count}]
    return "\n".join(lines)


def _describe_change(before: Item, after: Item) -> str:
    if after.is_deleted:
        return _("Deleted")
    return _("Restored") if before.is_deleted else _("Rewrote")
