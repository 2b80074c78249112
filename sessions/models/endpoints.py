"""Model endpoints that are configured in Desk."""

from django.db import models

from config.encrypted_fields import EncryptedTextField


class Endpoint(models.Model):
    """A model endpoint: DeepSeek's API, or an OpenAI-compatible one."""

    name = models.SlugField(unique=True)
    url = models.TextField(blank=True)
    key = EncryptedTextField(blank=True)
    model_names = models.JSONField(default=list)
    image_model_names = models.JSONField(default=list)  # those of model_names that accept images
    context_window = models.PositiveIntegerField(default=32_768)

    def __str__(self) -> str:
        return self.name
