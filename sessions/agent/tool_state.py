"""The directory in which the bridge stores the tool state that DSH keeps only in memory.

It holds file versions, the unread output of finished jobs, and snapshots of persistent shells.
None of these can be rebuilt from a log, so the directory is not in the cache.
"""

import hashlib
import json
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from django.conf import settings

from sessions.editing.redactor import Redactor
from sessions.log.events import Json

RETENTION_PERIOD = timedelta(days=30)
OCTAL_BYTES_PATTERN = re.compile(r"(?:\\[0-3][0-7]{2})+")
CLIXML_CHARACTER_PATTERN = re.compile(r"_x([0-9A-F]{4})_")


def get_state_directory(home_directory: Path) -> Path:
    """Return a directory per home, so that a fork of a shared session has none of the owner's state."""
    digest = hashlib.sha256(bytes(home_directory)).hexdigest()[:16]
    return Path(settings.DATA_DIR) / "tool-state" / digest


def delete_expired_state(home_directory: Path) -> None:
    min_mtime = time.time() - RETENTION_PERIOD.total_seconds()
    for path in get_state_directory(home_directory).glob("*/*"):
        with suppress(OSError):
            if path.stat().st_mtime < min_mtime:
                path.unlink()


def delete_state_containing(home_directory: Path, secrets: Iterable[str]) -> None:
    """Delete each job record, and each entry of a shell snapshot, that holds one of `secrets`."""
    redactor, directory = Redactor(secrets), get_state_directory(home_directory)
    for path in (*directory.glob("jobs/*"), *directory.glob("shells/*")):
        try:
            record = json.loads(path.read_bytes())
            if path.parent.name == "shells":
                _redact_shell_snapshot(path, record, redactor)
            elif _has_match_in_job(record, redactor):
                path.unlink()
        except FileNotFoundError, ValueError:  # removed meanwhile, or truncated by a crash
            path.unlink(missing_ok=True)


def _has_match_in_job(record: Json, redactor: Redactor) -> bool:
    """Search `record` with each channel's chunks joined, because a secret can span two chunks."""
    texts_by_channel = defaultdict(list)
    for chunk in record["output"]["chunks"]:
        texts_by_channel[chunk.get("channel")].append(chunk["text"])
    outputs = ["".join(texts) for texts in texts_by_channel.values()]
    return redactor.has_match_in_json([outputs, record.get("result"), record["fields"]])


def _redact_shell_snapshot(path: Path, snapshot: Json, redactor: Redactor) -> None:
    retained_changes = {
        key: command
        for key, command in snapshot["changes"].items()
        if not any(map(redactor.has_match, {command, _decode_shell_escapes(command)}))
    }
    if retained_changes != snapshot["changes"]:
        path.write_text(json.dumps(snapshot | {"changes": retained_changes}), encoding="ascii")


def _decode_shell_escapes(command: str) -> str:
    """Decode the escapes that `Redactor` ignores: octal bytes, CLIXML characters, nested quotes."""
    command = OCTAL_BYTES_PATTERN.sub(
        lambda match: bytes(int(digits, 8) for digits in match[0].split("\\")[1:]).decode(
            errors="replace"
        ),
        command,
    )
    command = CLIXML_CHARACTER_PATTERN.sub(lambda match: chr(int(match[1], 16)), command)
    return command.replace("'\\''", "'").replace("''", "'")
