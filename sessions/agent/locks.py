"""Detects which process has a session open: DSH by its lock, another Desk process by a lock file."""

import ctypes
import hashlib
import ntpath
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
lazy import fcntl  # Windows has no such module

from django.conf import settings
from filelock import BaseFileLock, FileLock, Timeout

from config.core.errors import gettext_noop
from config.environment import DEFAULT_DSH_HOME, normalize_dsh_home
from sessions.agent.errors import ForkRequiredError

LOCK_NAME = "session.lock"
SYNCHRONIZE = 0x100000  # the Windows access right to wait on an object
WAIT_OBJECT_0 = 0  # the Windows result of a successful wait
# `is_run_locked` holds the lock briefly, which must not count as a run.
PROBE_TIMEOUT_SECONDS = 0.1
ACQUIRE_TIMEOUT_SECONDS = 1


class LockError(ForkRequiredError):
    """A transient lock conflict. The session's page checks again when it regains focus."""


class RunLockedError(LockError):
    def __init__(self) -> None:
        super().__init__(
            gettext_noop(
                "This session is in use by another DSH Desk process: the server, or a “dsh-desk "
                "send” command. Wait for its turn to end, stop it there, or use a fork."
            )
        )


def acquire_run_lock(session_pk: int) -> BaseFileLock:
    """Mark the session as open in this process, until the returned lock is released."""
    path = _get_run_lock_path(session_pk)
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=ACQUIRE_TIMEOUT_SECONDS)
    except Timeout:
        raise RunLockedError from None
    return lock


def is_run_locked(session_pk: int) -> bool:
    path = _get_run_lock_path(session_pk)
    return path.exists() and _is_held(FileLock(path), PROBE_TIMEOUT_SECONDS)


def create_agent_process_lock() -> BaseFileLock:
    """Return the lock that the agent process holds while its saved run statuses are valid."""
    return FileLock(Path(settings.DATA_DIR, "locks", "agent.lock"))


def is_agent_process_running() -> bool:
    """This never waits, so it can return True while another web worker probes the lock."""
    return _is_held(create_agent_process_lock(), timeout=0)


def _is_held(lock: BaseFileLock, timeout: float) -> bool:
    try:
        with lock.acquire(timeout):
            return False
    except Timeout:
        return True


def _get_run_lock_path(session_pk: int) -> Path:
    return Path(settings.CACHE_DIR, "run-locks", f"{session_pk}.lock")


def is_locked(session_directory: Path) -> bool:
    """Return whether any runtime holds DSH's lock on `session_directory`. Creates no file."""
    if sys.platform == "win32":
        return has_semaphore(get_semaphore_name(session_directory))
    return _has_flock(session_directory / LOCK_NAME)


@contextmanager
def hold_dsh_lock(session_directory: Path) -> Iterator[None]:
    """Hold DSH's lock without a runtime, which cannot open every log. Raise BlockingIOError if held."""
    if sys.platform == "win32":
        kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel32.CreateSemaphoreW.restype = ctypes.c_void_p
        name = get_semaphore_name(session_directory)
        if not (handle := ctypes.c_void_p(kernel32.CreateSemaphoreW(None, 1, 1, name))):
            raise ctypes.WinError(ctypes.get_last_error())
        try:
            if kernel32.WaitForSingleObject(handle, 0) != WAIT_OBJECT_0:
                raise BlockingIOError
            try:
                yield
            finally:
                kernel32.ReleaseSemaphore(handle, 1, None)
        finally:
            kernel32.CloseHandle(handle)
    else:
        with (session_directory / LOCK_NAME).open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield


def find_locked_alias(home: Path, log_path: str) -> Path | None:
    """Return another spelling of `home` under which DSH holds the lock of `log_path`.

    Only on Windows does the lock depend on the spelling, so that Desk's runtime would miss it.
    """
    for alias in {home.resolve(), Path(normalize_dsh_home(DEFAULT_DSH_HOME))} - {home}:
        if has_semaphore(get_semaphore_name((alias / log_path).parent)):
            with suppress(OSError):
                if alias.samefile(home):
                    return alias
    return None


def get_semaphore_name(session_directory: PurePath) -> str:
    """Return the name of the semaphore that is DSH's lock on Windows."""
    path = ntpath.normpath(ntpath.join(session_directory, LOCK_NAME)).lower()
    return f"Local\\dsh-session-lock-{hashlib.sha256(path.encode(errors='replace')).hexdigest()}"


def has_semaphore(name: str) -> bool:
    """Return whether semaphore `name` is held. Windows destroys it when its last handle closes."""
    if sys.platform == "win32":
        kernel32 = ctypes.WinDLL("kernel32")
        kernel32.OpenSemaphoreW.restype = ctypes.c_void_p
        if handle := kernel32.OpenSemaphoreW(SYNCHRONIZE, False, name):
            kernel32.CloseHandle(ctypes.c_void_p(handle))
            return True
    return False


def _has_flock(path: Path) -> bool:
    """Return whether another file descriptor holds an exclusive `flock` on `path`."""
    # A successful probe holds the lock briefly, so it is skipped if /proc/locks lists none.
    with suppress(OSError):
        if f":{path.stat().st_ino} " not in Path("/proc/locks").read_text():
            return False
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
