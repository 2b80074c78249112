"""Stores uploads in `incoming/` of a mirror home, named by digest, until a commit consumes them."""

import shutil
import time
from pathlib import Path

from filelock import BaseFileLock, FileLock

from config import limits
from config.core.errors import ConflictError, DeskError, TooLargeError, gettext_noop
from sessions.log import layout
from sessions.sharing.protocol import compute_digest
from sessions.sharing.quota import QuotaExceededError, check_quota

UPLOAD_DIRECTORY = "incoming"
RETENTION_SECONDS = 24 * 3600  # how long an interrupted upload can be resumed


def get_home_lock(home_directory: Path) -> BaseFileLock:
    """Return the file lock that serializes changes to `home_directory`."""
    home_directory.mkdir(parents=True, exist_ok=True)
    return FileLock(home_directory / "push.lock")


def create_upload_directory(home_directory: Path) -> Path:
    """Return the upload directory, creating it if needed. Its files expire, so a crash leaks none."""
    directory = home_directory / UPLOAD_DIRECTORY
    directory.mkdir(exist_ok=True)
    return directory


def append_part(home_directory: Path, digest: str, offset: int, part: bytes) -> int:
    """Append `part` to the upload named `digest`, and return the upload's size in bytes.

    `part` is ignored unless `offset` equals the current size, so a retry is idempotent.
    """
    if not layout.DIGEST_PATTERN.fullmatch(digest):
        raise DeskError(
            gettext_noop(
                "Invalid digest “%(digest)s”: expected 64 lowercase hexadecimal characters."
            ),
            digest=digest[:100],
        )
    with get_home_lock(home_directory):
        path = create_upload_directory(home_directory) / digest
        pending_bytes = _delete_expired_uploads(path.parent)
        try:
            with path.open("ab") as stream:
                if stream.tell() == offset:
                    if pending_bytes + len(part) > limits.MAX_INCOMING_BYTES:
                        raise TooLargeError(
                            gettext_noop("One push can carry at most %(limit)s MB."),
                            limit=limits.MAX_INCOMING_BYTES // limits.MB,
                        )
                    check_quota(home_directory, len(part))
                    stream.write(part)
                return stream.tell()
        except QuotaExceededError:
            path.unlink()  # its earlier parts would fill the quota until they expire
            raise


def get_verified_file(home_directory: Path, digest: str) -> Path:
    """Return the path of the upload named `digest`. If its SHA-256 differs, delete it and raise."""
    path = home_directory / UPLOAD_DIRECTORY / digest
    if not path.is_file() or compute_digest(path) != digest:
        path.unlink(missing_ok=True)
        raise ConflictError(
            gettext_noop("The upload does not match its digest %(digest)s. Push again."),
            digest=digest,
        )
    return path


def clear_uploads(home_directory: Path) -> None:
    shutil.rmtree(home_directory / UPLOAD_DIRECTORY, ignore_errors=True)


def _delete_expired_uploads(directory: Path) -> int:
    """Delete the files older than RETENTION_SECONDS, and return the total size of the others."""
    total_bytes = 0
    for path in directory.iterdir():
        file_stat = path.stat()
        if time.time() - file_stat.st_mtime > RETENTION_SECONDS:
            path.unlink()
        else:
            total_bytes += file_stat.st_size
    return total_bytes
