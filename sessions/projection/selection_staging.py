"""Stages one action for all the items that are selected in the Context pane."""

from collections.abc import Sequence

from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from sessions.editing.changes import Change, is_item_retained
from sessions.editing.trimming import trim_text
from sessions.log.outline import Item
from sessions.models import Session
from sessions.projection.staged_state import lock_staged
from sessions.projection.staging import add_changes


def stage_item_trims(user: User, session: Session, items: Sequence[Item]) -> None:
    """Stage a trim of each of `items` that is long enough and not staged for deletion."""
    with lock_staged(user, session) as staged:
        current_items = (staged.log.get_item(item.id) for item in items)
        changes = [
            Change(item.id, "trim")
            for item in current_items
            if is_item_retained(item, staged.versions)
            and trim_text(item, text := staged.get_text(item)) != text
        ]
        if not changes:
            raise DeskError(gettext_noop("The selected rows are already too short to trim."))
        add_changes(user, session, staged, changes)


def stage_item_deletes(user: User, session: Session, items: Sequence[Item]) -> None:
    """Stage the deletion of `items`. A call is deleted through its result, so they unstage as one."""
    item_ids = {item.id for item in items}
    with lock_staged(user, session) as staged:
        changes = [
            Change(item.id, "delete")
            for item in items
            if not (item.kind == "tool_call" and item.paired_item_id in item_ids)
            and is_item_retained(staged.log.get_item(item.id), staged.versions)
        ]
        add_changes(user, session, staged, changes)
