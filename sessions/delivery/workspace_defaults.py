"""The model and permission mode with which a new session starts."""

from contextlib import suppress

from config.accounts.models import User
from config.core.errors import DeskError
from sessions.agent.providers import read_provider_config
from sessions.catalog.logs import open_log
from sessions.composer import preconditions
from sessions.models import HAS_LOG, Session


def inherit_run_options(user: User, session: Session) -> None:
    """Copy to the unsaved `session` the options of the latest session of `user` in its workspace."""
    candidates = Session.objects.visible_to(user).filter(
        HAS_LOG, home__owner=user, cwd=session.cwd, is_subagent=False
    )
    if not (previous_session := candidates.order_by("-updated_at").first()):
        return
    with suppress(DeskError):  # the log is unreadable, or its model is no longer set up
        outline, provider_config = open_log(previous_session).outline, read_provider_config()
        session.permission = preconditions.get_permission_mode(previous_session, outline)
        route = preconditions.resolve_route(previous_session, outline, provider_config)
        if route != provider_config.default_route:
            session.route = route.model_dump()
