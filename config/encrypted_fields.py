"""A model field for keys, which are encrypted with a key derived from the data directory's."""

import base64
import logging
from typing import TYPE_CHECKING, Any, override

from django.db import models
from django.utils.crypto import salted_hmac
lazy from cryptography import fernet

from config.erasure import erase_deleted_rows

CIPHERTEXT_PREFIX = "fernet:"
logger = logging.getLogger(__name__)

if TYPE_CHECKING:
    TextField = models.TextField[str, str]
else:
    TextField = models.TextField


class EncryptedTextField(TextField):
    """Text that the database and its dumps hold only as ciphertext. It cannot be filtered on."""

    def from_db_value(self, value: str, *_args: object) -> str:
        return _decrypt_text(value)

    @override
    def to_python(self, value: Any) -> str:
        return _decrypt_text(super().to_python(value) or "")

    @override
    def get_prep_value(self, value: Any) -> str:
        return _encrypt_text(super().get_prep_value(value))

    @override
    def value_to_string(self, obj: models.Model) -> str:
        return _encrypt_text(self.value_from_object(obj))


def encrypt_column(model: type[models.Model], field_name: str) -> None:
    """For a migration: encrypt the plain text in `field_name`, and erase it from free pages."""
    rows = [row for row in model._base_manager.all() if getattr(row, field_name)]
    for row in rows:
        row.save(update_fields=[field_name])
    if rows:
        erase_deleted_rows([model])


def decrypt_column(model: type[models.Model], field_name: str) -> None:
    """Reverse `encrypt_column`."""
    for pk, text in model._base_manager.values_list("pk", field_name):
        plain_value = models.Value(text, output_field=models.TextField())
        model._base_manager.filter(pk=pk).update(**{field_name: plain_value})


def _create_cipher() -> fernet.Fernet:
    key = salted_hmac("encrypted-field", "", algorithm="sha256").digest()
    return fernet.Fernet(base64.urlsafe_b64encode(key))


def _encrypt_text(text: str) -> str:
    if not text or text.startswith(CIPHERTEXT_PREFIX):
        return text
    return CIPHERTEXT_PREFIX + _create_cipher().encrypt(text.encode()).decode()


def _decrypt_text(text: str) -> str:
    """Return `text` itself if it is not ciphertext, or if another secret key encrypted it.

    An empty result would make an endpoint fall back to DSH's key, which was not meant for its URL.
    """
    if not text.startswith(CIPHERTEXT_PREFIX):
        return text
    try:
        return _create_cipher().decrypt(text.removeprefix(CIPHERTEXT_PREFIX).encode()).decode()
    except fernet.InvalidToken:
        logger.warning(
            "A saved key was encrypted with another data directory's secret-key. "
            "Enter it again on the settings page."
        )
        return text
