"""Saves a browser's copy of a draft, which may derive from an older revision."""

from collections.abc import Sequence
from typing import Literal

from django.db import transaction

from config.accounts.models import User
from sessions.composer import drafts, merging, receipts
from sessions.composer.chips import DraftMessage
from sessions.models import Session

type ConflictStrategy = Literal["", "both", "mine"]


def sync_draft(
    user: User,
    session: Session,
    message: DraftMessage,
    revision: int | None,
    strategy: ConflictStrategy = "",
    bases: Sequence[DraftMessage] = (),
    *,
    is_new: bool = False,
) -> tuple[DraftMessage, int]:
    """Save `message`, and return the resulting draft and its revision.

    If the stored draft is no longer at `revision`, `strategy` applies: "both" merges, "mine"
    overwrites, and "" raises DraftConflictError. A prefix of `message` that was submitted at
    `revision` is removed, unless `is_new` is true: `message` was typed into an empty composer.
    """
    with transaction.atomic():
        drafts.lock_draft(user, session)
        stored_draft, stored_revision = drafts.load_draft(user, session)
        if revision != stored_revision:
            if revision is not None and not is_new:
                remainder = receipts.remove_submitted_prefix(user, session, message, revision)
                if remainder != message:
                    message, strategy, bases = remainder, strategy or "both", ()
            if strategy == "both":
                message = merging.merge_messages(stored_draft, message, bases)
        return message, drafts.save_draft(user, session, message, None if strategy else revision)
