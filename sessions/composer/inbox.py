"""Preserves the prompts in DSH's own queue, which opening or stopping a session empties.

A crash, quitting DSH, or Stop after steering leaves a prompt there. It must be neither lost nor sent
without confirmation, so it becomes a pending message in Desk's outbox.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from config.accounts.models import User
from sessions.composer import drafts, outbox
from sessions.log.events import Message
from sessions.log.reader import Log
from sessions.models import OutgoingMessage, Session


def list_unread_texts(session: Session, log: Log) -> list[str]:
    """Return the prompts in DSH's queue, except those that the outbox has reclaimed."""
    if not (entries := log.outline.queued_prompts):
        return []
    rows = session.outgoing.filter(message_id__in=[entry.id for entry in entries])
    reclaimed_rows = rows.filter(status=OutgoingMessage.Status.SENT)
    reclaimed_ids = set(reclaimed_rows.values_list("message_id", flat=True))
    pairs = zip(entries, log.read_queued_texts(), strict=False)  # no texts if one is malformed
    return [text for entry, text in pairs if entry.id not in reclaimed_ids]


@contextmanager
def preserve_prompts(user: User, session: Session, log: Log) -> Iterator[None]:
    """Copy DSH's queued prompts to the outbox before the block can discard them.

    A prompt that Desk sent is in the outbox already. Any other is assigned to `user`.
    """
    for raw_prompt in log.read_queued_prompts():
        prompt = Message.model_validate(raw_prompt)
        if not session.outgoing.filter(message_id=prompt.id).exists():
            content = raw_prompt["content"]
            message = drafts.rebuild_draft_message(
                user, session, session, log, content, prompt.text
            )
            nonce = hashlib.sha256(f"{session.pk} {prompt.id}".encode()).hexdigest()
            with suppress(outbox.DuplicateMessageError):
                status = OutgoingMessage.Status.SENDING
                outbox.create_message(user, session, message, nonce, prompt.id, status)
    try:
        yield
    finally:
        outbox.reconcile_messages(session)
