"""Removes the contents of deleted rows from the database's files."""

import logging
from collections.abc import Sequence

from django.apps import apps
from django.db import DatabaseError, connection
from django.db.models import Model

logger = logging.getLogger(__name__)
CONTENT_APP_LABELS = ("agent_sessions", "quotes")
LOCK_TIMEOUT = "10s"


def erase_deleted_rows(models: Sequence[type[Model]] = ()) -> None:
    """Call this after the deletion is committed, outside any transaction.

    `models` defaults to those of `CONTENT_APP_LABELS`.
    """
    try:
        if connection.vendor == "sqlite":
            _erase_in_sqlite()
        elif connection.vendor == "postgresql":
            _erase_in_postgresql(models)
    except DatabaseError as error:  # the rows are deleted, and the next call erases them too
        logger.error("Erasing deleted rows from the database's files failed: %s", error)


def _erase_in_sqlite() -> None:
    with connection.cursor() as cursor:
        # `secure_delete` does not cover pages that were freed before it was enabled.
        cursor.execute("VACUUM")
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if cursor.fetchone()[0]:
            raise DatabaseError("a reader blocked the WAL checkpoint")


def _erase_in_postgresql(models: Sequence[type[Model]]) -> None:
    models = models or [
        model for label in CONTENT_APP_LABELS for model in apps.get_app_config(label).get_models()
    ]
    tables = [connection.ops.quote_name(model._meta.db_table) for model in models]
    with connection.cursor() as cursor:
        cursor.execute(f"SET lock_timeout = '{LOCK_TIMEOUT}'")
        try:
            # A plain VACUUM marks the space as free without overwriting it.
            cursor.execute(f"VACUUM (FULL, ANALYZE) {', '.join(tables)}")
        finally:
            cursor.execute("RESET lock_timeout")
