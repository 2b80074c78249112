"""Preconditions for editing or continuing a session in place, and its next turn's options."""

import os
from pathlib import Path

from config.accounts.models import User
from config.core.errors import ConflictError, DeskError, gettext_noop
from sessions import permissions
from sessions.agent import locks
from sessions.agent.errors import ForkRequiredError, ModelUnavailableError
from sessions.agent.providers import ProviderConfig
from sessions.agent.run_manager import run_manager
from sessions.composer import log_validation
from sessions.log import layout
from sessions.log.events import FORMAT_VERSION, Header, Route
from sessions.log.outline import Item, Outline
from sessions.models import Home, Session


class DirectoryRequiredError(ForkRequiredError):
    """The workspace is unusable. A fork can continue in a directory that the user chooses."""


class ModelRequiredError(ConflictError):
    """No model provider is configured."""


class ProviderChangeError(ConflictError):
    """The session's provider is not configured, and switching needs the user's confirmation."""


class MissingImageError(ConflictError):
    """An image in the context is missing from DSH's attachment directory."""


def get_edit_error(user: User, session: Session, outline: Outline) -> ForkRequiredError | None:
    """Return the error that prevents editing `session` in place, or None.

    This starts no runtime. `writability.find_write_error` adds the checks that need one.
    """
    if outline.is_subagent:
        return ForkRequiredError(gettext_noop("A subagent's session is read-only."))
    if session.home.kind == Home.Kind.PUSHED:
        return ForkRequiredError(gettext_noop("This is a read-only mirror of a pushed session."))
    if not permissions.can_edit(user, session):
        return ForkRequiredError(gettext_noop("This session is shared with you for reading."))
    if layout.find_sqlite_store(session.home.directory):
        return ForkRequiredError(
            gettext_noop(
                "DSH keeps its sessions in a SQLite store: this log may be stale, and DSH would not "
                "read a change to it. A fork is stored by Desk, and DSH does not list it."
            )
        )
    return _find_log_error(outline) or _find_file_error(session)


def _find_log_error(outline: Outline) -> ForkRequiredError | None:
    header = outline.header
    if header.version != FORMAT_VERSION:
        return ForkRequiredError(
            gettext_noop(
                "This log is in format %(version)s, and the runtime continues only format 4."
            ),
            version=header.version,
        )
    if outline.corruption_warning:
        return ForkRequiredError(
            outline.corruption_warning.template, **outline.corruption_warning.values
        )
    if outline.newer_feature:
        return ForkRequiredError(
            gettext_noop("A newer DSH wrote this log: Desk's runtime refuses its “%(name)s”."),
            name=outline.newer_feature,
        )
    if unknown_name := outline.unknown_event or _find_unknown_header_field(header):
        return ForkRequiredError(
            gettext_noop("A newer DSH or a plugin logged “%(name)s”, which the runtime refuses."),
            name=unknown_name,
        )
    if header.cwd and not Path(header.cwd).is_absolute():
        return DirectoryRequiredError(
            gettext_noop("The workspace %(path)s belongs to another system."), path=header.cwd
        )
    if outline.transcript_ids and _is_system_prompt_missing(outline):
        return ForkRequiredError(
            gettext_noop("This log has no system prompt, and one more turn would break it.")
        )
    return None


def _find_file_error(session: Session) -> ForkRequiredError | None:
    if not session.log_path:
        return None
    path = session.log_file
    if error := log_validation.get_cached_error(path):
        return error
    if path.exists() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        return ForkRequiredError(gettext_noop("The log %(path)s is read-only."), path=path)
    if run_manager.has_run(session):
        return None
    if alias := locks.find_locked_alias(session.home.directory, session.log_path):
        return locks.LockError(
            gettext_noop(
                "This session is in use by a DSH whose home is spelled %(path)s. "
                "Start Desk with exactly that DSH_HOME, quit DSH, or use a fork."
            ),
            path=alias,
        )
    if locks.is_run_locked(session.pk) and not run_manager.has_run(session):
        return locks.RunLockedError()
    return None


def get_send_error(user: User, session: Session, outline: Outline) -> DeskError | None:
    """Return the error that prevents `user` from sending a prompt to `session`, or None."""
    if not permissions.can_run_agent(user):
        return permissions.PermissionDeniedError(
            gettext_noop("An administrator has to let you run the agent on this host.")
        )
    edit_error = get_edit_error(user, session, outline)
    if directory_error := get_directory_error(user, outline.settings.cwd or ""):
        if outline.newer_feature and permissions.can_use_directory(
            user, outline.settings.cwd or ""
        ):
            return (
                DirectoryRequiredError(  # restoring the directory would not make the log writable
                    gettext_noop(
                        "A newer DSH wrote this log: Desk's runtime refuses its “%(name)s”. "
                        "The directory %(path)s is not on this machine."
                    ),
                    name=outline.newer_feature,
                    path=outline.settings.cwd,
                )
            )
        return edit_error if isinstance(edit_error, DirectoryRequiredError) else directory_error
    if edit_error:
        return edit_error
    if affected_items := find_items_with_missing_images(session, outline):
        return MissingImageError(
            gettext_noop(
                "The image %(digest)s in turn %(turn)s is missing from DSH's attachments."
            ),
            digest=_find_missing_digests(session, affected_items[0])[0][:12],
            turn=affected_items[0].turn,
        )
    return None


def get_directory_error(user: User, cwd: str) -> DirectoryRequiredError | None:
    """Return the error that prevents `user` from running the agent in `cwd`, or None."""
    if not cwd:
        return DirectoryRequiredError(gettext_noop("The agent needs a directory to work in."))
    if Path(cwd).is_absolute() and not permissions.can_use_directory(user, cwd):
        return DirectoryRequiredError(
            gettext_noop("You may not run the agent in %(path)s."), path=cwd
        )
    if not permissions.is_local_directory(cwd):
        return DirectoryRequiredError(
            gettext_noop("The directory %(path)s is not on this machine."), path=cwd
        )
    return None


def find_items_with_missing_images(session: Session, outline: Outline) -> list[Item]:
    image_items = (item for item in outline.items.values() if item.images and item.is_in_context)
    return [item for item in image_items if _find_missing_digests(session, item)]


def get_permission_mode(session: Session, outline: Outline) -> str:
    """Return the permission mode for the next turn of `session`.

    DSH's "full access" mode also disables approvals, so it is never inherited from the log.
    """
    logged_mode = "read-only" if outline.settings.permission == "read-only" else "workspace-write"
    return session.permission or logged_mode


def get_selected_route(session: Session, outline: Outline) -> Route | None:
    """Return `session.route`, which is set until a request logs it, or else the logged route."""
    return Route.model_validate(session.route) if session.route else outline.settings.route


def resolve_route(session: Session, outline: Outline, provider_config: ProviderConfig) -> Route:
    """Return the route for the next turn.

    Raise ModelRequiredError, ModelUnavailableError or ProviderChangeError if there is none.
    """
    route, default_route = get_selected_route(session, outline), provider_config.default_route
    if route and route.provider in provider_config.providers:
        model_ids = provider_config.get_listed_model_ids(route.provider)
        if model_ids and route.model not in model_ids:
            raise ModelUnavailableError(route)
        return route
    if default_route is None:
        raise ModelRequiredError(
            gettext_noop("No model is set up. Add a key in the settings, or set DEEPSEEK_API_KEY.")
        )
    if route is None or not route.provider:
        return default_route
    raise ProviderChangeError(
        gettext_noop(
            "This session ran on %(old)s, which is not set up here. "
            "Going on would send the whole conversation to %(new)s."
        ),
        old=route.provider,
        new=f"{default_route.provider}/{default_route.model}",
    )


def _find_missing_digests(session: Session, item: Item) -> list[str]:
    home = session.home.directory
    return [
        digest
        for digest in item.images
        if digest and not layout.get_image_path(home, digest).is_file()
    ]


def _find_unknown_header_field(header: Header) -> str:
    return next(iter(header.model_extra or ()), "") or (header.origin or "")


def _is_system_prompt_missing(outline: Outline) -> bool:
    first_node = next(outline.iter_surface(), None)
    return bool(
        first_node
        and first_node.item_ids
        and outline.items[first_node.item_ids[0]].kind != "system"
    )
