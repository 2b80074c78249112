"""Rename, pin and archive a session."""

from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from sessions import permissions
from sessions.models import Session
from sessions.search import watcher


def update_session(
    user: User,
    session: Session,
    *,
    name: str | None = None,
    pinned: bool | None = None,
    archived: bool | None = None,
) -> None:
    """Store each of `name`, `pinned` and `archived` that is not None. `user` must be the owner.

    A `name` equal to the logged title is stored as "", so that later title changes apply.
    """
    permissions.require_owner(user, session)
    flags = {"pinned": pinned, "archived": archived}
    changes: dict[str, str | bool] = {key: flag for key, flag in flags.items() if flag is not None}
    if name is not None:
        changes["name"] = "" if name == session.title else name
    if not changes:
        raise DeskError(gettext_noop("Nothing to change."))
    queryset = Session.objects.filter(pk=session.pk)
    if name is None:
        queryset.update(**changes)
    else:
        queryset.mark_index_stale(**changes)
    session.refresh_from_db(fields=list(changes))
    watcher.notify_session_changed(session.pk)
