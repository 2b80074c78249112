"""Replaces the database and the data directory's files with those of a backup archive."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from django.conf import settings
from django.db import connection
from django.utils import timezone
from filelock import Timeout

from config.accounts.models import User
from config.core.errors import ConflictError, gettext_noop
from config.database import apply_migrations, create_server_lock, get_writer_lock
from sessions.backups import archives, tables


def restore_archive(path: Path, *, should_replace: bool) -> Path | None:
    """Return the path of what was replaced, if anything was. The server must not be running."""
    try:
        server_lock = create_server_lock().acquire(timeout=0)
    except Timeout:
        raise ConflictError(gettext_noop("DSH Desk is running. Stop it first.")) from None
    with (
        server_lock,
        archives.open_archive(path) as (archive, manifest),
        get_writer_lock(),
        TemporaryDirectory(dir=settings.CACHE_DIR) as staging_name,
    ):
        has_data = _has_users()
        if has_data and not should_replace:
            raise ConflictError(
                gettext_noop("This installation already has data. Add --replace to replace it.")
            )
        staging_directory = Path(staging_name)
        file_names = [
            name for name in archive.namelist() if not name.startswith(archives.TABLE_PREFIX)
        ]
        archive.extractall(staging_directory, file_names)
        replaced_directory = _move_current_data(has_data)
        for entry in (staging_directory / archives.DATA_PREFIX).iterdir():
            entry.rename(Path(settings.DATA_DIR, entry.name))
        _add_missing_files(staging_directory / archives.DSH_HOME_PREFIX, Path(settings.DSH_HOME))
        _clear_cache(staging_directory)
        # The rows go last and in one transaction, so that an interrupted restore can be repeated.
        models = tables.list_models(tables.create_empty_tables(manifest.migrations))
        tables.load_tables({model: _read_rows(archive, model._meta.db_table) for model in models})
        apply_migrations()
    return replaced_directory


def _has_users() -> bool:
    return User._meta.db_table in connection.introspection.table_names() and User.objects.exists()


def _move_current_data(has_data: bool) -> Path | None:
    """Remove the stored files. Keep them in an archive, or in a directory if they have no database."""
    timestamp = timezone.now().strftime("%Y%m%d-%H%M%S-%f")
    directory = Path(settings.DATA_DIR, archives.REPLACED_DATA_DIRECTORY, timestamp)
    if has_data:
        apply_migrations()
        archives.create_archive(directory.with_suffix(".zip"))
    paths = archives.list_stored_paths()
    directory.mkdir(parents=True)
    for path in paths:
        path.rename(directory / path.name)
    if has_data or [path.name for path in paths] == ["secret-key"]:
        shutil.rmtree(directory, ignore_errors=True)
        return directory.with_suffix(".zip") if has_data else None
    return directory


def _add_missing_files(source_directory: Path, dsh_home: Path) -> None:
    """Never overwrite a file of `dsh_home`: an existing log holds all that the archive's does."""
    for source_path in source_directory.rglob("*"):
        target_path = dsh_home / source_path.relative_to(source_directory)
        if source_path.is_file() and not target_path.exists():
            dsh_home.mkdir(mode=0o700, parents=True, exist_ok=True)
            target_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source_path, target_path)


def _clear_cache(staging_directory: Path) -> None:
    for path in set(Path(settings.CACHE_DIR).iterdir()) - {staging_directory}:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _read_rows(archive: ZipFile, table: str) -> Iterator[bytes]:
    with archive.open(f"{archives.TABLE_PREFIX}/{table}.jsonl") as member:
        yield from member
