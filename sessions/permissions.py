"""Permission rules for sessions. `Session.objects.visible_to` decides read access."""

from pathlib import Path

from django.db.models import QuerySet

from config.accounts.models import User, get_default_owner
from config.core.errors import DeskError, gettext_noop
from sessions.models import Home, Session
from sessions.models.sessions import prepare_visibility_query


class PermissionDeniedError(DeskError):
    status = 403


def is_owner(user: User, session: Session) -> bool:
    return is_home_owner(user, session.home)


def is_home_owner(user: User, home: Home) -> bool:
    return home.owner_id == user.pk


def can_view_dsh_home(user: User) -> bool:
    """Return whether `user` may see the path of DSH_HOME and the warnings about its store."""
    return user.is_superuser


def can_read_plugin_snapshots(user: User) -> bool:
    """Return whether `user` may read the code quote plugin's file, which belongs to the host."""
    return user == get_default_owner()


def can_run_agent(user: User) -> bool:
    """Return whether `user` may run the agent in at least one directory."""
    return user.can_run_agent


def can_edit(user: User, session: Session) -> bool:
    if not user.is_active:
        return False
    return is_owner(user, session) or bool(_fetch_editable_pk(user, session))


@prepare_visibility_query
def _fetch_editable_pk(user: User, session: Session) -> QuerySet[Session, tuple[int]]:
    sessions = Session.objects.visible_to(user, require_edit=True)
    return sessions.filter(pk=session.pk).values_list("pk")


def can_use_directory(user: User, directory: str) -> bool:
    """Return whether `user` may run the agent in `directory`, which need not exist."""
    path = Path(directory)
    is_valid = path.is_absolute() and "\0" not in directory
    return is_valid and can_run_agent(user) and user.can_run_agent_in(path)


def can_control_run(user: User, session: Session) -> bool:
    """Return whether `user` may send prompts and answer approvals, both of which run commands."""
    return can_use_directory(user, session.cwd) and can_edit(user, session)


def can_stop_run(user: User, session: Session) -> bool:
    return user.is_superuser or can_control_run(user, session)


def can_change_run_options(user: User, session: Session) -> bool:
    """Return whether `user` may set the model and the permission mode of later turns.

    If the workspace is not on this machine, the options apply only to the owner's forks.
    """
    if not is_local_directory(session.cwd):
        return can_run_agent(user) and is_owner(user, session)
    return can_control_run(user, session)


def get_readable_workspace(user: User, session: Session) -> Path | None:
    """Return `session.cwd` if `user` may read files in it. The path from the log is untrusted."""
    is_readable = can_use_directory(user, session.cwd) and is_local_directory(session.cwd)
    return Path(session.cwd) if is_readable else None


def is_local_directory(directory: str) -> bool:
    return Path(directory).is_absolute() and Path(directory).is_dir()


def require_owner(user: User, session: Session) -> None:
    if not is_owner(user, session):
        raise PermissionDeniedError(gettext_noop("Only the session's owner can do that."))


def require_agent_permission(is_permitted: bool) -> None:
    if not is_permitted:
        raise PermissionDeniedError(gettext_noop("You may not run the agent in this session."))
