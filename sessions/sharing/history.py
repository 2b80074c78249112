"""Compares two copies of a session's log, which may be in different formats."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from config.core.errors import ConflictError, gettext_noop
from sessions.log import events as ev
from sessions.log.frames import UnreadableLogError, read_frames
from sessions.sharing.protocol import compute_digest

# Excludes system messages, because a format migration inserts them.
MESSAGE_TYPES = frozenset(
    {
        ev.USER_MESSAGE,
        ev.STEERING_MESSAGE,
        ev.ASSISTANT_MESSAGE,
        ev.TOOL_RESULT,
        ev.DEVELOPER_MESSAGE,
    }
)
# A migration assigns such ids to the messages of the earliest logs, which have none.
GENERATED_ID_PREFIX = "legacy-message:"


class MirrorAheadError(ConflictError):
    def __init__(self) -> None:
        super().__init__(
            gettext_noop(
                "The server's copy has newer turns or edits than this older, diverged or damaged "
                "copy, and was kept. Push a fork of this copy, or first use “Remove from this server”."
            )
        )


def read_message_keys(log_path: Path) -> Iterator[str]:
    """Yield a key for each message in `log_path`, up to the first damaged frame.

    Format migration and repair preserve the keys.
    """
    with suppress(UnreadableLogError):
        for frame in read_frames(log_path):
            for row in frame.rows:
                with suppress(ValueError):
                    if (event := ev.parse_event(row)).type in MESSAGE_TYPES:
                        yield _get_message_key(event)


def check_replacement(mirror_log: Path, replacement_log: Path) -> None:
    """Raise MirrorAheadError if replacing `mirror_log` with `replacement_log` would lose history."""
    if _is_truncated_copy(mirror_log, replacement_log):
        raise MirrorAheadError
    if not set(read_message_keys(replacement_log)).issuperset(read_message_keys(mirror_log)):
        raise MirrorAheadError


def _get_message_key(event: ev.Event) -> str:
    message = event.data.get("message", event.data) if isinstance(event.data, dict) else None
    message_id = message.get("id") if isinstance(message, dict) else None
    if (
        isinstance(message_id, str)
        and message_id
        and not message_id.startswith(GENERATED_ID_PREFIX)
    ):
        return f"id {message_id}"
    return f"time {event.time}"


def _is_truncated_copy(mirror_log: Path, replacement_log: Path) -> bool:
    """Return whether `mirror_log` is `replacement_log` plus at least one whole frame, such as a title."""
    size = replacement_log.stat().st_size
    if mirror_log.stat().st_size <= size or compute_digest(mirror_log, 0, size) != compute_digest(
        replacement_log
    ):
        return False
    with suppress(UnreadableLogError, ValueError):
        for frame in read_frames(mirror_log, size):
            return bool([ev.parse_event(row) for row in frame.rows])
    return False
