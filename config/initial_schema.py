"""Creates the tables of an empty database from the models, instead of replaying each migration."""

from collections.abc import Iterable

from django.apps import apps
from django.conf import settings
from django.core.management.sql import emit_post_migrate_signal
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder


def create_initial_schema(migrations: Iterable[tuple[str, str]]) -> None:
    """Create all tables, and record `migrations`, pairs of app label and name, as applied.

    The database must have no tables. The result equals that of `migrate`, as long as no migration
    inserts rows or runs its own DDL: tests/config/test_initial_schema.py checks this.
    """
    record_model = MigrationRecorder.Migration
    with connection.schema_editor() as schema_editor:  # one transaction
        schema_editor.create_model(record_model)
        for model in apps.get_models():
            if model._meta.managed and not model._meta.proxy:
                schema_editor.create_model(model)
        record_model.objects.bulk_create(
            record_model(app=app_label, name=name) for app_label, name in sorted(migrations)
        )
        # Creates Django's permissions, which only a team can assign. Team mode adds an app, so a
        # local database gets them from `migrate` when it is first used by a team.
        if settings.TEAM_MODE:
            emit_post_migrate_signal(0, False, connection.alias)
