"""Keeps the checkpoints of inherited turns when the session that ran those turns is deleted."""

from contextlib import suppress

from django.db.models import Q

from config.core.errors import DeskError
from sessions.catalog.logs import open_log
from sessions.checkpoints import changes
from sessions.models import Session


def transfer_to_forks(deleted_sessions: list[Session]) -> None:
    """Reassign each checkpoint and revert of `deleted_sessions` to a fork that has its turn."""
    deleted_pks = {session.pk for session in deleted_sessions}
    for session in deleted_sessions:
        if not session.checkpoints.exists() and not session.reverted_changes.exists():
            continue
        # Forks keep message ids, so this also finds those whose parent was deleted earlier.
        forks = Session.objects.filter(
            Q(parent=session) | Q(first_item_id=session.first_item_id),
            has_inherited_events=True,
            is_subagent=False,
            is_missing=False,
        )
        for fork in forks.exclude(pk__in=deleted_pks).select_related("home__owner"):
            with suppress(DeskError):  # the fork's log is unreadable
                outline = open_log(fork).outline
                items = list(outline.iter_transcript())
                inherited = changes.find_checkpoints(fork.home.owner, fork, outline, items)
                pks = [checkpoint.pk for checkpoint in inherited.values()]
                session.checkpoints.filter(pk__in=pks).update(session=fork)
                message_ids = {item.message_id for item in items}
                reverts = session.reverted_changes.values_list("pk", "turn_key")
                pks = [pk for pk, turn_key in reverts if turn_key in message_ids]
                session.reverted_changes.filter(pk__in=pks).update(session=fork)
