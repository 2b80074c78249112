"""Opens the log of a session, and copies its metadata and usage to the database."""

import time
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from itertools import takewhile
from operator import attrgetter

from django.db import transaction

from config.core.errors import DeskError, gettext_noop
from config.core.text import sanitize_text
from sessions.catalog import discovery, outline_cache
from sessions.catalog.row_updates import save_fields
from sessions.log import layout
from sessions.log.events import FORMAT_VERSION, Header
from sessions.log.frames import UnreadableLogError
from sessions.log.outline import MESSAGE_KINDS, Item, LogWarning, Outline, SessionSettings
from sessions.log.reader import Log
from sessions.models import Session, Usage
from sessions.models.sessions import normalize_drive_letter

WRITE_TIMEOUT_SECONDS = 2  # an incomplete frame older than this is treated as truncated
BEIJING_TIMEZONE = timezone(timedelta(hours=8))
PEAK_HOURS = frozenset({9, 10, 11, 14, 15, 16, 17})  # on working days, in Beijing
METADATA_FIELDS = (
    "title",
    "first_prompt",
    "first_item_id",
    "cwd",
    "is_subagent",
    "subagent_label",
    "has_inherited_events",
    "last_inherited_item_id",
    "turn_count",
    "is_turn_open",
    "has_failed",
    "read_error",
    "created_at",
    "updated_at",
    "file_signature",
    "metadata_signature",
)


def open_log(session: Session) -> Log:
    """Return the log of `session` up to its last complete frame; empty if it has no log yet."""
    if not session.log_path or not session.log_file.exists():
        synced_session = discovery.sync_session(session.home, session.dsh_id)
        if synced_session is None:
            raise discovery.SessionNotFoundError(
                gettext_noop("This session's log is no longer on disk.")
            )
        session.log_path = synced_session.log_path
    if not session.log_path:
        header = Header(type="session", id=session.dsh_id, version=FORMAT_VERSION, cwd=session.cwd)
        return Log(session.log_file, Outline(header, SessionSettings(cwd=session.cwd)))
    log, usage = read_log_and_metadata(session)
    if usage is not None:
        save_metadata([session], usage)
    if isinstance(log, DeskError):
        raise log
    return log


def read_log_and_metadata(
    session: Session, *, for_index: bool = False
) -> tuple[Log | DeskError, list[Usage] | None]:
    """Return the log of `session` (or the read error) and its unsaved Usage rows.

    If the log has changed, the metadata fields of `session` are updated but not saved. If it has
    not, the usage is None.
    """
    result: Log | DeskError
    try:
        session.file_signature = str(discovery.read_file_signature(session.log_file))
        result = outline_cache.read_log(session.log_file, for_index=for_index)
    except UnreadableLogError as error:
        result = error
    except OSError as error:
        result = UnreadableLogError(
            gettext_noop("The log cannot be read: %(reason)s"), reason=error.strerror
        )
    if session.metadata_signature == session.file_signature:
        return result, None
    session.metadata_signature = session.file_signature
    if isinstance(result, DeskError):
        session.read_error = [result.template, result.values]
        return result, []
    _copy_metadata(session, result.outline)
    return result, _build_usage_rows(session, result.outline)


def save_metadata(sessions: list[Session], usage: list[Usage]) -> None:
    with transaction.atomic():
        save_fields(sessions, METADATA_FIELDS)
        for session in sessions:
            with suppress(OSError):
                signature = str(discovery.read_file_signature(session.log_file))
                # If the log changed after it was read, newer metadata may have been overwritten.
                if signature != session.file_signature:
                    Session.objects.filter(pk=session.pk).mark_index_stale(file_signature=signature)
        _replace_usage(sessions, usage)


def _replace_usage(sessions: list[Session], usage: list[Usage]) -> None:
    """Make `usage` the rows of `sessions`. An append changes few of them, so only those are written."""
    columns = [field.attname for field in Usage._meta.concrete_fields if not field.primary_key]
    get_values = attrgetter(*columns)
    missing_rows = {get_values(row): row for row in usage}
    logged_usage = Usage.objects.filter(session__in=sessions, is_logged=True)
    stored_rows = logged_usage.values_list("pk", *columns)
    stale_pks = [row[0] for row in stored_rows if missing_rows.pop(row[1:], None) is None]
    Usage.objects.filter(pk__in=stale_pks).delete()
    Usage.objects.bulk_create(missing_rows.values())


def get_log_warning(log: Log) -> LogWarning | None:
    """Return a warning if the transcript of `log` may be incomplete, else None."""
    if warning := get_outline_warning(log.outline):
        return warning
    if log.outline.end_offset and (store := layout.find_sqlite_store(log.path.parents[3])):
        return LogWarning(
            gettext_noop(
                "This log may be stale: DSH keeps newer events in the SQLite store %(path)s, "
                "which Desk cannot read."
            ),
            {"path": str(store)},
        )
    stat_result = log.path.stat() if log.outline.end_offset else None
    if (
        stat_result
        and stat_result.st_size > log.outline.end_offset
        and time.time() - stat_result.st_mtime > WRITE_TIMEOUT_SECONDS
    ):
        return LogWarning(
            gettext_noop("The log ends in an unfinished write, which is left out, as in DSH."), {}
        )
    return None


def get_outline_warning(outline: Outline) -> LogWarning | None:
    if outline.header.version > FORMAT_VERSION:
        return LogWarning(
            gettext_noop(
                "A newer DSH wrote this log (format %(version)s), so parts may be missing."
            ),
            {"version": outline.header.version},
        )
    return outline.corruption_warning


def _copy_metadata(session: Session, outline: Outline) -> None:
    prompt = outline.first_prompt or _find_delegated_task(outline)
    last_item = outline.items[outline.transcript_ids[-1]] if outline.transcript_ids else None
    session.title = sanitize_text(outline.title or "")
    session.first_prompt = sanitize_text(prompt.label) if prompt else ""
    session.first_item_id = (
        sanitize_text(outline.transcript_ids[0]) if outline.transcript_ids else ""
    )
    session.cwd = normalize_drive_letter(sanitize_text(outline.settings.cwd or ""))
    session.is_subagent = outline.is_subagent
    session.subagent_label = sanitize_text(outline.subagent_label)
    session.has_inherited_events = outline.inherited_event_count > 0
    session.last_inherited_item_id = sanitize_text(_find_last_inherited_item_id(outline))
    session.turn_count = outline.turn_count
    session.is_turn_open = outline.is_turn_open
    session.has_failed = bool(last_item and last_item.kind == "ending" and last_item.has_failed)
    session.read_error = get_outline_warning(outline)
    session.created_at = discovery.millis_to_datetime(outline.header.created_at)
    session.updated_at = discovery.millis_to_datetime(outline.updated_at)


def _find_delegated_task(outline: Outline) -> Item | None:
    """Return a subagent's task, which DSH 0.2.2 and later log as a message from the parent."""
    tasks = (item for item in outline.iter_transcript() if item.name == "agent-message")
    return next((item for item in tasks if not item.is_deleted), None)


def _find_last_inherited_item_id(outline: Outline) -> str:
    inherited_items = takewhile(
        lambda item: item.seq < outline.inherited_event_count, outline.iter_transcript()
    )
    messages = [
        item
        for item in inherited_items
        if item.kind in MESSAGE_KINDS and item.kind != "tool_result"
    ]
    return messages[-1].id if messages else ""


def is_peak_time(moment: datetime) -> bool:
    beijing_time = moment.astimezone(BEIJING_TIMEZONE)
    return beijing_time.weekday() < 5 and beijing_time.hour in PEAK_HOURS


def _build_usage_rows(session: Session, outline: Outline) -> list[Usage]:
    rows = []
    for (period, model), token_usage in outline.token_usage.items():
        period_start = discovery.millis_to_datetime(period)
        rows.append(
            Usage(
                session=session,
                period_start=period_start,
                is_peak=is_peak_time(period_start),
                model=sanitize_text(model),
                **token_usage._asdict(),
            )
        )
    return rows
