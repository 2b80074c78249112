"""The in-memory state that `RunManager` keeps for each session."""

import logging
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.db import DatabaseError, connection
from filelock import BaseFileLock, FileLock

from config.core.errors import DeskError
from config.server.roles import ProcessRole, get_process_role
from sessions.agent.run import Run
from sessions.log.events import Json
from sessions.models import RunStatus

IDLE = "idle"
FILE_LOCK_TIMEOUT_SECONDS = 300
FILE_LOCK_POLL_SECONDS = 0.005
logger = logging.getLogger(__name__)


class ValidatedPlan(NamedTuple):
    """The events of a previewed edit, which the runtime has already validated."""

    cache_key: object
    events: list[Json]


type SessionLock = threading.RLock | BaseFileLock


def create_session_lock(session_pk: int) -> SessionLock:
    """Return a reentrant lock. In a multi-process server it spans processes, as well as threads."""
    if get_process_role() == ProcessRole.STANDALONE:
        return threading.RLock()
    path = Path(settings.DATA_DIR, "locks", f"session-{session_pk}.lock")
    return FileLock(path, FILE_LOCK_TIMEOUT_SECONDS, poll_interval=FILE_LOCK_POLL_SECONDS)


@dataclass(eq=False)
class SessionState:
    session_pk: int
    # Held while the server stages changes, or opens, closes or appends to the session.
    lock: SessionLock
    run: Run | None = None
    run_lock: BaseFileLock | None = None  # tells Desk's other processes about `run`
    trusted_tools: set[str] = field(default_factory=set)
    # By link target: whether the user allowed DSH to load a linked instruction file or skill.
    linked_file_verdicts: dict[str, bool] = field(default_factory=dict)
    validation_lock: threading.Lock = field(default_factory=threading.Lock)
    validated_plan: ValidatedPlan | None = None
    _last_error: DeskError | None = None
    _saved_status: str | None = ""  # None if there is no row; "" if that is unknown
    _status_lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def last_error(self) -> DeskError | None:
        """Why the last run ended, if its log does not record that: a crash or a failed command."""
        return self._last_error

    @last_error.setter
    def last_error(self, error: DeskError | None) -> None:
        self._last_error = error
        self.save_status()

    @property
    def status(self) -> str | None:
        """None if there is neither a run nor an error."""
        if run := self.run:
            return run.status
        return IDLE if self._last_error else None

    def save_status(self) -> None:
        """In the agent process, write a changed `status` to the database. A failure is logged."""
        if get_process_role() != ProcessRole.AGENT:
            return
        with self._status_lock:
            if (status := self.status) == self._saved_status:
                return
            try:
                if status:
                    RunStatus(session_id=self.session_pk, status=status).save()
                else:
                    RunStatus.objects.filter(pk=self.session_pk).delete()
                self._saved_status = status
            except DatabaseError:
                logger.exception("Saving the run status of session %s failed", self.session_pk)
            finally:
                if not connection.in_atomic_block:
                    connection.close()  # a run's threads must not hold pooled connections


class Activity(NamedTuple):
    """The sessions that have live state, by `Session.pk`."""

    statuses: dict[int, str]
    failed_session_pks: set[int]  # of those without a run
    min_segment_number: int  # text that streams later has higher numbers
