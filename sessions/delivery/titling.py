"""Has a session's own model write its title, which is logged as a native `session/title` event.

DSH's generator is not used: it sends the first prompt as first logged, even if that was edited.
"""

import logging
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from django.conf import settings

from config.accounts.models import User, record_audit_entry
from config.core.errors import ConflictError, DeskError, gettext_noop
from config.database import start_database_thread
from config.rpc import run_in_agent_process
from sessions import permissions
from sessions.agent import locks
from sessions.agent.providers import read_provider_config
from sessions.agent.run import Run
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.composer import preconditions
from sessions.editing.title_prompt import SYSTEM_PROMPT, build_title_prompt, parse_title
from sessions.editing.writer import get_time_ms
from sessions.log import titles
from sessions.log.events import Json, Route
from sessions.log.outline import Outline
from sessions.log.reader import Log
from sessions.models import Session
from sessions.search import watcher
from sessions.usage.model_calls import ModelCall, ModelRequest, build_text_message

TIMEOUT_SECONDS = 30
EXIT_TIMEOUT_SECONDS = 2  # how long a command waits for the title after its turn
MAX_OUTPUT_TOKENS = 1024  # includes the reasoning of a model that cannot switch it off
logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _TitleTask:
    call: ModelCall | None = None
    is_cancelled: bool = False
    ended_event: threading.Event = field(default_factory=threading.Event)

    def cancel_call(self) -> None:
        self.is_cancelled = True
        if self.call:
            self.call.stop_reply()


_tasks: dict[int, _TitleTask] = {}  # by `Session.pk`, while they run


def set_automatic_titles(user: User, *, is_enabled: bool) -> None:
    user.has_model_titles = is_enabled
    User.objects.filter(pk=user.pk).update(has_model_titles=is_enabled)


def start_automatic_title(run: Run) -> None:
    """Generate a title in the background, if the session of `run` needs one."""
    task = _TitleTask()
    if settings.ENVIRONMENT.desk_model_titles and _tasks.setdefault(run.session_pk, task) is task:
        start_database_thread(_run_automatic_task, task, run)


def finish_automatic_title(session: Session) -> None:
    """Wait up to `EXIT_TIMEOUT_SECONDS` for a pending title, then cancel it."""
    if (task := _tasks.get(session.pk)) and not task.ended_event.wait(EXIT_TIMEOUT_SECONDS):
        task.cancel_call()
        task.ended_event.wait(EXIT_TIMEOUT_SECONDS)


@run_in_agent_process
def regenerate_title(user: User, session: Session) -> None:
    """Replace the title of `session`, even one that `user` gave. Block until it is logged."""
    permissions.require_owner(user, session)
    permissions.require_agent_permission(permissions.can_change_run_options(user, session))
    if pending_task := _tasks.get(session.pk):
        pending_task.ended_event.wait(TIMEOUT_SECONDS)
    log, task = open_log(session), _TitleTask()
    if error := preconditions.get_edit_error(user, session, log.outline):
        raise error
    route = preconditions.resolve_route(session, log.outline, read_provider_config())
    if _tasks.setdefault(session.pk, task) is not task:
        raise ConflictError(gettext_noop("The model is already writing a title for this session."))
    try:
        record_audit_entry(user, "requested a title", session.audit_reference)
        data = _generate_title(task, session, log, route)
        with run_manager.get_state(session).lock:
            _append_title(session, log.outline, data)
        # The filter keeps a name that was given during the call.
        Session.objects.filter(pk=session.pk, name=session.name).mark_index_stale(name="")
        watcher.notify_session_changed(session.pk)
    finally:
        _tasks.pop(session.pk).ended_event.set()


def _run_automatic_task(task: _TitleTask, run: Run) -> None:
    try:
        _write_automatic_title(task, run)
    except (DeskError, Session.DoesNotExist) as error:  # the next turn tries again
        logger.info("Session %s got no title: %s", run.session_id, error)
    except Exception:
        logger.exception("Writing the title of session %s failed", run.session_id)
    finally:
        _tasks.pop(run.session_pk).ended_event.set()


def _write_automatic_title(task: _TitleTask, run: Run) -> None:
    session = Session.objects.select_related("home__owner").get(pk=run.session_pk)
    if not session.home.owner.has_model_titles or session.name:
        return
    with suppress(DeskError):  # the run has ended, which also flushes the prompt to the log
        run.runtime.bridge.flush_session(run.session_id)
    log = open_log(session)
    if not _is_title_needed(log.outline):
        return
    data = _generate_title(task, session, log, run.options.route)
    with run_manager.get_state(session).lock:
        session.refresh_from_db(fields=["name"])
        if session.name or not (run_manager.get_run(session) or _can_append(session, log.outline)):
            return
        _append_title(session, log.outline, data)
    watcher.notify_session_changed(session.pk)


def _is_title_needed(outline: Outline) -> bool:
    """Return False for a title from the user, and for a current one from a model."""
    if desk_title := outline.desk_title:
        return not desk_title.is_generated or outline.is_desk_title_stale
    return outline.logged_title is None or outline.is_fallback_title


def _can_append(session: Session, outline: Outline) -> bool:
    """Return False if another process has `session` open. A title must not trigger a hand-over."""
    edit_error = preconditions.get_edit_error(session.home.owner, session, outline)
    return not (edit_error or locks.is_locked(session.log_file.parent))


def _generate_title(task: _TitleTask, session: Session, log: Log, route: Route) -> Json:
    """Return the data of the title event. No lock is held during the model call."""
    if not (prompt := build_title_prompt(log)):
        raise DeskError(gettext_noop("The context has no prompt to derive a title from."))
    messages = [
        build_text_message("system", SYSTEM_PROMPT),
        build_text_message("user", prompt.text),
    ]
    request = ModelRequest(_select_lowest_effort(session, route), messages, MAX_OUTPUT_TOKENS)
    call = task.call = ModelCall(session, request)
    timer = threading.Timer(TIMEOUT_SECONDS, task.cancel_call)
    timer.daemon = True
    timer.start()
    try:
        for _delta in () if task.is_cancelled else call.stream_reply():
            pass
    finally:
        timer.cancel()
    if task.is_cancelled:
        raise DeskError(
            gettext_noop("%(model)s wrote no title within %(seconds)s seconds."),
            model=route.model,
            seconds=TIMEOUT_SECONDS,
        )
    if call.finish_reason != "stop" or not (text := parse_title(call.text)):
        raise DeskError(gettext_noop("%(model)s wrote no complete title."), model=route.model)
    prefix = log.outline.desk_title.prefix if log.outline.desk_title else ""
    return titles.build_title_data(text, prompt.prompt_seqs, prefix=prefix, route=route)


def _select_lowest_effort(session: Session, route: Route) -> Route:
    with run_manager.get_runtime_pool(session.home.directory).lease_runtime() as runtime:
        models = runtime.bridge.list_models()
    matches = (info for info in models if (info.provider, info.id) == (route.provider, route.model))
    effort_id = next((effort_id for info in matches for effort_id in info.effort_ids), None)
    return Route(provider=route.provider, model=route.model, reasoning_effort=effort_id)


def _append_title(session: Session, source_outline: Outline, data: Json) -> None:
    """Log `data`, which was generated from `source_outline`. The caller holds the session's lock."""
    outline = open_log(session).outline
    was_renamed = (
        outline.logged_title != source_outline.logged_title and not outline.is_fallback_title
    )
    if was_renamed or len(outline.edits) != len(source_outline.edits):
        raise ConflictError(
            gettext_noop("The session changed while the model wrote its title. Try again.")
        )
    if run := run_manager.get_run(session):
        run.runtime.bridge.append_title(session.dsh_id, data)
    else:
        seq = outline.fold_state.next_seq
        event = {"type": "session/title", "seq": seq, "time": get_time_ms(), "data": data}
        with run_manager.get_runtime_pool(session.home.directory).lease_runtime() as runtime:
            runtime.bridge.append_events(session.dsh_id, [event])
    open_log(session)
