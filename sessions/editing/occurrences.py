"""Searches a log and its attachments for secrets, and returns the locations that contain one."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from sessions.editing.redaction import get_home_directory, has_match_in_attachment
from sessions.editing.redactor import Redactor
from sessions.editing.replay_state import get_replay_state, has_encrypted_reasoning
from sessions.log import events as ev
from sessions.log import layout
from sessions.log.frames import read_frames
from sessions.log.reader import Log

BATCH_BYTES = 256 * 1024  # rows repeat their keys and constants, which a batch searches once
# Compressed formats: ZIP (also Office files), gzip, PDF, 7z, RAR, zstd, xz, bzip2, PNG and JPEG.
_OPAQUE_SIGNATURES = (
    b"PK\3\4", b"\x1f\x8b", b"%PDF", b"7z\xbc\xaf", b"Rar!", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ",
    b"BZh", b"\x89PNG", b"\xff\xd8\xff",
)  # fmt: skip


class Location(NamedTuple):
    """`kind` is a key of `projection.redacting.DESCRIPTIONS`. `name` identifies the instance."""

    kind: str
    name: str = ""


def has_match_in_log(path: Path, redactor: Redactor, *, conclusive_only: bool = False) -> bool:
    """Search every row of the log at `path`, including rows that the transcript omits."""
    values: list[object] = []
    byte_count = 0
    for frame in read_frames(path) if path.is_file() else ():
        for row in frame.rows:
            try:
                values.append(json.loads(row))
            except ValueError, RecursionError:
                values.append(row.decode(errors="replace"))
            byte_count += len(row)
            if byte_count >= BATCH_BYTES:
                if redactor.has_match_in_json(values, conclusive_only=conclusive_only):
                    return True
                values, byte_count = [], 0
    return redactor.has_match_in_json(values, conclusive_only=conclusive_only)


def find_in_context(log: Log, redactor: Redactor) -> Iterator[Location]:
    """Yield the locations of matches in the content of the next model request."""
    home = get_home_directory(log)
    if any(map(redactor.has_match, log.read_queued_texts())):
        yield Location("queued_message")
    for item in log.outline.iter_context():
        blocks = log.read_blocks(item)
        if redactor.has_match_in_json(blocks):
            is_system = item.kind == "system"
            yield Location("system_prompt") if is_system else Location("turn", str(item.turn))
        if item.kind == "reasoning":
            state = get_replay_state(log, item.context_location)
            if has_encrypted_reasoning(state) or redactor.for_identifiers.has_match_in_json(state):
                yield Location("provider_state")
        yield from find_in_attachments(home, blocks, redactor)


def find_in_attachments(
    home: Path, blocks: Iterable[ev.Json], redactor: Redactor
) -> Iterator[Location]:
    """Yield the attachments that have a match, and those whose content cannot be searched."""
    for block in blocks:
        if file := layout.find_attachment_file(home, block):
            name = str(block["attachment"].get("name") or file.name[:12])
            if has_match_in_attachment(home, block, redactor):
                yield Location("attachment", name)
            elif block.get("type") == "image" or _is_opaque(file):
                yield Location("opaque_attachment", name)


def iter_attachment_blocks(log: Log) -> Iterator[ev.Json]:
    """Yield the attachment blocks of every message as first logged, deleted ones included."""
    for item in log.outline.iter_transcript():
        if item.kind in ("user", "context", "tool_result"):
            yield from (
                block
                for block in log.read_blocks(item, item.original_location)
                if "attachment" in block
            )


def _is_opaque(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(8).startswith(_OPAQUE_SIGNATURES)
