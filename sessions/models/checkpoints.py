"""The file changes of the turns that Desk ran. File contents are in `checkpoints/store.py`."""

from django.db import models
from django.utils import timezone

from sessions.models.sessions import Session


class Checkpoint(models.Model):
    """The versions, before and after one turn, of each file that the turn changed."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="checkpoints")
    # The id of the message that started the turn. Forks keep it, unlike the turn's number.
    message_id = models.TextField(db_index=True)
    workspace = models.TextField(db_index=True)  # with links resolved
    files = models.TextField(default="{}")  # see `checkpoints/records.py`
    # Why `files` may be incomplete: [message id, interpolation values].
    error = models.JSONField(null=True, blank=True)
    is_evicted = models.BooleanField(default=False)
    updated_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.message_id


class BlobHold(models.Model):
    """Blobs that no checkpoint may reference, but that `holder` needs, such as for an undo."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="blob_holds")
    holder = models.TextField(unique=True)
    blob_ids = models.JSONField(default=list)
    is_evictable = models.BooleanField()
    updated_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return self.holder


class RevertedChange(models.Model):
    """The files of one turn that the rewind `holder` has restored."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="reverted_changes")
    holder = models.TextField(db_index=True)
    turn_key = models.TextField(db_index=True)
    workspace = models.TextField()
    paths = models.JSONField(default=list)

    def __str__(self) -> str:
        return self.holder
