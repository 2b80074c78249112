"""The backup archive: a ZIP file with a manifest, one member per table, and the stored files."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Literal
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from django.apps import apps
from django.conf import settings
from django.utils import timezone
from pydantic import BaseModel, ValidationError

from config.core.errors import DeskError, gettext_noop
from config.core.files import replace_atomically
from sessions.backups import tables
from sessions.checkpoints import baselines, store
from sessions.projection.rewind_transactions import try_recover_rewinds

MANIFEST_NAME = "manifest.json"
TABLE_PREFIX, DATA_PREFIX, DSH_HOME_PREFIX = "tables", "data", "dsh"
REPLACED_DATA_DIRECTORY = "replaced"  # in the data directory; holds what `restore` replaced
EXCLUDED_PATTERNS = (
    *("cache", "runtimes", "locks", "*.lock", "server-address", "desk.sqlite3*"),
    *("companion-mail", REPLACED_DATA_DIRECTORY),
)
DSH_HOME_DIRECTORIES = ("sessions", "attachments")


class Manifest(BaseModel):
    format: Literal[1] = 1
    created_at: datetime
    migrations: list[tables.MigrationKey]
    member_count: int  # excluding the manifest


def list_stored_paths() -> list[Path]:
    """Return the entries of the data directory that a backup holds."""
    return [
        path
        for path in sorted(Path(settings.DATA_DIR).iterdir())
        if not any(map(path.match, EXCLUDED_PATTERNS))
    ]


def create_archive(path: Path) -> None:
    """Write and verify a new archive at `path`, which only its owner can read."""
    if path.exists():
        raise DeskError(gettext_noop("%(path)s already exists."), path=str(path))
    try_recover_rewinds()  # also waits for a running one
    with replace_atomically(path) as temporary_path:
        temporary_path.touch(0o600, exist_ok=False)
        with temporary_path.open("r+b") as file:
            # The store's lock keeps the blobs that the dumped rows reference.
            with (
                store.use_store(),
                ZipFile(
                    file, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
                ) as archive,
            ):
                _write_members(archive, temporary_path.resolve())
            file.flush()
            os.fsync(file.fileno())
        with open_archive(temporary_path):
            pass


@contextmanager
def open_archive(path: Path) -> Iterator[tuple[ZipFile, Manifest]]:
    """Yield the archive at `path` after verifying the checksum of every member."""
    try:
        archive = ZipFile(path)
    except BadZipFile as error:
        raise _build_damage_error(path, error) from error
    with archive:
        try:
            if damaged_name := archive.testzip():
                raise BadZipFile(f"wrong checksum of {damaged_name}")
            manifest = Manifest.model_validate_json(archive.read(MANIFEST_NAME))
            if len(archive.infolist()) != manifest.member_count + 1:
                raise BadZipFile(f"expected {manifest.member_count + 1} members")
        except (
            BadZipFile,
            EOFError,
            KeyError,
            NotImplementedError,
            ValidationError,
            zlib.error,
        ) as error:
            raise _build_damage_error(path, error) from error
        if not tables.has_migrations(manifest.migrations):
            raise DeskError(
                gettext_noop("%(path)s was made by a newer DSH Desk. Upgrade first."),
                path=str(path),
            )
        yield archive, manifest


def _write_members(archive: ZipFile, archive_path: Path) -> None:
    with tables.read_snapshot():
        for model in tables.list_models(apps):
            name = f"{TABLE_PREFIX}/{model._meta.db_table}.jsonl"
            with archive.open(name, "w", force_zip64=True) as member:
                tables.dump_table(model, member)
    roots = [(DATA_PREFIX, path) for path in list_stored_paths()]
    if settings.TEAM_MODE:  # in local mode, DSH_HOME belongs to the user's own DSH
        roots += [(DSH_HOME_PREFIX, Path(settings.DSH_HOME, name)) for name in DSH_HOME_DIRECTORIES]
    # Recovery from a restored baseline would attribute every later change to the backup's turn.
    baseline_directory = baselines.get_baseline_directory()
    for prefix, root in roots:
        for path in _iterate_tree(root):
            if path != archive_path and path.parent != baseline_directory:
                with suppress(FileNotFoundError):  # the server has removed it meanwhile
                    archive.write(path, f"{prefix}/{path.relative_to(root.parent).as_posix()}")
    manifest = Manifest(
        created_at=timezone.now(),
        migrations=tables.list_latest_migrations(),
        member_count=len(archive.infolist()),
    )
    archive.writestr(MANIFEST_NAME, manifest.model_dump_json())


def _iterate_tree(root: Path) -> Iterator[Path]:
    def raise_error(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            raise error

    yield root
    for directory, directory_names, file_names in root.walk(on_error=raise_error):
        is_attachment = "attachments" in directory.relative_to(root.parent).parts
        for name in (*directory_names, *file_names):
            # On Windows, a lock file cannot be read while it is held.
            if is_attachment or not name.endswith(".lock"):
                yield directory / name


def _build_damage_error(path: Path, error: Exception) -> DeskError:
    return DeskError(
        gettext_noop("%(path)s is damaged, or is not a backup of DSH Desk: %(reason)s"),
        path=str(path),
        reason=str(error),
    )
