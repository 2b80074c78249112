"""Detects turns that another process is running, without ever acquiring DSH's lock.

Neither signal suffices alone: DSH keeps the lock of a session that it merely displays, and a crash
leaves the last turn open.
"""

import re
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sessions.agent import locks
from sessions.models import Home, Session

LOCK_TABLE_PATH = Path("/proc/locks")
RUNNING_CACHE_SECONDS = 2
# A new turn changes the log's signature, which invalidates the cached result at once.
STOPPED_CACHE_SECONDS = 300
RECENT_WRITE_SECONDS = 600  # replaces the lock test on a system with no lock table
_EXCLUSIVE_LOCK_INODE = re.compile(r"^\d+: FLOCK +\w+ +WRITE +\S+ \w+:\w+:(\d+) ", re.MULTILINE)


class _CachedResult(NamedTuple):
    file_signature: str
    expiry_time: float
    is_running: bool


_results_by_pk: dict[int, _CachedResult] = {}


def find_running_pks(sessions: Iterable[Session]) -> set[int]:
    """Return the pks of those `sessions` that have an open turn and whose lock is held."""
    open_sessions = [
        session
        for session in sessions
        if session.is_turn_open and session.home.kind != Home.Kind.PUSHED
    ]
    now = time.monotonic()
    stale_sessions = [session for session in open_sessions if not _has_cached_result(session, now)]
    locked_inodes = _read_locked_inodes() if stale_sessions else None
    for session in stale_sessions:
        is_running = _has_writer(session, locked_inodes)
        expiry_time = now + (RUNNING_CACHE_SECONDS if is_running else STOPPED_CACHE_SECONDS)
        _results_by_pk[session.pk] = _CachedResult(session.file_signature, expiry_time, is_running)
    return {session.pk for session in open_sessions if _results_by_pk[session.pk].is_running}


def _has_cached_result(session: Session, now: float) -> bool:
    result = _results_by_pk.get(session.pk)
    return bool(
        result and result.file_signature == session.file_signature and now < result.expiry_time
    )


def _read_locked_inodes() -> set[int] | None:
    """Return the inodes that have an exclusive `flock`, or None if the system does not list them."""
    try:
        return set(map(int, _EXCLUSIVE_LOCK_INODE.findall(LOCK_TABLE_PATH.read_text())))
    except OSError:
        return None


def _has_writer(session: Session, locked_inodes: set[int] | None) -> bool:
    directory = session.log_file.parent
    if sys.platform == "win32":
        return locks.has_semaphore(locks.get_semaphore_name(directory)) or bool(
            locks.find_locked_alias(session.home.directory, session.log_path)
        )
    try:
        lock_inode = (directory / locks.LOCK_NAME).stat().st_ino
        if locked_inodes is None:  # testing with `flock` could make DSH's own attempt fail
            return time.time() - session.log_file.stat().st_mtime < RECENT_WRITE_SECONDS
    except OSError:
        return False
    return lock_inode in locked_inodes
