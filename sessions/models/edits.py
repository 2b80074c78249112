"""Display edits, and context edits that are not applied yet."""

from django.db import models

from config.accounts.models import User
from sessions.models.sessions import Session


class DisplayEdit(models.Model):
    """A per-user override of how an item is displayed. It affects neither log nor model."""

    user = models.ForeignKey(User, models.CASCADE)
    session = models.ForeignKey(Session, models.CASCADE, related_name="display_edits")
    item = models.TextField()
    text = models.TextField(blank=True)
    source_checksum = models.BigIntegerField(default=0)  # of the text that `text` overrides
    hidden = models.BooleanField(default=False)
    collapsed = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["user", "session", "item"], name="unique_display_edit_item"
            )
        ]

    def __str__(self) -> str:
        return self.item


class StagedChange(models.Model):
    """An unapplied context edit. Changes to one item are applied in primary key order."""

    user = models.ForeignKey(User, models.CASCADE)
    session = models.ForeignKey(Session, models.CASCADE, related_name="staged_changes")
    item = models.TextField()
    action = models.CharField(max_length=16)
    text = models.TextField(blank=True)
    last_item = models.TextField(blank=True, default="")  # the inclusive end of a range
    options = models.TextField(blank=True, default="")  # a JSON object; its keys depend on `action`

    def __str__(self) -> str:
        return f"{self.action} {self.item}"
