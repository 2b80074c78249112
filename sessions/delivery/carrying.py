"""Copies a chip to the draft of another session, or of a new one."""

from django.db import transaction

from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from quotes import store
from sessions.catalog.logs import open_log
from sessions.composer import code_quotes, drafts
from sessions.composer.chips import Chip, CodeChip
from sessions.delivery import sending
from sessions.models import Session


def copy_chip(user: User, chip: Chip, source: Session | None, target: Session | str) -> Session:
    """Append `chip` to the draft of `target`, and return that session.

    A string `target` is the working directory of a new session. `source` is the session whose log
    may hold the only copy of a code chip's snapshot.
    """
    if isinstance(chip, CodeChip):
        _store_snapshot(user, chip, source)
    with transaction.atomic():
        session = sending.create_session(user, target) if isinstance(target, str) else target
        drafts.append_chip(user, session, chip)
    return session


def _store_snapshot(user: User, chip: CodeChip, source: Session | None) -> None:
    snippet = (
        code_quotes.find_snapshot(user, open_log(source), chip.id)
        if source
        else store.load_snapshot(user, chip.id)
    )
    if snippet is None:
        raise DeskError(
            gettext_noop("The snapshot of %(headers)s is gone, so its code is not sent."),
            headers=chip.label,
        )
    store.save_snapshot(user, snippet, token=chip.id)
