"""The approval rules that a user keeps for a workspace."""

from django.db import models

from config.accounts.models import User


class ApprovalRule(models.Model):
    user = models.ForeignKey(User, models.CASCADE)
    workspace = models.TextField()  # with symbolic links resolved
    text = models.TextField()  # as `agent.approval_rules.parse_rule` reads it

    def __str__(self) -> str:
        return self.text
