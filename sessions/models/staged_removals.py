"""Texts that are staged for removal from a whole session."""

from django.db import models

from config.accounts.models import User
from sessions.models.sessions import Session


class StagedRemoval(models.Model):
    """`text` is usually a secret. The row exists only until it is applied or discarded."""

    user = models.ForeignKey(User, models.CASCADE)
    session = models.ForeignKey(Session, models.CASCADE, related_name="staged_removals")
    text = models.TextField()

    def __str__(self) -> str:
        """Return at most a quarter of `text`, which is enough to distinguish two removals."""
        char_count = min(4, len(self.text) // 8)
        return f"{self.text[:char_count]}…{self.text[len(self.text) - char_count :]}"
