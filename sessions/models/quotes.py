"""An index of the prompts that contain quotes. It is derived from the logs, and holds no text."""

from django.db import models

from sessions.models.sessions import Session


class QuoteIndexState(models.Model):
    """The part of a session's log whose quotes have `QuoteReference` rows."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="+")
    file_signature = models.TextField()
    end_offset = models.BigIntegerField()
    fingerprint = models.BigIntegerField()

    def __str__(self) -> str:
        return f"{self.session_id} {self.end_offset}"


class QuoteReference(models.Model):
    """A prompt that quotes a turn. Readers check the log, since an edit can remove the quote."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="+")
    item_id = models.TextField()
    quoted_dsh_id = models.TextField()
    quoted_log_turn = models.BigIntegerField()  # 0 for a quote of a workspace file

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["quoted_dsh_id", "quoted_log_turn", "session", "item_id"],
                name="unique_quote_reference",
            )
        ]

    def __str__(self) -> str:
        return f"{self.item_id} {self.quoted_dsh_id} {self.quoted_log_turn}"
