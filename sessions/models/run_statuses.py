"""The run status that the agent process shares with the web workers."""

from django.db import models

from sessions.models.sessions import Session


class RunStatus(models.Model):
    """A session has a row while it has a run, or an error that its log does not record."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="+")
    status = models.CharField(max_length=16)  # `Run.status`, or "idle"

    def __str__(self) -> str:
        return self.status
