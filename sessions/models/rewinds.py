"""The file side of a rewind, which the log does not record."""

from django.db import models

from config.accounts.models import User
from sessions.models.sessions import Session


class Rewind(models.Model):
    """A rewind, or an undo or redo of one. While `is_pending`, it is the crash recovery journal."""

    record_id = models.TextField(unique=True)  # of its edit record in the log
    edit_id = models.TextField()  # `record_id` of the original rewind
    action = models.CharField(max_length=8)  # edit, undo or redo
    user = models.ForeignKey(User, models.SET_NULL, null=True)
    session = models.ForeignKey(Session, models.CASCADE, related_name="rewinds")
    # The session whose turns are taken back. It is the parent if the rewind came with a fork.
    source = models.ForeignKey(Session, models.SET_NULL, null=True, related_name="+")
    seq = models.BigIntegerField()  # of its edit record
    is_pending = models.BooleanField(default=True, db_index=True)
    files = models.JSONField(default=list)  # `RestoredFile` tuples
    file_count = models.IntegerField(default=0)
    before_turn = models.IntegerField(null=True)  # None if the conversation is not rewound
    prompt_item = models.TextField(blank=True)  # the prompt that moves to or from the draft
    draft_revision = models.IntegerField(null=True)  # at which the draft holds only that prompt
    staged_pks = models.JSONField(default=list)  # the `StagedChange` rows that it applies

    def __str__(self) -> str:
        return self.record_id
