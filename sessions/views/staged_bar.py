"""Keeps the bar of unapplied changes current in every tab."""

from sessions.event_bus import event_bus
from sessions.models import Session


def notify_staged(session: Session) -> None:
    """Publish that staged changes of `session` may have changed. Each tab then fetches its own."""
    event_bus.publish_event(session.pk, "staged")
