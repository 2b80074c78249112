"""Retry and Edit and resend: forks before a turn, and optionally sends that turn's prompt."""

from config.accounts.models import User
from sessions.delivery import submitting
from sessions.models import Session
from sessions.projection import applying


def retry_turn(user: User, session: Session, options: applying.TurnForkOptions) -> Session:
    """Return the fork. Its draft is sent if `options.prompt_action` is "send"."""
    fork = applying.fork_before_turn(user, session, options)
    if options.prompt_action == "send":
        submitting.submit_saved_draft(user, fork)
    return fork
