"""File contents, as the blobs of one bare Git repository in the data directory."""

import os
import shutil
import stat
import threading
import uuid
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from filelock import FileLock, ReadWriteLock
lazy from dulwich.errors import ChecksumMismatch, FileFormatException
lazy from dulwich.objects import Blob, ShaFile
lazy from dulwich.repo import Repo

from config.core.files import replace_atomically, write_atomically
from sessions.checkpoints.errors import MissingBlobError

COMPRESSION_LEVEL = 1  # a tool waits for the first checkpoint
BLOCK_BYTES = 4096


class FileVersion(NamedTuple):
    """A file or a symbolic link at one point in time. An absent file is represented by None."""

    mode: int  # `st_mode`: the file type and the permission bits
    blob_id: str  # "" if the content is not stored. The content of a link is its target.

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_stored(self) -> bool:
        return bool(self.blob_id)


class _ThreadState(threading.local):
    is_using_store = False
    written_bytes = 0  # not yet added to the size file


_thread_state = _ThreadState()


def get_root_directory() -> Path:
    return Path(settings.DATA_DIR, "checkpoints")


def get_repository_directory() -> Path:
    return get_root_directory() / "repository.git"


@contextmanager
def use_store() -> Iterator[None]:
    """Block garbage collection. Hold this from writing a blob until a row references it."""
    if _thread_state.is_using_store:
        yield
        return
    with closing(_create_store_lock()) as lock, lock.read_lock():
        _create_repository()
        _thread_state.is_using_store = True
        try:
            yield
        finally:
            _thread_state.is_using_store = False
            if written_bytes := _thread_state.written_bytes:
                _thread_state.written_bytes = 0
                with suppress(OSError), FileLock(get_root_directory() / "size.lock"):
                    write_size(read_size() + written_bytes)


@contextmanager
def lock_store(timeout_seconds: float) -> Iterator[None]:
    """Exclude every `use_store` block, or raise `filelock.Timeout` after `timeout_seconds`."""
    with closing(_create_store_lock()) as lock, lock.write_lock(timeout_seconds):
        yield


def compute_blob_id(content: bytes) -> str:
    return Blob.from_string(content).id.decode()


def write_blob(content: bytes, *, is_durable: bool = True) -> str:
    """Store `content` and return its id. With `is_durable`, it survives a power failure.

    dulwich's `add_object` uses a lock file, which fails a concurrent writer of the same blob and,
    after a kill, every later one. So the object is published by rename.
    """
    blob = Blob.from_string(content)
    blob_id = blob.id.decode()
    with use_store():
        if has_blob(blob_id):
            return blob_id
        data = blob.as_legacy_object(compression_level=COMPRESSION_LEVEL)
        try:
            with replace_atomically(_get_blob_path(blob_id)) as path, path.open("wb") as file:
                file.write(data)
                if is_durable:
                    file.flush()
                    os.fsync(file.fileno())
        except PermissionError:  # on Windows, another process wrote the blob and has it open
            if not has_blob(blob_id):
                raise
        _thread_state.written_bytes += _round_up_to_block(len(data))
    return blob_id


def has_blob(blob_id: str) -> bool:
    try:  # a power failure can leave an empty file
        return bool(blob_id) and _get_blob_path(blob_id).stat().st_size > 0
    except OSError:
        return False


def read_blob(blob_id: str) -> bytes:
    """Return the content of `blob_id`. Raise MissingBlobError if it is absent or corrupt."""
    try:
        blob = ShaFile.from_path(str(_get_blob_path(blob_id)))
    except (OSError, ValueError, zlib.error, FileFormatException, ChecksumMismatch) as error:
        raise MissingBlobError from error
    if blob.id.decode() != blob_id:
        raise MissingBlobError
    return blob.as_raw_string()


def measure_blobs() -> dict[str, int]:
    """Return the disk usage in bytes by blob id. An abandoned temporary file counts as a blob."""
    sizes = {}
    for directory in (get_repository_directory() / "objects").glob("[0-9a-f][0-9a-f]"):
        with os.scandir(directory) as entries:
            for entry in entries:
                sizes[directory.name + entry.name] = _round_up_to_block(entry.stat().st_size)
    return sizes


def delete_blob(blob_id: str) -> None:
    _get_blob_path(blob_id).unlink(missing_ok=True)


def read_size() -> int:
    """Return the repository's size in bytes: exact after garbage collection, else a running sum."""
    try:
        return int((get_root_directory() / "size").read_bytes())
    except OSError, ValueError:
        return 0


def write_size(byte_count: int) -> None:
    write_atomically(get_root_directory() / "size", str(byte_count).encode())


def _get_blob_path(blob_id: str) -> Path:
    return Path(
        f"{settings.DATA_DIR}/checkpoints/repository.git/objects/{blob_id[:2]}/{blob_id[2:]}"
    )


def _round_up_to_block(byte_count: int) -> int:
    return -(-byte_count // BLOCK_BYTES) * BLOCK_BYTES


def _create_store_lock() -> ReadWriteLock:
    return ReadWriteLock(get_root_directory() / "store.lock", is_singleton=False)


def _create_repository() -> None:
    directory = get_repository_directory()
    if directory.exists():
        return
    temporary_directory = directory.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        Repo.init_bare(temporary_directory, mkdir=True).close()
        temporary_directory.rename(directory)
    except OSError:
        shutil.rmtree(temporary_directory, ignore_errors=True)
        if not directory.exists():  # otherwise another process has created it
            raise
