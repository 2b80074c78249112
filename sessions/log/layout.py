"""Paths of logs and attachments in a DSH home."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

LOG_NAME_PATTERN = re.compile(r"session(?:\.v([1-9][0-9]*))?\.jsonl(?:\.zstd)?")
DIGEST_PATTERN = re.compile(r"[0-9a-f]{64}")
_UNSAFE_CHARACTER_PATTERN = re.compile(r"[^A-Za-z0-9._-]")
_ESCAPE_SEQUENCE_PATTERN = re.compile(r"(?:~[0-9A-F]{4})+")


def encode_id(session_id: str) -> str:
    """Return DSH's directory name for `session_id`, which Desk's URLs also use."""
    if session_id in (".", ".."):
        return "~002E" * len(session_id)
    return _UNSAFE_CHARACTER_PATTERN.sub(_escape_match, session_id)


def decode_id(directory_name: str) -> str:
    return _ESCAPE_SEQUENCE_PATTERN.sub(_unescape_match, directory_name)


def _escape_match(match: re.Match[str]) -> str:
    return "~" + match[0].encode("utf-16-be", "surrogatepass").hex("~", 2).upper()


def _unescape_match(match: re.Match[str]) -> str:
    return bytes.fromhex(match[0].replace("~", "")).decode("utf-16-be", "replace")


def find_current_log(directory: Path) -> Path | None:
    path = _find_current_log_string(directory)
    return Path(path) if path else None


def _find_current_log_string(directory: Path | str) -> str:
    """Return the path of the log with the highest format version in `directory`, or "".

    DSH's format migration leaves the older log next to the new one.
    """
    versioned_logs = [
        (int(match[1] or 0), entry.path)
        for entry in _list_directory(directory)
        if (match := LOG_NAME_PATTERN.fullmatch(entry.name))
    ]
    return max(versioned_logs)[1] if versioned_logs else ""


def iter_logs(home: Path) -> Iterator[Path]:
    return map(Path, iter_log_path_strings(home))


def iter_log_path_strings(home: Path) -> Iterator[str]:
    for workspace in _list_directory(home / "sessions"):
        yield from filter(
            None,
            (
                _find_current_log_string(directory.path)
                for directory in _list_directory(workspace.path)
            ),
        )


def find_log(home: Path, session_id: str) -> Path | None:
    directory_name = encode_id(session_id)
    logs = (
        find_current_log(Path(entry.path, directory_name))
        for entry in _list_directory(home / "sessions")
    )
    return next(filter(None, logs), None)


def is_compressed(home: Path) -> bool:
    """Return whether `home` uses zstd logs. DSH rejects mixed encodings, so one log decides."""
    log = next(iter_logs(home), None)
    return log is None or log.suffix == ".zstd"


def find_sqlite_store(home: Path) -> Path | None:
    """Return the database in which DSH 0.2.3 can keep sessions instead of in logs, if it exists."""
    paths = (home / root / ".segments" / "sessions.sqlite" for root in ("sessions", ""))
    return next(filter(os.path.exists, paths), None)


def get_image_path(home: Path, digest: str) -> Path:
    return home / "attachments" / "v1" / "objects" / digest[:2] / digest


def find_attachment_file(home: Path, block: dict[str, Any]) -> Path | None:
    """Return the stored file of the image or file `block`, or None if it does not exist."""
    digest = str((block.get("attachment") or {}).get("attachmentId")).removeprefix("sha256:")
    if not DIGEST_PATTERN.fullmatch(digest):
        return None
    if block.get("type") == "image":
        return get_image_path(home, digest) if get_image_path(home, digest).is_file() else None
    entries = _list_directory(home / "attachments" / "v1" / "files" / digest[:2] / digest)
    return Path(entries[0].path) if entries else None


def _list_directory(directory: Path | str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return list(entries)
    except OSError:  # A missing, non-directory or unreadable path must not hide the other sessions.
        return []
