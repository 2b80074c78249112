"""Dumps and loads the database as JSON lines, which are the same on SQLite and PostgreSQL."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import batched
from typing import IO, Any

from django.apps.registry import Apps
from django.core.management.color import no_style
from django.db import connection, models, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

type MigrationKey = tuple[str, str]

TRANSIENT_APP_LABELS = ("axes",)  # failed sign-ins; the app is installed only in team mode
BATCH_SIZE = 200


def list_latest_migrations() -> list[MigrationKey]:
    nodes = MigrationLoader(None).graph.leaf_nodes()
    return [node for node in nodes if node[0] not in TRANSIENT_APP_LABELS]


def has_migrations(keys: Iterable[MigrationKey]) -> bool:
    return set(keys).issubset(MigrationLoader(None).graph.nodes)


def list_models(apps: Apps) -> list[type[models.Model]]:
    return [
        model
        for model in apps.get_models(include_auto_created=True)
        if model._meta.app_label not in TRANSIENT_APP_LABELS and not model._meta.proxy
    ]


@contextmanager
def read_snapshot() -> Iterator[None]:
    """Read from one snapshot. `transaction.atomic` would block the server's writes in SQLite."""
    is_postgresql = connection.vendor == "postgresql"
    with connection.cursor() as cursor:
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ" if is_postgresql else "BEGIN")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def dump_table(model: type[models.Model], file: IO[bytes]) -> None:
    fields = model._meta.concrete_fields
    for instance in model._base_manager.order_by("pk").iterator(BATCH_SIZE):
        row = {
            field.column: None
            if field.value_from_object(instance) is None
            else field.value_to_string(instance)
            for field in fields
        }
        file.write(json.dumps(row).encode() + b"\n")


def create_empty_tables(keys: list[MigrationKey]) -> Apps:
    """Replace Desk's tables with those of the migrations `keys`, and return their models."""
    executor = MigrationExecutor(connection)
    app_labels = tuple(f"{label}_" for label in executor.loader.migrated_apps | {"django"})
    cascade = " CASCADE" * (connection.vendor == "postgresql")
    with (
        connection.constraint_checks_disabled(),
        transaction.atomic(),
        connection.cursor() as cursor,
    ):
        for table in connection.introspection.table_names(cursor):
            if table.startswith(app_labels):
                cursor.execute(f"DROP TABLE {connection.ops.quote_name(table)}{cascade}")
    return MigrationExecutor(connection).migrate(keys).apps


@transaction.atomic
def load_tables(lines_by_model: dict[type[models.Model], Iterable[bytes]]) -> None:
    """Foreign keys are checked at the commit, so the order of the tables does not matter."""
    quote_name = connection.ops.quote_name
    with connection.cursor() as cursor:
        for model, lines in lines_by_model.items():
            table, fields = quote_name(model._meta.db_table), model._meta.concrete_fields
            columns = ", ".join(quote_name(str(field.column)) for field in fields)
            sql = f"INSERT INTO {table} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})"
            cursor.execute(f"DELETE FROM {table}")  # a migration may have added rows
            for rows in batched(map(json.loads, lines), BATCH_SIZE, strict=False):
                values = [
                    [_prepare_value(field, row[field.column]) for field in fields] for row in rows
                ]
                cursor.executemany(sql, values)
        for sql in connection.ops.sequence_reset_sql(no_style(), list(lines_by_model)):
            cursor.execute(sql)


def _prepare_value(field: models.Field[Any, Any], value: Any) -> Any:
    """Text is not converted, so that an encrypted field keeps the archive's ciphertext."""
    if value is None or isinstance(field, models.TextField):
        return value
    return field.get_db_prep_save(field.to_python(value), connection)
