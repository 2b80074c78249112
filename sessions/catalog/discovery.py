"""Finds logs and creates their Session rows. It reads only headers, so listing is fast."""

import heapq
import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils.translation import gettext as _

from config.accounts.models import User, get_default_owner
from config.core.errors import DeskError, gettext_noop
from config.core.text import sanitize_text
from sessions import permissions
from sessions.catalog import relocation
from sessions.log import layout
from sessions.log.fold import read_header
from sessions.log.frames import UnreadableLogError
from sessions.models import Home, Session, Share
from sessions.models.sessions import (
    normalize_drive_letter,
    prepare_visibility_query,
    resolve_dsh_home,
)


class SessionNotFoundError(DeskError):
    status = 404


class FileSignature(NamedTuple):
    """Identifies one version of a log file without reading it. Sessions store it as a string."""

    mtime_ns: int
    name: str
    size: int

    def __str__(self) -> str:
        return f"{self.name} {self.size} {self.mtime_ns}"


class ScanResult(NamedTuple):
    changed_pks: list[int]
    has_new_sessions: bool


def sync_dsh_home() -> Home | None:
    """Return the Home for DSH_HOME, after creating it and relocating moved sessions to it.

    Return None on a team instance that has no administrator yet.
    """
    user = get_default_owner()
    if user is None:
        return None
    fields = {"owner": user, "kind": Home.Kind.DSH}
    home = Home.objects.get_or_create(path=resolve_dsh_home(), defaults=fields)[0]
    if relocation.relocate_sessions(home):
        link_parents(home)
    return home


def read_file_signature(path: Path | str) -> FileSignature:
    stat_result = os.stat(path)  # noqa: PTH116
    return FileSignature(stat_result.st_mtime_ns, os.path.split(path)[1], stat_result.st_size)


def millis_to_datetime(millis: float) -> datetime:
    return datetime.fromtimestamp(millis / 1000, UTC)


def scan_home(home: Home, max_new_count: int | None = None) -> ScanResult:
    """Create and update the Session rows of `home` to match the logs in its directory.

    If `max_new_count` is given, only that many rows are created, for the most recent logs.
    """
    directory = home.directory
    stored_rows = list(
        home.sessions.values_list("dsh_id", "pk", "log_path", "file_signature", "is_missing")
    )
    unmatched_logs = _find_newest_logs(directory)
    updates: dict[int, dict[str, object]] = {}
    for dsh_id, pk, old_path, old_signature, is_missing in stored_rows:
        if dsh_id in unmatched_logs:
            signature, log_path = unmatched_logs.pop(dsh_id)
            if is_missing or str(signature) != old_signature or log_path != old_path:
                updates[pk] = {
                    "log_path": log_path,
                    "file_signature": str(signature),
                    "is_missing": False,
                }
        # Check again: another thread may have added the log after its directory was listed.
        elif old_path and not is_missing and not (directory / old_path).exists():
            updates[pk] = {"is_missing": True, "file_signature": ""}
    new_logs = list(unmatched_logs.items())
    if max_new_count is not None and len(new_logs) > max_new_count:
        new_logs = heapq.nlargest(max_new_count, new_logs, key=itemgetter(1))
    new_sessions = [
        _build_session(home, dsh_id, signature, log_path)
        for dsh_id, (signature, log_path) in new_logs
    ]
    with transaction.atomic():
        Session.objects.bulk_create(new_sessions, ignore_conflicts=True)
        for pk, fields in updates.items():
            Session.objects.filter(pk=pk).update(**fields)
    if new_sessions:
        link_parents(home)
    _sync_dsh_flags(home)
    return ScanResult(changed_pks=list(updates), has_new_sessions=bool(new_sessions))


def _find_newest_logs(home_directory: Path) -> dict[str, tuple[FileSignature, str]]:
    """Map each session id to the signature and relative path of its most recently modified log."""
    newest_logs: dict[str, tuple[FileSignature, str]] = {}
    # Paths are strings here: creating Path objects would triple the scan time.
    for path in layout.iter_log_path_strings(home_directory):
        with suppress(OSError):
            log_path = _get_relative_log_path(path)
            dsh_id = sanitize_text(layout.decode_id(log_path.split("/")[2]))
            candidate = (read_file_signature(path), log_path)
            newest_logs[dsh_id] = max(newest_logs.get(dsh_id, candidate), candidate)
    return newest_logs


def sync_session(home: Home, dsh_id: str, path: Path | None = None) -> Session | None:
    """Create or update the row of `dsh_id` from its log at `path`, without scanning `home`.

    Return None if the session does not exist or its log is missing.
    """
    path = path or layout.find_log(home.directory, dsh_id)
    session = home.sessions.filter(dsh_id=sanitize_text(dsh_id)).first()
    if path is None:
        if session and session.log_path:
            home.sessions.filter(pk=session.pk).update(is_missing=True, file_signature="")
        return session if session and not session.log_path else None
    signature, log_path = read_file_signature(path), _get_relative_log_path(path)
    if session is None:
        new_session = _build_session(home, sanitize_text(dsh_id), signature, log_path)
        Session.objects.bulk_create([new_session], ignore_conflicts=True)
        link_parents(home)
        return home.sessions.get(dsh_id=new_session.dsh_id)
    has_changed = (session.log_path, session.file_signature) != (log_path, str(signature))
    if has_changed or session.is_missing:
        session.log_path = log_path
        session.file_signature = str(signature)
        session.is_missing = False
        session.save(update_fields=["log_path", "file_signature", "is_missing"])
    return session


def get_visible_session(user: User, dsh_id: str, home_id: int | None = None) -> Session:
    """Return the session `dsh_id` in `home_id` (default: DSH_HOME) if `user` can see it.

    Raise SessionNotFoundError otherwise.
    """
    fetch_matches = partial(
        _fetch_visible_session, user, sanitize_text(dsh_id), home_id or 0, is_dsh_home=not home_id
    )
    matches = fetch_matches()
    if (
        not matches
        and not home_id
        and (home := sync_dsh_home())
        and permissions.is_home_owner(user, home)
    ):
        sync_session(home, dsh_id)
        matches = fetch_matches()
    if not matches:
        raise SessionNotFoundError(
            gettext_noop("There is no session %(id)s."), id=sanitize_text(dsh_id)
        )
    return matches[0]


@prepare_visibility_query
def _fetch_visible_session(
    user: User, dsh_id: str, home_id: int, *, is_dsh_home: bool
) -> QuerySet[Session]:
    home_filter = {"home__kind": Home.Kind.DSH} if is_dsh_home else {"home": home_id}
    return Session.objects.visible_to(user).filter(dsh_id=dsh_id, **home_filter)


def link_parents(home: Home) -> None:
    parents = home.sessions.filter(dsh_id=OuterRef("parent_dsh_id")).exclude(pk=OuterRef("pk"))
    orphans = home.sessions.filter(parent=None).exclude(parent_dsh_id="")
    subagent_pks = list(orphans.filter(is_subagent=True).values_list("pk", flat=True))
    orphans.update(parent=Subquery(parents.values("pk")))
    if subagent_pks:
        shared_parents = home.sessions.filter(children__in=subagent_pks, shares__isnull=False)
        for parent in shared_parents.distinct():
            Share.objects.copy_to_subagents(parent)


def get_store_warnings(directory: Path) -> list[str]:
    """Return a warning for each session store in `directory` that Desk cannot read.

    Without these, such a home would look empty.
    """
    warnings = []
    if store := layout.find_sqlite_store(directory):
        warnings.append(
            _("DSH keeps sessions in the SQLite store %(path)s, which Desk cannot read.")
            % {"path": store}
        )
    try:
        os.scandir(directory / "sessions").close()
    except FileNotFoundError:
        pass
    except OSError as error:
        values = {"path": directory / "sessions", "reason": error.strerror}
        warnings.append(_("%(path)s cannot be read: %(reason)s") % values)
    return warnings


def _get_relative_log_path(path: Path | str) -> str:
    return "/".join(str(path).rsplit(os.sep, 4)[1:])


def _build_session(home: Home, dsh_id: str, signature: FileSignature, log_path: str) -> Session:
    session = Session(home=home, dsh_id=dsh_id, log_path=log_path, file_signature=str(signature))
    session.updated_at = millis_to_datetime(signature.mtime_ns / 1e6)
    with suppress(UnreadableLogError, OSError):  # read_log_and_metadata reports the error later
        header, _frame = read_header(session.log_file)
        session.cwd = normalize_drive_letter(sanitize_text(header.cwd or ""))
        session.parent_dsh_id = sanitize_text(header.parent_session or "")
        session.is_subagent = header.origin == "subagent"
        session.created_at = millis_to_datetime(header.created_at)
    return session


def _sync_dsh_flags(home: Home) -> None:
    """Copy DSH's pinned and archived flags from storages/workspace.json to the rows of `home`."""
    path = home.directory / "storages" / "workspace.json"
    try:
        workspace_state = json.loads(path.read_bytes())["global"]
        ids_by_flag = {
            flag: set(workspace_state.get(f"{flag}SessionIds", ()))
            for flag in ("pinned", "archived")
        }
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return
    for flag, expected_ids in ids_by_flag.items():
        field = f"dsh_{flag}"
        stored_ids = set(home.sessions.filter(**{field: True}).values_list("dsh_id", flat=True))
        if stored_ids != expected_ids:
            home.sessions.filter(dsh_id__in=stored_ids - expected_ids).update(**{field: False})
            home.sessions.filter(dsh_id__in=expected_ids - stored_ids).update(**{field: True})
