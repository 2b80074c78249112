"""Caches values that are derived from a SQLite database, until any process writes to it."""

import atexit
import sqlite3
import threading
from collections.abc import Callable
from functools import cache, lru_cache, wraps
from pathlib import Path
from typing import Any

from django.db import connection

MAX_CACHED_RESULTS = 32  # for each function

type DatabaseVersion = tuple[str, int]

_observer_lock = threading.Lock()


@cache
def _open_observer(path: str) -> sqlite3.Connection:
    """Open a connection that never writes, so that its `data_version` counts every commit."""
    uri = f"{Path(path).absolute().as_uri()}?mode=rw"
    observer = sqlite3.connect(uri, timeout=0, check_same_thread=False, uri=True)
    atexit.register(observer.close)
    return observer


def read_database_version() -> DatabaseVersion | None:
    """Return a value that each commit changes, or None if results must not be cached.

    A transaction sees its own uncommitted rows. On PostgreSQL, reading a version would cost a round
    trip, and a team's writes would change it too often.
    """
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return None
    path = str(connection.settings_dict["NAME"])
    try:
        with _observer_lock:
            return path, _open_observer(path).execute("PRAGMA data_version").fetchall()[0][0]
    except sqlite3.Error:  # the file is locked or damaged: Django's own query waits, or reports it
        return None


def cache_until_write[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Cache the results of `function`, which must depend only on the database and its arguments.

    The arguments must be hashable. Threads share a result, so callers must not mutate it.
    """

    @lru_cache(maxsize=1)  # a new version frees the results of the previous one
    def get_cached_function(_version: DatabaseVersion) -> Any:
        return lru_cache(maxsize=MAX_CACHED_RESULTS)(function)

    @wraps(function)
    def get_result(*args: P.args, **kwargs: P.kwargs) -> R:
        # The version is read first, so a result is never older than its version.
        version = read_database_version()
        get_value: Callable[P, R] = get_cached_function(version) if version else function
        return get_value(*args, **kwargs)

    return get_result
