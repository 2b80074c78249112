"""Starts a runtime while Python builds the events of a large edit or fork."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from config.core.errors import DeskError
from config.database import start_database_thread
from sessions.agent.run_manager import run_manager

MIN_ITEM_COUNT = 2000  # fewer items are copied in a fraction of a runtime's start-up time


@contextmanager
def preload_runtime(home_directory: Path, item_count: int) -> Iterator[None]:
    """Start the runtime of `home_directory` during a block that copies `item_count` items."""
    if item_count < MIN_ITEM_COUNT:
        yield
        return
    runtime_pool = run_manager.get_runtime_pool(home_directory)

    def start_runtime() -> None:
        # The caller gets the error when it leases the runtime.
        with suppress(DeskError), runtime_pool.lease_runtime() as runtime:
            runtime.bridge.preload_lock_addon()

    thread = start_database_thread(start_runtime)
    try:
        yield
    finally:
        thread.join()
