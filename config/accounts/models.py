import hashlib
import logging
import secrets
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from config.core.text import sanitize_text

INVITATION_TTL = timedelta(days=7)
logger = logging.getLogger("config.accounts")


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class User(AbstractUser):
    agent_directories = models.TextField(
        _("directories where this user may run the agent"),
        blank=True,
        help_text=_(
            "One absolute path on each line. Running the agent amounts to a shell on this host, "
            "with everyone's data in reach. Leave this empty to keep it off."
        ),
    )
    has_model_titles = models.BooleanField(default=True, db_default=True, editable=False)
    # Part of the session hash, so incrementing it invalidates the user's cookies.
    credential_version = models.PositiveIntegerField(default=0, editable=False)

    def save(self, **kwargs: Any) -> None:
        """Revoke all tokens and cookies if the password or `is_active` has changed.

        Raise ValidationError if a new `username` differs from another only by case.
        """
        if kwargs.get("update_fields") == ["last_login"]:
            return super().save(**kwargs)
        with transaction.atomic():
            lock_accounts()
            stored_user = User.objects.filter(pk=self.pk).first()
            self._validate_unique_username(stored_user)
            is_revoking = stored_user is not None and self._has_new_credentials(stored_user)
            if stored_user:
                self.credential_version = stored_user.credential_version + is_revoking
            super().save(**kwargs)
            if is_revoking:
                # `update_fields` may have left it out.
                User.objects.filter(pk=self.pk).update(credential_version=self.credential_version)
                for token in self.tokens.all():
                    token.delete_and_audit("system")

    def clean(self) -> None:
        super().clean()
        with transaction.atomic():  # the admin site's outer transaction holds the lock until saved
            lock_accounts()
            self._validate_unique_username(User.objects.filter(pk=self.pk).first())
            if not (self.is_active and self.is_superuser) and self.is_last_administrator():
                raise ValidationError(
                    _("%(name)s is the only active administrator. Make another one first."),
                    params={"name": self.username},
                )

    def get_session_auth_hash(self) -> str:
        password_hash = super().get_session_auth_hash()
        # Version 0 adds nothing, so cookies from before the field existed remain valid.
        version = self.credential_version
        return f"{password_hash}:{version}" if version else password_hash

    def is_last_administrator(self) -> bool:
        """Return whether this user, as stored, is the only active administrator."""
        administrators = User.objects.filter(is_active=True, is_superuser=True)
        return list(administrators.values_list("pk", flat=True)[:2]) == [self.pk]

    def _has_new_credentials(self, stored_user: User) -> bool:
        # Only `set_password` leaves `_password` set: rehashing at sign-in is not a change.
        is_password_set = getattr(self, "_password", None) is not None
        is_password_disabled = stored_user.has_usable_password() and not self.has_usable_password()
        return is_password_set or is_password_disabled or self.is_active != stored_user.is_active

    def _validate_unique_username(self, stored_user: User | None) -> None:
        if stored_user and stored_user.username == self.username:
            return  # release 0.1 allowed names that differ only by case
        for user in find_users_ignoring_case(self.username or ""):  # None if a form rejected it
            if user.pk != self.pk:
                message = _("An account named %(name)s already exists.") % {"name": user.username}
                raise ValidationError({"username": ValidationError(message, code="unique")})

    @property
    def can_run_agent(self) -> bool:
        return not settings.TEAM_MODE or (self.is_active and bool(self.agent_directories.strip()))

    def can_run_agent_in(self, directory: Path) -> bool:
        if not settings.TEAM_MODE:
            return True
        allowed_directories = (Path(line.strip()) for line in self.agent_directories.splitlines())
        return any(
            path.is_absolute() and directory.resolve().is_relative_to(path.resolve())
            for path in allowed_directories
        )


def lock_accounts() -> None:
    """Serialize changes to accounts until the current transaction ends."""
    User.objects.select_for_update(no_key=True).order_by("pk").first()


def find_users_ignoring_case(username: str) -> list[User]:
    """Compare in Python: `iexact` folds only ASCII on SQLite, and by locale on PostgreSQL."""
    folded_name = User.normalize_username(username).casefold()
    users = User.objects.order_by("pk")
    return [
        user for user in users if User.normalize_username(user.username).casefold() == folded_name
    ]


class TokenQuerySet(models.QuerySet["Token"]):
    def issue_token(self, user: User, kind: str, name: str = "", secret: str = "") -> str:
        secret = secret or secrets.token_urlsafe(32)
        fields = {"user": user, "kind": kind, "name": name}
        self.update_or_create(digest=hash_secret(secret), defaults=fields)
        return secret

    def filter_by_secret(self, secret: str, kind: str) -> Self:
        tokens = self.filter(digest=hash_secret(secret), kind=kind).select_related("user")
        if kind == Token.Kind.INVITATION:
            tokens = tokens.filter(created_at__gt=timezone.now() - INVITATION_TTL)
        return tokens.filter(user__is_active=True)


class Token(models.Model):
    """A credential. Only the hash of its secret is stored; the secret is displayed once."""

    class Kind(models.TextChoices):
        LOCAL = "local", _("local sign-in link")
        PERSONAL = "personal", _("personal token")
        INVITATION = "invitation", _("invitation")

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens", verbose_name=_("user"))
    kind = models.CharField(_("kind"), max_length=16, choices=Kind)
    name = models.CharField(_("name"), max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(_("created"), auto_now_add=True)

    objects = TokenQuerySet.as_manager()

    class Meta:
        verbose_name = _("token")
        verbose_name_plural = _("tokens")

    def __str__(self) -> str:
        return self.name or self.get_kind_display()

    def delete_and_audit(self, actor: object) -> None:
        self.delete()
        record_audit_entry(actor, "revoked a token", f"{self.user}: {self}")


class AuditEntry(models.Model):
    """An audited action. It stores names, not foreign keys, so it survives their deletion."""

    created_at = models.DateTimeField(_("time"), auto_now_add=True, db_index=True)
    actor = models.CharField(_("user"), max_length=150)
    action = models.CharField(_("action"), max_length=40)
    subject = models.TextField(_("subject"), blank=True)

    class Meta:
        verbose_name = _("audit entry")
        verbose_name_plural = _("audit trail")

    def __str__(self) -> str:
        return f"{self.actor} {self.action}"


def record_audit_entry(actor: object, action: str, subject: object = "") -> None:
    actor_name, subject_text = sanitize_text(str(actor))[:150], sanitize_text(str(subject))[:1000]
    entry = AuditEntry.objects.create(actor=actor_name, action=action, subject=subject_text)
    # `subject` is not logged: it can be a leaked key that an administrator searched for.
    logger.info("%r %s (audit entry %s)", actor_name, action, entry.pk)


def get_default_owner() -> User | None:
    """Return the owner of DSH_HOME: local mode's only user, or a team's first administrator."""
    user = User.objects.filter(is_superuser=True).order_by("pk").first()
    if user or settings.TEAM_MODE:
        return user
    fields = {"is_superuser": True, "is_staff": True, "password": "!"}
    return User.objects.get_or_create(username="owner", defaults=fields)[0]
