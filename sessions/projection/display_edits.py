"""Reads display edits, and copies them to a fork."""

import zlib

from django.db.models import QuerySet

from config.accounts.models import User
from config.prepared_queries import prepare_query
from sessions.editing.redactor import Redactor
from sessions.log.reader import Log
from sessions.models import DisplayEdit, Session
from sessions.projection.plugin_display_edits import read_plugin_edits


def read_display_edits(user: User, session: Session, log: Log) -> dict[str, DisplayEdit]:
    """Return the active display edits by item id. Do not save them.

    An edit stored by Desk overrides the plugin's edit of the same item.
    """
    edits = read_plugin_edits(user, session, log)
    for edit in _fetch_edits(user, session):
        if item := log.outline.items.get(edit.item):
            # A later context edit overrides `edit.text`, until that edit is undone.
            if edit.text and edit.source_checksum != compute_checksum(log.read_text(item)):
                edit.text = ""
            edits[edit.item] = edit
    return edits


@prepare_query
def _fetch_edits(user: User, session: Session) -> QuerySet[DisplayEdit]:
    return DisplayEdit.objects.filter(user=user, session=session)


def copy_display_edits(
    user: User, parent: Session, parent_log: Log, child: Session, child_log: Log, redactor: Redactor
) -> None:
    """Copy the display edits of `user` to `child`, without the text if the item was rewritten."""
    copies = []
    for item_id, edit in read_display_edits(user, parent, parent_log).items():
        if item := child_log.outline.items.get(item_id):
            old_item, text = parent_log.outline.items[item_id], child_log.read_text(item)
            old_text = parent_log.read_text(old_item, old_item.context_location)
            is_current = text == old_text or text == redactor.redact_text(old_text)
            copies.append(
                DisplayEdit(
                    user=user,
                    session=child,
                    item=item_id,
                    text=redactor.redact_json(edit.text) if is_current else "",
                    source_checksum=compute_checksum(text),
                    hidden=edit.hidden,
                    collapsed=edit.collapsed,
                )
            )
    DisplayEdit.objects.bulk_create(copies)


def compute_checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
