"""The private DSH home of each runtime process, which holds a copy of the user's keys."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path, PurePath

from django.conf import settings
from filelock import FileLock, Timeout


class PrivateHome:
    """A temporary directory that this process keeps locked until `remove_directory`."""

    def __init__(self) -> None:
        remove_abandoned_homes()
        with _get_creation_lock():
            self.directory = Path(tempfile.mkdtemp(prefix="home-", dir=_get_root_directory()))
            self._lock = FileLock(self.directory / "in-use.lock", thread_local=False)
            self._lock.acquire()

    def remove_directory(self) -> None:
        self._lock.release()
        shutil.rmtree(self.directory, ignore_errors=True)


def remove_abandoned_homes() -> None:
    """Remove the homes of runtimes that were killed together with their Desk process."""
    if not _get_root_directory().is_dir():
        return
    with _get_creation_lock():
        for directory in _get_root_directory().glob("home-*"):
            with suppress(Timeout, OSError):
                with FileLock(directory / "in-use.lock", timeout=0):
                    pass
                shutil.rmtree(directory, ignore_errors=True)


def get_working_directory(private_home: PurePath) -> str:
    """Return the runtime's working directory. It reads `.env` there, so it is never a workspace.

    On Windows, the runtime finds its lock addon only if that directory is on drive C:.
    """
    return "C:\\" if private_home.drive.upper() not in ("", "C:") else str(private_home)


def _get_root_directory() -> Path:
    return Path(settings.DATA_DIR, "runtimes")


def _get_creation_lock() -> FileLock:
    return FileLock(_get_root_directory() / "claiming.lock")
