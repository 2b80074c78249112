"""Starts, supervises and stops runs. A session is open, and so locked, only during a run."""

import atexit
import logging
import threading
import uuid
from pathlib import Path
from typing import override

from django.db.models import QuerySet

from config.core.errors import ConflictError, DeskError, gettext_noop
from config.database import start_database_thread
from config.prepared_queries import prepare_query
from config.rpc import reject_web_worker
from config.server.roles import ProcessRole, get_process_role
from sessions.agent import locks, prompts, tool_state
from sessions.agent.errors import (
    ForkRequiredError,
    ModelUnavailableError,
    RuntimeStoppedError,
    SessionBusyError,
)
from sessions.agent.live_reply import allocate_segment_number
from sessions.agent.prompts import Prompt
from sessions.agent.run import Run, RunOptions
from sessions.agent.runtime_pool import RuntimePool
from sessions.agent.session_state import (
    IDLE,
    Activity,
    SessionLock,
    SessionState,
    create_session_lock,
)
from sessions.event_bus import event_bus
from sessions.models import RunStatus, Session

POLL_INTERVAL_SECONDS = 1
logger = logging.getLogger(__name__)


class _ManagedRun(Run):
    @override
    def publish_status(self) -> None:
        """Save the status first, since a web worker reads it in response to the event."""
        if state := run_manager.find_state(self.session_pk):
            state.save_status()
        super().publish_status()


class RunManager:
    """A web worker may call only `get_lock`, `get_status`, `has_run` and `get_activity`."""

    def __init__(self) -> None:
        self.instance_id = uuid.uuid4().hex
        self._pools: dict[Path, RuntimePool] = {}
        self._states: dict[int, SessionState] = {}
        self._registry_lock = threading.Lock()

    def get_lock(self, session: Session) -> SessionLock:
        return self._get_or_create_state(session.pk).lock

    def get_status(self, session: Session) -> str:
        """Return `Run.status`, or "idle" if `session` has no run."""
        if get_process_role() == ProcessRole.WEB:
            return dict(_read_saved_statuses()).get(session.pk, IDLE)
        return self.get_state(session).status or IDLE

    def has_run(self, session: Session) -> bool:
        return self.get_status(session) != IDLE

    def get_activity(self) -> Activity:
        min_segment_number = allocate_segment_number()
        if get_process_role() == ProcessRole.WEB:
            rows = _read_saved_statuses()
        else:
            states = list(self._states.items())
            rows = [(pk, status) for pk, state in states if (status := state.status)]
        statuses = {pk: status for pk, status in rows if status != IDLE}
        return Activity(statuses, {pk for pk, status in rows if status == IDLE}, min_segment_number)

    def get_runtime_pool(self, home_directory: Path) -> RuntimePool:
        reject_web_worker()
        with self._registry_lock:
            if home_directory not in self._pools:
                self._pools[home_directory] = RuntimePool(home_directory)
            return self._pools[home_directory]

    def get_state(self, session: Session) -> SessionState:
        reject_web_worker()
        return self._get_or_create_state(session.pk)

    def find_state(self, session_pk: int) -> SessionState | None:
        reject_web_worker()
        return self._states.get(session_pk)

    def get_run(self, session: Session) -> Run | None:
        return self.get_state(session).run

    def list_runs(self) -> list[Run]:
        reject_web_worker()
        return [run for state in list(self._states.values()) if (run := state.run)]

    def start_run(self, session: Session, options: RunOptions, prompt: Prompt) -> Run:
        """Return once `prompt` is queued in the log. The turn continues in the background."""
        pool, state = self.get_runtime_pool(session.home.directory), self.get_state(session)
        with state.lock:
            state.last_error = None
            if run := state.run:
                if run.is_working:
                    raise SessionBusyError
                if session.route and options.route != run.options.route:
                    raise ConflictError(
                        gettext_noop("Stop the background job first, to change the model.")
                    )
                run.runtime.bridge.set_permission(run.session_id, options.permission)
                run.user_pks.add(options.user_pk)
                prompts.submit_prompt(run, prompt)
                return run
            runtime = pool.acquire_runtime(use_presets=bool(options.preset))
            run = state.run = pool.runs[session.dsh_id] = _ManagedRun(
                session,
                runtime,
                options,
                trusted_tools=state.trusted_tools,
                linked_file_verdicts=state.linked_file_verdicts,
            )
            try:
                state.save_status()  # or a web worker would attribute `run_lock` to a command
                state.run_lock = locks.acquire_run_lock(session.pk)
                _open_session(pool, run)
                prompts.submit_prompt(run, prompt)
            except BaseException:
                _close_run(pool, state, run)
                raise
        start_database_thread(_supervise_run, pool, state, run)
        return run

    def close_runtimes(self) -> None:
        """Close every runtime, and discard all session state."""
        while self._pools:
            self._pools.popitem()[1].close_runtimes()
        self._states.clear()

    def _get_or_create_state(self, session_pk: int) -> SessionState:
        with self._registry_lock:
            if session_pk not in self._states:
                self._states[session_pk] = SessionState(session_pk, create_session_lock(session_pk))
            return self._states[session_pk]


@prepare_query
def _fetch_statuses() -> QuerySet[RunStatus, tuple[int, str]]:
    return RunStatus.objects.values_list("session", "status")


def _read_saved_statuses() -> list[tuple[int, str]]:
    """Return each (session pk, status). The runs of an exited agent process count as failed."""
    rows = _fetch_statuses()
    if any(status != IDLE for _pk, status in rows) and not locks.is_agent_process_running():
        return [(pk, IDLE) for pk, _status in rows]
    return rows


def _open_session(pool: RuntimePool, run: Run) -> None:
    options = run.options
    run.runtime.bridge.register_tools(options.tools.definitions)
    try:
        run.runtime.bridge.open_session(
            run.session_id,
            cwd=options.workspace if options.is_new else None,
            permission=options.permission,
            route=options.route,
            preset=options.preset,
            state_directory=tool_state.get_state_directory(pool.home_directory),
        )
    except ConflictError as error:
        if options.is_new or isinstance(error, ForkRequiredError | ModelUnavailableError):
            raise
        raise ForkRequiredError(error.template, **error.values) from error


def _supervise_run(pool: RuntimePool, state: SessionState, run: Run) -> None:
    """Wait until `run` has no more work. Close it even if an exception occurs."""
    try:
        while not _close_when_idle(pool, state, run):
            if not run.is_working:
                _notify_idle(run)
                _wait_for_background_work(run)
    except DeskError as error:
        state.last_error = error
    except Exception:
        logger.exception("Supervising the run of session %s failed", run.session_id)
    finally:
        with state.lock:
            if not run.closed_event.is_set():
                run.is_stopped = True
                _close_run(pool, state, run)
        _notify_idle(run)


def _notify_idle(run: Run) -> None:
    try:
        run.options.on_idle(run)
    except Exception:
        logger.exception("The on_idle callback of session %s failed", run.session_id)


def _wait_for_background_work(run: Run) -> None:
    """Block until a job ends and sets `run.wake_event`. Shell processes are polled."""
    while run.runtime.is_alive and not run.wake_event.wait(POLL_INTERVAL_SECONDS):
        if (
            not run.job_ids
            and not run.runtime.bridge.checkpoint_session(run.session_id).has_shell_process
        ):
            return


def _close_when_idle(pool: RuntimePool, state: SessionState, run: Run) -> bool:
    """Wait until the agent and its subagents are idle. Return whether `run` was then closed."""
    prompt_count, run.is_working = run.prompt_count, True
    try:
        run.runtime.bridge.wait_until_idle(run.session_id)
    except RuntimeStoppedError:
        raise
    except DeskError as error:  # the turn failed before it could log the failure
        state.last_error = error
    run.wake_event.clear()
    checkpoint = run.runtime.bridge.checkpoint_session(run.session_id)
    with state.lock:
        if run.is_stopped:
            _close_run(pool, state, run)
            return True
        if run.prompt_count != prompt_count:
            return False
        if checkpoint.has_armed_goal:
            # Send a queued message between two rounds of the goal. A terminal has no queue.
            if not run.options.request_handler:
                run.is_working = False
                _notify_idle(run)
                run.is_working = True
        elif not checkpoint.is_idle:
            return False
        elif run.job_ids or checkpoint.has_shell_process:
            run.is_working = False
            run.publish_status()
            return False
        else:
            _close_run(pool, state, run)
            return True
    if checkpoint.is_idle:  # DSH starts the goal's next round
        run.wake_event.wait(POLL_INTERVAL_SECONDS)
    return False


def _close_run(pool: RuntimePool, state: SessionState, run: Run) -> None:
    try:
        run.runtime.bridge.close_session(run.session_id)
    except DeskError:  # the runtime has exited, which also closes the session
        pass
    finally:
        if run.is_stopped:
            run.change_recorder.cancel_pending_capture()
        run.change_recorder.finish_run()
        if state.run_lock:
            state.run_lock.release()
        state.run = None
        state.save_status()
        pool.runs.pop(run.session_id, None)
        run.approvals.withdraw_all_requests()
        pool.release_runtime(run.runtime)
        run.closed_event.set()
        event_bus.publish_event(run.session_pk, "changed", status="idle")


run_manager = RunManager()
atexit.register(run_manager.close_runtimes)
