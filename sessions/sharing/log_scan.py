"""Scans a log before a push, for frame boundaries, attachments and likely secrets."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from config import limits
from sessions.export.detection.names import classify_name
from sessions.export.file_text import read_file_text
from sessions.export.secrets import Secret, SecretIndex
from sessions.log import layout
from sessions.log.events import parse_event
from sessions.log.frames import UnreadableLogError, read_frames
from sessions.sharing.protocol import Attachment, is_file_name

SCAN_BATCH_CHARS = 4 * limits.MB


@dataclass(frozen=True, slots=True)
class LogScan:
    frame_boundaries: frozenset[int]  # 0, and the end offset of each valid frame
    end_offset: int  # the end of the last valid frame
    is_damaged: bool  # False for an incomplete last frame, which DSH may still be writing
    attachments: list[Attachment]


def scan_log(home_directory: Path, log_path: Path) -> LogScan:
    boundaries, paths, is_damaged = [0], set[Path | None](), False
    try:
        for frame in read_frames(log_path):
            for row in frame.rows:
                event = parse_event(row)
                if b'"attachmentId"' in row:
                    paths.update(
                        layout.find_attachment_file(home_directory, block)
                        for block in _iterate_attachment_blocks(event.data)
                    )
            boundaries.append(frame.offset + frame.size)
    except UnreadableLogError, ValueError:
        is_damaged = True
    valid_paths = sorted(path for path in paths if path and is_file_name(path.name))
    return LogScan(
        frozenset(boundaries),
        boundaries[-1],
        is_damaged,
        list(map(Attachment.from_path, valid_paths)),
    )


def find_new_secrets(
    log_path: Path, start: int, end: int, attachment_paths: Iterable[Path]
) -> list[Secret]:
    """Return the secrets in bytes `start` to `end` of `log_path` and in `attachment_paths`.

    Secrets that also occur before `start` are omitted, because the server has them. Raw rows are
    scanned instead of the outline, so deleted text and tool metadata are included.
    """
    secrets = _find_secrets(_read_texts(log_path, start, end)) | _find_secrets(
        map(read_file_text, attachment_paths)
    )
    pushed_secrets = _find_secrets(_read_texts(log_path, 0, start)) if secrets and start else {}
    return [secret for value, secret in secrets.items() if value not in pushed_secrets]


def _iterate_attachment_blocks(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and isinstance(value.get("attachment"), dict):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iterate_attachment_blocks(child)


def _read_texts(log_path: Path, start: int, end: int) -> Iterator[str]:
    for frame in read_frames(log_path, start, end - start):
        for row in frame.rows:
            yield from _iterate_strings(json.loads(row.decode(errors="replace")))


def _iterate_strings(value: Any, key: str = "") -> Iterator[str]:
    """Yield each string in `value`, preceded by its key if the key names a secret."""
    if isinstance(value, str):
        yield f'{key}: "{value}"' if classify_name(key) and "\n" not in value else value
    elif isinstance(value, dict):
        for name, child in value.items():
            yield from _iterate_strings(child, name)
    elif isinstance(value, list):
        for child in value:
            yield from _iterate_strings(child, key)


def _find_secrets(texts: Iterable[str]) -> dict[str, Secret]:
    indexes = map(SecretIndex, _batch_texts(texts))
    return {secret.value: secret for index in indexes for secret in index.secrets}


def _batch_texts(texts: Iterable[str]) -> Iterator[list[str]]:
    batch: dict[str, None] = {}  # an ordered set, because most strings in a log repeat
    char_count = 0
    for text in texts:
        if text not in batch:
            batch[text], char_count = None, char_count + len(text)
        if char_count > SCAN_BATCH_CHARS:
            yield list(batch)
            batch, char_count = {}, 0
    yield list(batch)
