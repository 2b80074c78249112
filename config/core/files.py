"""Atomic file replacement: a reader sees the old content or the new, never a partial write."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replace_atomically(path: Path, temporary_directory: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `path` when the block succeeds.

    Missing parents of `path` are created. If the block raises, the temporary file is deleted and
    `path` is unchanged. `temporary_directory` defaults to the parent of `path`, and must be on the
    same file system.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # Not derived from `path.name`, which may already have the maximum length.
    temporary_path = (temporary_directory or path.parent) / f"{uuid.uuid4().hex}.tmp"
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
