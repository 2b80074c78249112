"""How much of a session each user has seen."""

from django.db import models

from config.accounts.models import User
from sessions.models.sessions import Session


class ReadMark(models.Model):
    """A session that has no mark was never opened by `user`, and does not count as unread."""

    user = models.ForeignKey(User, models.CASCADE)
    session = models.ForeignKey(Session, models.CASCADE, related_name="read_marks")
    finished_turn_count = models.IntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["user", "session"], name="unique_read_mark_session")
        ]

    def __str__(self) -> str:
        return str(self.finished_turn_count)
