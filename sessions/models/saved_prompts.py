"""The prompts that a user has saved, and inserts with `/name`."""

from django.db import models

from config.accounts.models import User


class SavedPrompt(models.Model):
    user = models.ForeignKey(User, models.CASCADE)
    name = models.TextField()  # lowercase, without the slash
    text = models.TextField()

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["user", "name"], name="unique_saved_prompt_name"),
        )

    def __str__(self) -> str:
        return f"/{self.name}"
