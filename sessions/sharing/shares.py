"""Grants and revokes permission to read or edit a session."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.db.models import Q

from config.accounts.models import User, record_audit_entry
from config.accounts.signals import access_revoked
from config.core.errors import ConflictError, gettext_noop
from sessions import permissions
from sessions.models import Session, Share


def grant_share(actor: User, session: Session, user: User | None, *, can_edit: bool) -> None:
    """Share `session` with `user`, or with the whole team if `user` is None."""
    permissions.require_owner(actor, session)
    if session.is_subagent:
        raise ConflictError(gettext_noop("A subagent's session is shared along with its parent."))
    with _update_shares(session):
        session.shares.filter(Q(user=user)).delete()
        session.shares.create(user=user, can_edit=can_edit)
        access_level = "edit" if can_edit else "read"
        record_audit_entry(
            actor,
            "shared",
            f"{session.audit_reference} with {_format_grantee(user)} to {access_level}",
        )


def revoke_share(actor: object, share: Share) -> None:
    with _update_shares(share.session):
        Share.objects.filter(pk=share.pk).delete()
        record_audit_entry(
            actor,
            "revoked a share",
            f"{share.session.audit_reference} from {_format_grantee(share.user)}",
        )


@contextmanager
def _update_shares(session: Session) -> Iterator[None]:
    """Lock `session` for a change to its shares, then copy them to its subagents."""
    with transaction.atomic():
        Session.objects.select_for_update(no_key=True).filter(pk=session.pk).exists()
        yield
        Share.objects.copy_to_subagents(session)
        transaction.on_commit(lambda: access_revoked.send(None))


def _format_grantee(user: User | None) -> str:
    return user.get_username() if user else "the team"
