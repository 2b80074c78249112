"""The server's two background threads: one watches the logs for changes, one indexes them."""

import logging
import subprocess
import sys
import threading
import time
from pathlib import Path

from django.conf import settings
from django.db import connection
lazy from watchfiles import watch

from config.database import start_database_thread
from sessions.catalog import discovery
from sessions.event_bus import event_bus
from sessions.log import layout
from sessions.models import Home
from sessions.search import index, indexing

DEBOUNCE_SECONDS = 0.5  # a running turn writes many times a second
RESCAN_SECONDS = 30  # for changes without a file event, such as during system sleep
WAKE_TOPIC = "wake-indexer"
logger = logging.getLogger(__name__)

_wake_event = threading.Event()
_stop_event = threading.Event()
_scan_lock = threading.Lock()  # so that both threads do not read the same new logs
_threads: list[threading.Thread] = []
event_bus.register_handler(WAKE_TOPIC, _wake_event.set)


def start_threads() -> None:
    _threads.append(start_database_thread(_run_watch_loop, name="log-watcher"))
    _threads.append(start_database_thread(_run_index_loop, name="indexer"))
    wake_indexer()


def stop_threads() -> None:
    _stop_event.set()
    wake_indexer()
    for thread in _threads:
        thread.join(5)


def wake_indexer() -> None:
    event_bus.broadcast_message(WAKE_TOPIC)  # the indexer may be in another process


def notify_session_changed(session_pk: int) -> None:
    """Publish a change that Desk made to `session_pk`, in any home, and wake the indexer."""
    event_bus.publish_event(session_pk, "changed")
    wake_indexer()


def _run_index_loop() -> None:
    last_scan_time = time.monotonic()
    while not _stop_event.is_set():
        _wake_event.wait(RESCAN_SECONDS)
        _wake_event.clear()
        try:
            if time.monotonic() - last_scan_time >= RESCAN_SECONDS:
                last_scan_time = time.monotonic()
                discovery.sync_dsh_home()  # its directory may have moved
                _rescan_homes(*Home.objects.in_use())
            if indexing.has_bulk_backlog():
                _index_in_bulk()
            for _count in indexing.index_stale_sessions():
                if _stop_event.is_set():
                    break
        except index.IndexCorruptedError as error:
            logger.warning("%s", error)
        except Exception:
            logger.exception("Indexing failed, and will be tried again")
        connection.close()
        _stop_event.wait(DEBOUNCE_SECONDS)


def _index_in_bulk() -> None:
    """Run the index command in a subprocess.

    It does not compete with requests for the GIL, and all its memory is freed on exit.
    """
    indexing.refresh_newest_metadata()
    event_bus.publish_event(None, "listed")
    _rescan_homes(*Home.objects.in_use())  # see INITIAL_SCAN_COUNT
    # Create the index now, or a search would wait for the subprocess's writer lock.
    index.open_index()
    command = [
        sys.executable,
        "-P",
        "-c",
        "from config.cli import main; main()",
        "index",
        "--report",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL) as indexer:
        for _batch in indexer.stdout or ():
            event_bus.publish_event(None, "listed")
            if _stop_event.is_set():
                indexer.kill()


def _rescan_homes(*homes: Home) -> None:
    for home in homes:
        with _scan_lock:
            result = discovery.scan_home(home)
        for pk in result.changed_pks:
            event_bus.publish_event(pk, "changed")
        if result.has_new_sessions:
            event_bus.publish_event(None, "listed")


def _run_watch_loop() -> None:
    while not _stop_event.is_set():
        try:
            root = Path(settings.DSH_HOME, "sessions").resolve()  # macOS reports resolved paths
            if root.is_dir() and (home := discovery.sync_dsh_home()):
                timing_options = {"debounce": 50, "step": 10, "rust_timeout": 1000}
                batches = watch(
                    root, watch_filter=None, stop_event=_stop_event, yield_on_timeout=True,
                    ignore_permission_denied=True, **timing_options,  # type: ignore[arg-type]
                )  # fmt: skip
                for batch_index, changes in enumerate(batches):
                    if not root.is_dir():
                        break
                    if batch_index == 0:  # changes from before the watch started
                        _rescan_homes(home)
                        wake_indexer()
                    _handle_changed_paths(home, root, {Path(path) for _change, path in changes})
                    connection.close_if_unusable_or_obsolete()
        except Exception:
            logger.exception("Watching DSH's logs failed, and will be tried again")
            _stop_event.wait(RESCAN_SECONDS)
        _stop_event.wait(0.5)


def _handle_changed_paths(home: Home, root: Path, paths: set[Path]) -> None:
    relative_parts = [path.relative_to(root).parts for path in paths if path.is_relative_to(root)]
    # A path with fewer than 2 parts means that a workspace directory was added or removed.
    if any(len(parts) < 2 for parts in relative_parts):
        _rescan_homes(home)
    for workspace, directory in {parts[:2] for parts in relative_parts if len(parts) >= 2}:
        path = layout.find_current_log(root / workspace / directory)
        try:
            session = discovery.sync_session(home, layout.decode_id(directory), path)
        except OSError:
            continue
        if session:
            event_bus.publish_event(session.pk, "changed")
        else:
            event_bus.publish_event(None, "listed")
    if relative_parts:
        wake_indexer()
