"""The message that tells the model which files a rewind, an undo or a redo has changed."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from config.core.text import sanitize_text
from sessions.editing.fork import ForkLog
from sessions.editing.writer import get_time_ms
from sessions.log import events as ev
from sessions.log.outline import Item, Outline
from sessions.restore.records import RestoredFile

NOTICE_SOURCE = f"{ev.DESK_SOURCE}/rewind"
MAX_LISTED_FILES = 100
REWIND_HEADING = (
    "The user reverted changes that you made to these files earlier in this conversation:"
)
UNDO_HEADING = "The user undid a revert, so your earlier changes to these files are back:"
INSTRUCTION = "Read a file again before you rely on its content or edit it."


class Notice(NamedTuple):
    record_id: str  # of the edit record that changed the files, and the id of the message
    text: str


def build_notice(files: Sequence[RestoredFile], cwd: str | None, *, is_undo: bool = False) -> str:
    """Return the text for the model, or "" if none of `files` has changed."""
    lines = [_describe_file(file, cwd) for file in files if file.before != file.after]
    if (unlisted_count := len(lines) - MAX_LISTED_FILES) > 0:
        lines[MAX_LISTED_FILES:] = [f"- and {unlisted_count} more files"]
    heading = UNDO_HEADING if is_undo else REWIND_HEADING
    return "\n".join([heading, *lines, INSTRUCTION]) if lines else ""


def build_notice_event(notice: Notice, seq: int) -> ev.Json:
    message = {
        "id": notice.record_id,
        "role": "user",
        "source": {"kind": NOTICE_SOURCE},
        "content": [{"type": "text", "text": notice.text}],
    }
    event = {"type": ev.USER_MESSAGE, "seq": seq, "time": get_time_ms(), "data": message}
    return event | {"surfaceOp": "append"}


def add_fork_notices(fork_log: ForkLog, notices: Sequence[Notice]) -> ForkLog:
    """Return `fork_log` with `notices` before its last event."""
    *events, end_event = fork_log.events
    events += [build_notice_event(notice, seq) for seq, notice in enumerate(notices, len(events))]
    return ForkLog(fork_log.header, [*events, end_event | {"seq": len(events)}])


def find_notice(outline: Outline, record_id: str) -> Item | None:
    """Return the notice that was logged with the edit record `record_id`, if the model reads it."""
    item = outline.items.get(f"{record_id}.0")
    return item if item and item.is_in_context else None


def _describe_file(file: RestoredFile, cwd: str | None) -> str:
    path = sanitize_text(file.path if file.workspace == cwd else f"{file.workspace}/{file.path}")
    if not path.isprintable():  # a name with a newline must not add a line to the message
        path = json.dumps(path, ensure_ascii=False)
    change = "deleted" if not file.after else "restored" if file.before else "recreated"
    return f"- {path} ({change})"
