"""Messages that are not in a log yet."""

from django.db import models

from config.accounts.models import User
from sessions.models.sessions import Session


class Draft(models.Model):
    user = models.ForeignKey(User, models.CASCADE)
    session = models.ForeignKey(Session, models.CASCADE, related_name="drafts")
    message = models.TextField(blank=True)  # a DraftMessage, as JSON
    revision = models.IntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["user", "session"], name="unique_draft_user_session")
        ]

    def __str__(self) -> str:
        return f"draft-{self.pk}"


class SubmissionReceipt(models.Model):
    """The result of a draft submission, without its text, for a browser that got no response."""

    draft = models.ForeignKey(Draft, models.CASCADE, related_name="receipts")
    nonce = models.CharField(max_length=64, unique=True)
    revision = models.IntegerField()  # the draft revision that the browser submitted
    text_length = models.IntegerField(default=0)
    chip_count = models.IntegerField(default=0)
    is_accepted = models.BooleanField(default=True)  # false if it was cancelled before it arrived

    def __str__(self) -> str:
        return f"receipt-{self.pk}"


class OutgoingMessage(models.Model):
    """A submitted message. Once sent, only its nonce and id remain, to detect a duplicate."""

    class Status(models.TextChoices):
        PENDING = "pending"  # waits for its sender to send it
        QUEUED = "queued"  # waits for the running turn
        SENDING = "sending"  # passed to a runtime, and not yet logged in a turn
        SENT = "sent"

    user = models.ForeignKey(User, models.CASCADE)
    session = models.ForeignKey(Session, models.CASCADE, related_name="outgoing")
    nonce = models.CharField(max_length=64, unique=True)
    message = models.TextField(blank=True)
    language = models.CharField(max_length=8)
    status = models.CharField(max_length=8, choices=Status, default=Status.PENDING)
    message_id = models.TextField(blank=True)  # its id in the log, from the latest delivery
    queued_by = models.CharField(max_length=32, blank=True)  # a RunManager.instance_id

    def __str__(self) -> str:
        return f"outgoing-{self.pk}"


class Upload(models.Model):
    """An attachment of a draft. It is moved into the DSH home when the draft is sent."""

    owner = models.ForeignKey(User, models.CASCADE)
    name = models.TextField()
    # Set only for the image types that DSH accepts.
    media_type = models.CharField(max_length=32, blank=True)
    content = models.BinaryField()

    def __str__(self) -> str:
        return self.name
