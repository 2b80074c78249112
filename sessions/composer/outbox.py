"""The status of outgoing messages. Every transition is a conditional UPDATE or DELETE.

    pending -> queued -> sending -> sent
       ^---------+---------+

A message keeps its text until the log holds it under `message_id`. So after a crash at any point,
`reconcile_messages` can tell from the log whether it was sent.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils.translation import get_language
from filelock import BaseFileLock, FileLock, Timeout

from config import limits
from config.accounts.models import User
from config.core.errors import ConflictError, DeskError, gettext_noop
from config.prepared_queries import prepare_query
from quotes import store
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.composer import uploads
from sessions.composer.chips import DraftMessage
from sessions.event_bus import event_bus
from sessions.log.fold import DEQUEUED_INBOX_KEY
from sessions.models import OutgoingMessage, Session

Status = OutgoingMessage.Status
WAITING_STATUSES = (Status.PENDING, Status.QUEUED)
IS_UNCONFIRMED = ~Q(status=Status.SENT) & ~Q(message_id="")


class DuplicateMessageError(ConflictError):
    def __init__(self) -> None:
        super().__init__(gettext_noop("That message has been sent already."))


class MessageNotWaitingError(ConflictError):
    def __init__(self) -> None:
        super().__init__(gettext_noop("That message has been sent or put back already."))


def create_message(
    user: User,
    session: Session,
    message: DraftMessage,
    nonce: str = "",
    message_id: str = "",
    status: str = Status.PENDING,
) -> OutgoingMessage:
    """Store `message`. Raise DuplicateMessageError if `nonce` has been used."""
    try:
        with transaction.atomic():
            outgoing = session.outgoing.create(
                user=user,
                nonce=nonce or uuid.uuid4().hex,
                message=message.model_dump_json(),
                message_id=message_id,
                status=status,
                language="zh" if (get_language() or "").startswith("zh") else "en",
            )
            store.set_holds(user, str(outgoing), message.snapshot_ids)
    except IntegrityError:
        raise DuplicateMessageError from None
    return outgoing


def check_capacity(user: User, session: Session) -> None:
    if get_waiting_messages(user, session).count() >= limits.MAX_QUEUED_MESSAGES:
        raise ConflictError(
            gettext_noop("At most %(limit)s messages can wait."), limit=limits.MAX_QUEUED_MESSAGES
        )


def get_waiting_messages(user: User, session: Session) -> QuerySet[OutgoingMessage]:
    messages = OutgoingMessage.objects.filter(user=user, session=session)
    return messages.filter(status__in=WAITING_STATUSES).order_by("pk")


fetch_waiting_messages = prepare_query(get_waiting_messages)


def get_queued_messages(session: Session) -> QuerySet[OutgoingMessage]:
    """Return the messages that this process sends automatically when the turn ends."""
    messages = session.outgoing.filter(status=Status.QUEUED, queued_by=run_manager.instance_id)
    return messages.select_related("user").order_by("pk")


def enqueue_message(outgoing: OutgoingMessage) -> None:
    _update_waiting(outgoing, status=Status.QUEUED, queued_by=run_manager.instance_id)


def pause_messages(messages: QuerySet[OutgoingMessage]) -> None:
    """Change the queued rows in `messages` to pending, so that they are not sent automatically."""
    messages.filter(status=Status.QUEUED).update(status=Status.PENDING)


def withdraw_message(outgoing: OutgoingMessage) -> DraftMessage:
    """Delete `outgoing` and return its content.

    Raise MessageNotWaitingError unless its status is pending or queued.
    """
    with transaction.atomic():
        if not _filter_waiting(outgoing).delete()[0]:
            raise MessageNotWaitingError
        store.set_holds(outgoing.user, str(outgoing), ())
        transaction.on_commit(lambda: event_bus.publish_event(outgoing.session_id, "changed"))
    return DraftMessage.model_validate_json(outgoing.message)


@contextmanager
def deliver_message(session: Session, outgoing: OutgoingMessage) -> Iterator[str]:
    """Mark `outgoing` as sending, and yield the message id that the log must record."""
    message_id = str(uuid.uuid4())
    try:
        with _get_delivery_lock(session):
            _update_waiting(outgoing, status=Status.SENDING, message_id=message_id)
            yield message_id
    finally:
        reconcile_messages(session)
        event_bus.publish_event(session.pk, "changed")


def mark_sent(outgoing: OutgoingMessage) -> None:
    upload_ids = DraftMessage.model_validate_json(outgoing.message or "{}").upload_ids
    with transaction.atomic():
        unsent_rows = OutgoingMessage.objects.filter(pk=outgoing.pk).exclude(status=Status.SENT)
        if unsent_rows.update(status=Status.SENT, message=""):
            uploads.delete_unused_uploads(outgoing.user, upload_ids)
            store.set_holds(outgoing.user, str(outgoing), ())


@prepare_query
def _fetch_unconfirmed_pks(session: Session) -> QuerySet[OutgoingMessage, tuple[int]]:
    return OutgoingMessage.objects.filter(IS_UNCONFIRMED, session=session).values_list("pk")


def reconcile_messages(session: Session) -> None:
    """Set the status of each message that was handed to a runtime according to the log.

    Pending ones are checked too: DSH, or a runtime that outlived Desk, may have logged one since.
    """
    if not _fetch_unconfirmed_pks(session):
        return
    unconfirmed_messages = session.outgoing.filter(IS_UNCONFIRMED)
    # During a delivery, the log does not hold the message yet. An unreadable log is skipped too.
    with suppress(Timeout, DeskError), _get_delivery_lock(session).acquire(timeout=0):
        outline = open_log(session).outline
        inbox_ids = {entry.id for entry in outline.queued_prompts}
        # Stop or a failure ended the turn that took these from DSH's queue, before it logged them.
        dropped_ids = {
            entry.id
            for entry in outline.inbox.get(DEQUEUED_INBOX_KEY, ())
            if not outline.is_turn_open
        }
        for outgoing in unconfirmed_messages.select_related("user"):
            if f"{outgoing.message_id}.0" in outline.items:
                mark_sent(outgoing)
            elif outgoing.message_id in dropped_ids:
                _reclaim_message(outgoing)
            elif outgoing.status == Status.SENDING and outgoing.message_id not in inbox_ids:
                unconfirmed_messages.filter(pk=outgoing.pk).update(status=Status.PENDING)
                event_bus.publish_event(session.pk, "changed")


@transaction.atomic
def _reclaim_message(outgoing: OutgoingMessage) -> None:
    """Make `outgoing` pending. An empty row keeps its id, so the log's copy is not listed too."""
    sending_rows = OutgoingMessage.objects.filter(pk=outgoing.pk, status=Status.SENDING)
    if sending_rows.update(status=Status.PENDING, message_id=""):
        OutgoingMessage.objects.create(
            user=outgoing.user,
            session_id=outgoing.session_id,
            nonce=uuid.uuid4().hex,
            message_id=outgoing.message_id,
            status=Status.SENT,
        )
        transaction.on_commit(lambda: event_bus.publish_event(outgoing.session_id, "changed"))


def _filter_waiting(outgoing: OutgoingMessage) -> QuerySet[OutgoingMessage]:
    return OutgoingMessage.objects.filter(pk=outgoing.pk, status__in=WAITING_STATUSES)


def _update_waiting(outgoing: OutgoingMessage, **fields: str) -> None:
    if not _filter_waiting(outgoing).update(**fields):
        raise MessageNotWaitingError


def _get_delivery_lock(session: Session) -> BaseFileLock:
    """Return a lock that spans processes, since a command can send while the server runs."""
    return FileLock(Path(settings.DATA_DIR, "locks", f"delivery-{session.pk}.lock"))
