"""Checks and migrations at startup, the inter-process writer lock, and database threads."""

import logging
import sqlite3
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import override

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from filelock import BaseFileLock, FileLock

from config.core.errors import DeskError, gettext_noop
from config.initial_schema import create_initial_schema

SQLITE_MIN_PAGE_BYTES = 512
SQLITE_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class DatabaseCorruptedError(DeskError):
    """The SQLite file is truncated or damaged. Desk never repairs, replaces or deletes it."""

    status = 503

    def __init__(self, reason: object) -> None:
        if settings.TEAM_MODE:  # in an empty database, new users would get the ids of old homes
            message = gettext_noop(
                "The database %(path)s is damaged (%(reason)s). "
                "Stop Desk, and restore the data directory from a backup."
            )
        else:
            message = gettext_noop(
                "The database %(path)s is damaged (%(reason)s). Stop Desk, and move that file and "
                "its -wal and -shm files to another directory. Then restore a backup, or start "
                "Desk with an empty database: DSH's sessions and their edits are kept, but Desk's "
                "drafts, names, pins, snapshots and settings are not."
            )
        super().__init__(message, path=connection.settings_dict["NAME"], reason=reason)


def find_corruption_error(error: BaseException | None) -> DatabaseCorruptedError | None:
    """Return a DatabaseCorruptedError if SQLite reported corruption in the chain of `error`."""
    while error:
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if primary_code in SQLITE_CORRUPTION_CODES:
            return DatabaseCorruptedError(str(error))
        error = error.__context__
    return None


class CorruptionLogFilter(logging.Filter):
    """Replaces the traceback of a corruption error with the file's path and the remedy."""

    @override
    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and (error := find_corruption_error(record.exc_info[1])):
            record.msg, record.args, record.exc_info = f"{record.getMessage()}: {error}", (), None
        return True


def check_integrity() -> None:
    """Read every page of a SQLite database, and raise DatabaseCorruptedError if one is invalid."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            (result,) = cursor.execute("PRAGMA quick_check(1)").fetchone()
        if result != "ok":
            raise DatabaseCorruptedError(result.splitlines()[-1])


@cache
def _get_file_lock(directory: Path) -> BaseFileLock:
    return FileLock(directory / "writer.lock")


def get_writer_lock() -> BaseFileLock:
    """Return the file lock that serializes migrations and index batches across processes."""
    return _get_file_lock(Path(settings.DATA_DIR))


def create_server_lock() -> BaseFileLock:
    """Return the file lock that the server holds for as long as it runs."""
    return FileLock(Path(settings.DATA_DIR, "server.lock"))


def apply_migrations() -> None:
    if connection.vendor == "postgresql":
        # Connect directly: the pool would time out after 30 seconds without reporting the cause.
        with connection.wrap_database_errors:
            connection.Database.connect(**connection.get_connection_params()).close()  # type: ignore[attr-defined]
    elif connection.vendor == "sqlite":
        _create_or_check_file(Path(connection.settings_dict["NAME"]))
    if not _has_all_migrations():
        with get_writer_lock():
            check_integrity()  # a migration must not rewrite the tables of a damaged file
            if connection.introspection.table_names():
                call_command("migrate", verbosity=0, skip_checks=True)
            else:
                create_initial_schema(_list_migration_files())


def _create_or_check_file(path: Path) -> None:
    """Create the SQLite file at `path`, or raise DatabaseCorruptedError if it has no whole page.

    SQLite would treat an empty file as a new database, and delete its write-ahead log.
    """
    if path.exists() and path.stat().st_size >= SQLITE_MIN_PAGE_BYTES:
        return
    with get_writer_lock():  # the file is also empty while another process creates it
        if not path.exists():
            connection.ensure_connection()
        elif (byte_count := path.stat().st_size) < SQLITE_MIN_PAGE_BYTES:
            raise DatabaseCorruptedError(f"{byte_count} bytes")


def _list_migration_files() -> set[tuple[str, str]]:
    """Return the app label and name of each migration."""
    return {
        (app.label, file.stem)
        for app in apps.get_app_configs()
        for file in Path(app.path, "migrations").glob("[0-9]*.py")
    }


def _has_all_migrations() -> bool:
    """Return whether every migration file is recorded in `django_migrations`.

    This is faster than loading Django's migration graph, which would slow every command.
    """
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT app, name FROM django_migrations")
            return _list_migration_files() <= set(cursor.fetchall())
    except DatabaseError as error:
        if find_corruption_error(error):
            raise
        return False


def start_database_thread[*Args](
    target: Callable[[*Args], object], *args: *Args, name: str | None = None
) -> threading.Thread:
    """Run `target(*args)` in a daemon thread, and close that thread's connection afterwards.

    Django closes connections only at the end of a request, so any other thread would leak one.
    """

    def run_target() -> None:
        try:
            target(*args)
        finally:
            connection.close()

    thread = threading.Thread(target=run_target, name=name, daemon=True)
    thread.start()
    return thread
