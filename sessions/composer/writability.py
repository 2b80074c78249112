"""Predicts the error of an in-place write to a session, without writing to its home."""

from filelock import Timeout

from config.accounts.models import User
from config.core.errors import DeskError
from config.rpc import try_in_agent_process
from sessions.agent import handover, locks
from sessions.agent.errors import SessionLockedError
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.composer import log_validation, preconditions
from sessions.models import Home, Session


def find_write_error(user: User, session: Session) -> DeskError | None:
    """Return the error that an edit of `session` would raise now. This may start a runtime."""
    outline = open_log(session).outline
    if error := preconditions.get_edit_error(user, session, outline):
        return error
    # In a home that Desk manages, only its own runtime writes, and that validates each write.
    if session.home.kind != Home.Kind.DSH or not session.log_path or run_manager.has_run(session):
        return None
    return _find_runtime_error(session, has_preset=bool(outline.settings.preset))


@try_in_agent_process(fallback=lambda: None)
def _find_runtime_error(session: Session, *, has_preset: bool) -> DeskError | None:
    return _find_lock_error(session) or log_validation.validate_log(session, has_preset=has_preset)


def _find_lock_error(session: Session) -> SessionLockedError | None:
    state = run_manager.get_state(session)
    try:
        if not state.lock.acquire(blocking=False):  # the server is writing to it
            return None
    except Timeout:  # how a file lock reports the same
        return None
    try:
        if state.run or not locks.is_locked(session.log_file.parent):
            return None
    finally:
        state.lock.release()
    responses = handover.query_release(session.dsh_id)
    if "released" in responses or state.run:
        return None
    return SessionLockedError(is_busy="busy" in responses)
