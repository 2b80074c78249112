"""The counters behind the rate limit and the stream limit, shared by all web workers.

They are in an unsynchronized SQLite file: an update takes microseconds and no round trip, and a
killed worker leaves no lock. A single process keeps them in memory.
"""

import logging
import multiprocessing
import sqlite3
import threading
import time
from pathlib import Path
from typing import Any

from django.conf import settings

from config.server.roles import ProcessRole, get_process_role

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE windows (key TEXT PRIMARY KEY, count INTEGER, end_time REAL) WITHOUT ROWID;
CREATE TABLE streams (id INTEGER PRIMARY KEY, user_pk INTEGER, process_name TEXT);
"""
logger = logging.getLogger(__name__)


def create_counter_file() -> None:
    """Replace the file with an empty one. Call this before any web worker starts."""
    path = _get_path()
    path.parent.mkdir(exist_ok=True)
    for file in path.parent.glob(f"{path.name}*"):
        file.unlink()
    connection = sqlite3.connect(path)
    connection.executescript(SCHEMA)
    connection.close()


def _get_path() -> Path:
    return Path(settings.DATA_DIR, "locks", "counters.sqlite3")


class Counters:
    """Thread-safe. If the file cannot be written, as on a full disk, all counts are zero."""

    def __init__(self) -> None:
        is_shared = get_process_role() is ProcessRole.WEB
        self._connection = sqlite3.connect(
            _get_path() if is_shared else ":memory:", autocommit=True, check_same_thread=False
        )
        self._connection.executescript("PRAGMA synchronous = OFF" if is_shared else SCHEMA)
        self._lock = threading.Lock()
        self._process_name = multiprocessing.current_process().name  # a replacement keeps it
        self._next_cleanup_time = 0.0

    def count_request(self, key: str, window_seconds: float) -> tuple[int, float]:
        """Add one to the fixed window of `key`. Return its count and its remaining seconds."""
        now = time.time()
        if now >= self._next_cleanup_time:
            self._next_cleanup_time = now + window_seconds
            self._execute_query("DELETE FROM windows WHERE end_time <= ?", now)
        count, end_time = self._execute_query(
            "INSERT INTO windows VALUES (?1, 1, ?2 + ?3) ON CONFLICT (key) DO UPDATE SET"
            " count = iif(end_time > ?2, count + 1, 1),"
            " end_time = iif(end_time > ?2, end_time, excluded.end_time)"
            " RETURNING count, end_time",
            key,
            now,
            window_seconds,
        ) or (0, now)
        return count, end_time - now

    def count_streams(self, user_pk: int) -> tuple[int, int]:
        """Return the number of open streams of `user_pk`, and of all users."""
        query = "SELECT count(*) FILTER (WHERE user_pk = ?), count(*) FROM streams"
        return self._execute_query(query, user_pk) or (0, 0)

    def add_stream(self, user_pk: int) -> int | None:
        """Return the `stream_id` for `remove_stream`."""
        query = "INSERT INTO streams VALUES (NULL, ?, ?) RETURNING id"
        row = self._execute_query(query, user_pk, self._process_name)
        return row[0] if row else None

    def remove_stream(self, stream_id: int | None) -> None:
        self._execute_query("DELETE FROM streams WHERE id = ?", stream_id)

    def remove_abandoned_streams(self) -> None:
        """Delete the streams of the killed worker that this process replaces."""
        self._execute_query("DELETE FROM streams WHERE process_name = ?", self._process_name)

    def _execute_query(self, query: str, *parameters: object) -> Any:
        """Return the first row of the result, or None."""
        try:
            with self._lock:
                return next(iter(self._connection.execute(query, parameters).fetchall()), None)
        except sqlite3.OperationalError as error:
            logger.error("Cannot update %s: %s", _get_path(), error)
            return None
