"""Records which submissions of a draft the server accepted.

A browser that gets no response to a submission asks for its outcome later. If the submission has
not arrived by then, it is cancelled. So the text is never both sent and kept as a draft.
"""

import hashlib

from django.db import transaction

from config.accounts.models import User
from sessions.composer import drafts
from sessions.composer.chips import CodeChip, DraftMessage
from sessions.composer.outbox import DuplicateMessageError
from sessions.models import OutgoingMessage, Session
from sessions.models.messages import SubmissionReceipt


def compute_nonce(user: User, session: Session, message: DraftMessage, revision: int | None) -> str:
    """Return the idempotency key for `message` at `revision`, or "" if `revision` is None."""
    if revision is None:
        return ""
    identity = f"{user.pk} {session.pk} {revision} {message.model_dump_json()}"
    return hashlib.sha256(identity.encode()).hexdigest()


def check_unresolved(nonce: str) -> None:
    """Raise DuplicateMessageError if `nonce` was accepted, or DraftConflictError if cancelled."""
    if _is_accepted(nonce):
        raise DuplicateMessageError
    if SubmissionReceipt.objects.filter(nonce=nonce).exists():
        raise drafts.DraftConflictError


def accept_submission(
    user: User, session: Session, message: DraftMessage, revision: int | None
) -> str:
    """Store a receipt and return its nonce. Call this in the transaction that moves `message`."""
    draft, nonce = drafts.lock_draft(user, session), compute_nonce(user, session, message, revision)
    if revision is not None:
        check_unresolved(nonce)
        draft.receipts.create(
            nonce=nonce,
            revision=revision,
            text_length=len(message.text),
            chip_count=len(message.chips),
        )
    return nonce


def delete_receipt(nonce: str) -> None:
    SubmissionReceipt.objects.filter(nonce=nonce).delete()


def resolve_submission(user: User, session: Session, message: DraftMessage, revision: int) -> bool:
    """Return whether the submission was accepted. If it was not, record it as cancelled."""
    nonce = compute_nonce(user, session, message, revision)
    with transaction.atomic():
        draft = drafts.lock_draft(user, session)
        if _is_accepted(nonce):
            return True
        draft.receipts.get_or_create(nonce=nonce, revision=revision, is_accepted=False)
        if draft.revision == revision:  # the same text needs a new nonce to be submitted again
            draft.revision += 1
            draft.save(update_fields=["revision"])
    return False


def remove_submitted_prefix(
    user: User, session: Session, message: DraftMessage, revision: int
) -> DraftMessage:
    """Return `message` without the prefix, if any, that was submitted at `revision`."""
    receipts = SubmissionReceipt.objects.filter(
        draft__user=user, draft__session=session, revision=revision, is_accepted=True
    )
    sizes = {(len(message.text), len(message.chips))}  # a submission to release 0.1 has no receipt
    sizes.update(receipts.values_list("text_length", "chip_count"))
    for text_length, chip_count in sorted(sizes, reverse=True):
        prefix = DraftMessage(text=message.text[:text_length], chips=message.chips[:chip_count])
        if _is_accepted(compute_nonce(user, session, prefix, revision)):
            text = message.text[text_length:]
            reused_chips = [
                chip for chip in prefix.chips if isinstance(chip, CodeChip) and chip.marker in text
            ]
            return DraftMessage(text=text, chips=(*reused_chips, *message.chips[chip_count:]))
    return message


def _is_accepted(nonce: str) -> bool:
    return (
        SubmissionReceipt.objects.filter(nonce=nonce, is_accepted=True).exists()
        or OutgoingMessage.objects.filter(nonce=nonce).exists()
    )
