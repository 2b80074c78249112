import secrets

from django.db import models

from config.accounts.models import User
from config.encrypted_fields import EncryptedTextField


class CitedSettings(models.Model):
    """A singleton row, written by the settings page. It is not registered in the admin site."""

    enabled = models.BooleanField(default=False)
    url = models.TextField(blank=True)
    token = EncryptedTextField(blank=True)
    timeout_ms = models.PositiveIntegerField(default=30_000)
    plain_http_hosts = models.TextField(blank=True)

    def __str__(self) -> str:
        return "Cited"


def new_thread_id() -> str:
    """Return an unguessable id, because Cited's ids are server-wide and have no access control."""
    return secrets.token_hex(16)


class Thread(models.Model):
    """A user's current conversation with Cited."""

    user = models.OneToOneField(User, models.CASCADE)
    cited_id = models.CharField(max_length=64, default=new_thread_id)

    def __str__(self) -> str:
        return f"thread-{self.pk}"


class Exchange(models.Model):
    thread = models.ForeignKey(Thread, models.CASCADE, related_name="exchanges")
    question = models.TextField()
    reply = models.JSONField()  # a serialized schemas.AskReply

    def __str__(self) -> str:
        return self.question
