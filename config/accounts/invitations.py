"""Single-use links that set a password: for a new account, or to reset an existing one."""

from django.conf import settings
from django.db import transaction
from django.urls import reverse

from config.accounts.models import (
    Token,
    User,
    find_users_ignoring_case,
    lock_accounts,
    record_audit_entry,
)
from config.core.errors import ConflictError, DeskError, gettext_noop


@transaction.atomic
def invite_user(actor: User, username: str) -> str:
    """Create an account and return its link. Inviting again replaces an unused link."""
    lock_accounts()
    user = _find_user(username)
    if user is None:
        user = User.objects.create_user(username)
    elif user.username != username or not _is_pending(user):
        raise ConflictError(
            gettext_noop(
                "An account named %(name)s already exists. "
                "Choose another name, or use “Reset a password”."
            ),
            name=user.username,
        )
    record_audit_entry(actor, "invited", user)
    return _issue_link(user)


@transaction.atomic
def create_reset_link(actor: User, username: str) -> str:
    lock_accounts()
    user = User.objects.filter(username=username).first()
    if user is None:
        raise DeskError(gettext_noop("There is no account named %(name)s."), name=username)
    if not user.is_active:
        raise DeskError(gettext_noop("That account is switched off. Make it active first."))
    record_audit_entry(actor, "made a reset link", user)
    return _issue_link(user)


def get_invitation(secret: str) -> Token:
    if token := Token.objects.filter_by_secret(secret, Token.Kind.INVITATION).first():
        return token
    raise DeskError(gettext_noop("This invitation was used or has expired. Ask for a new one."))


@transaction.atomic
def accept_invitation(secret: str, password: str) -> User:
    """Set the password, which revokes the user's tokens and cookies."""
    lock_accounts()
    token = get_invitation(secret)
    token.delete()
    user = token.user
    record_audit_entry(user, "set a password", user)
    user.set_password(password)
    user.save()
    return user


def _find_user(username: str) -> User | None:
    """Return the user named `username` in any letter case, preferring an exact match."""
    users = find_users_ignoring_case(username)
    return min(users, key=lambda user: user.username != username, default=None)


def _is_pending(user: User) -> bool:
    """Return whether `user` was invited, and nobody has used the account yet."""
    is_used = user.last_login is not None or user.has_usable_password()
    return (
        user.is_active and not is_used and user.tokens.filter(kind=Token.Kind.INVITATION).exists()
    )


def _issue_link(user: User) -> str:
    user.tokens.filter(kind=Token.Kind.INVITATION).delete()
    secret = Token.objects.issue_token(user, Token.Kind.INVITATION)
    return settings.PUBLIC_URL.removesuffix(settings.URL_PREFIX) + reverse("join", args=[secret])
