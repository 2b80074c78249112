"""Read and write a user's display edits, which do not change the log or the model's context."""

from typing import NamedTuple

from django.utils.translation import gettext

from config.accounts.models import User
from config.core.errors import gettext_noop
from config.core.text import sanitize_text
from sessions.editing.redaction import list_withheld_summary_ids
from sessions.log.outline import Item, LogWarning
from sessions.log.reader import Log
from sessions.models import DisplayEdit, Session
from sessions.projection.display_edits import compute_checksum, read_display_edits
from sessions.projection.plugin_display_edits import get_plugin_error


class DisplayOverride(NamedTuple):
    """One user's display settings for an item. An empty `text` means the logged text."""

    text: str = ""
    hidden: bool = False
    collapsed: bool = False

    @property
    def is_folded(self) -> bool:
        return self.hidden or self.collapsed


NO_OVERRIDE = DisplayOverride()


def get_overrides(user: User, session: Session, log: Log) -> dict[str, DisplayOverride]:
    edits = read_display_edits(user, session, log).values()
    overrides = {e.item: DisplayOverride(e.text, e.hidden, e.collapsed) for e in edits}
    for summary_id in list_withheld_summary_ids(log):  # a removal cannot edit an undone summary
        text = gettext("This summary is not shown, because it holds a text that was removed.")
        overrides[summary_id] = overrides.get(summary_id, NO_OVERRIDE)._replace(text=text)
    return overrides


def set_override(
    user: User, session: Session, log: Log, item: Item, override: DisplayOverride
) -> None:
    text = log.read_text(item)
    replacement_text = (
        "" if override.text == text.replace("\r\n", "\n") else sanitize_text(override.text)
    )
    fields = override._asdict() | {
        "text": replacement_text,
        "source_checksum": compute_checksum(text),
    }
    DisplayEdit.objects.update_or_create(user=user, session=session, item=item.id, defaults=fields)


def get_plugin_warning(user: User, session: Session) -> LogWarning | None:
    """Return a warning if chat-edits.json is invalid for `session`, else None.

    Without it, items that `user` hid with the plugin would reappear unexplained.
    """
    if error := get_plugin_error(user, session):
        template = gettext_noop("Display edits in chat-edits.json are left out: %(reason)s")
        return LogWarning(template, {"reason": error})
    return None
