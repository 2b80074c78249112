"""Delivers outgoing messages to the agent, each exactly once."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from django.conf import settings
from django.urls import set_script_prefix

from citedproxy import connection as cited
from config.accounts.models import User
from config.core.errors import AgentUnavailableError, DeskError
from config.rpc import run_in_agent_process
from quotes import store
from sessions.agent import prompts
from sessions.agent.agent_requests import AgentRequest, Answer
from sessions.agent.providers import read_provider_config
from sessions.agent.run import PythonTools, Run, RunOptions
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.composer import inbox, outbox, preconditions
from sessions.composer.chips import DraftMessage
from sessions.composer.prompt_builder import build_prompt
from sessions.delivery import run_control
from sessions.delivery.workspace_defaults import inherit_run_options
from sessions.event_bus import event_bus
from sessions.log.reader import Log
from sessions.models import Home, OutgoingMessage, Session
from sessions.models.sessions import normalize_drive_letter
from sessions.projection import edits, summarizing
from sessions.projection.rewind_transactions import try_recover_rewinds
from sessions.search import watcher

RequestHandler = Callable[[AgentRequest], Answer]


def create_session(user: User, cwd: str) -> Session:
    """Create a session row. Its log is written with its first prompt."""
    if error := preconditions.get_directory_error(user, cwd):
        raise error
    home = Home.objects.get_writable_home(user)
    session = Session(home=home, dsh_id=f"session-{uuid.uuid4()}", cwd=normalize_drive_letter(cwd))
    inherit_run_options(user, session)
    session.save()
    return session


def send_message(
    user: User,
    session: Session,
    message: DraftMessage,
    *,
    request_handler: RequestHandler | None = None,
) -> Run | None:
    """Send a message that is in no draft. If it cannot be sent, it is not stored."""
    message.check_limits()
    outbox.check_capacity(user, session)
    outgoing = outbox.create_message(user, session, message)
    try:
        return _deliver_outgoing(session, outgoing, request_handler=request_handler)
    except DeskError:
        with suppress(outbox.MessageNotWaitingError):
            outbox.withdraw_message(outgoing)
        raise


def send_outgoing(session: Session, outgoing: OutgoingMessage, *, steer: bool = False) -> None:
    """Deliver `outgoing`. During a turn it is queued instead, unless `steer` is true.

    If the agent process exits during the delivery, its runtime may still log the message. No error
    is raised then: the message stays in the outbox, which follows the log.
    """
    previous_id = outgoing.message_id
    try:
        _send_in_agent_process(session, outgoing, steer=steer)
    except AgentUnavailableError:
        if not session.outgoing.filter(pk=outgoing.pk).exclude(message_id=previous_id).exists():
            raise
        event_bus.publish_event(session.pk, "changed")


@run_in_agent_process
def _send_in_agent_process(session: Session, outgoing: OutgoingMessage, *, steer: bool) -> None:
    _deliver_outgoing(session, outgoing, steer=steer)


def _deliver_outgoing(
    session: Session,
    outgoing: OutgoingMessage,
    *,
    steer: bool = False,
    request_handler: RequestHandler | None = None,
) -> Run | None:
    """Return the run, or None for a `/compact` that has started its summary, which is no turn."""
    user, message = outgoing.user, DraftMessage.model_validate_json(outgoing.message)
    state = run_manager.get_state(session)
    with state.lock:
        outbox.reconcile_messages(session)
        log = open_log(session)
        if error := preconditions.get_send_error(user, session, log.outline):
            raise error
        prompt, snapshot_ids = build_prompt(user, log, message, outgoing.language)
        run = state.run
        compact_instructions = summarizing.parse_compact_command(message)
        if run and run.is_working and (compact_instructions is not None or not steer):
            outbox.enqueue_message(outgoing)
            run.publish_status()
            return run
        with outbox.deliver_message(session, outgoing) as message_id:
            if compact_instructions is not None:
                summarizing.start_compaction(user, session, compact_instructions)
                outbox.mark_sent(outgoing)  # it is not logged as a message
                return None
            prompt = replace(prompt, message_id=message_id)
            if run and run.is_working:
                run.user_pks.add(user.pk)
                prompts.steer_run(run, prompt)
            else:
                run = start_turn(user, session, log, prompt, request_handler)
    turn = open_log(session).outline.turn_count or 1
    store.record_use(user, snapshot_ids, f"{session.get_absolute_url()}?turn={turn}", str(session))
    watcher.notify_session_changed(session.pk)
    return run


def start_turn(
    user: User,
    session: Session,
    log: Log,
    prompt: prompts.Prompt,
    request_handler: RequestHandler | None,
) -> Run:
    try_recover_rewinds()  # of a command that was killed while this process ran
    outline = log.outline
    options = RunOptions(
        user_pk=user.pk,
        workspace=Path(outline.settings.cwd or ""),
        route=preconditions.resolve_route(session, outline, read_provider_config()),
        permission=preconditions.get_permission_mode(session, outline),
        preset=outline.settings.preset,
        tools=PythonTools(
            cited.get_tool_definitions(), partial(cited.call_tool, session.audit_reference)
        ),
        is_new=not session.log_path,
        request_handler=request_handler,
        check_access=run_control.enforce_access,
        on_idle=_send_next_message,
    )
    if outline.unmigrated_item_ids or edits.has_unsupported_permission(log):
        edits.migrate_plugin_state(user, session)
    with inbox.preserve_prompts(user, session, log):
        run = run_manager.start_run(session, options, prompt)
    if prompt.has_message:  # its request logs the chosen model
        Session.objects.filter(pk=session.pk).update(route=None)
    return run


def _send_next_message(run: Run) -> None:
    """Send the first queued message. If `run` was stopped or failed, pause them all instead."""
    set_script_prefix(settings.URL_PREFIX)  # no request has set it for this thread
    session = Session.objects.select_related("home").get(pk=run.session_pk)
    state, queued_messages = run_manager.get_state(session), outbox.get_queued_messages(session)
    with state.lock:
        try:
            outline = open_log(session).outline
            outbox.reconcile_messages(session)
            if run.is_stopped or session.has_failed:
                outbox.pause_messages(queued_messages)
            for outgoing in () if state.run and state.run.is_working else queued_messages.all():
                if preconditions.get_send_error(outgoing.user, session, outline):
                    # The sender's page shows the reason. Other users' messages are not blocked.
                    outbox.pause_messages(queued_messages.filter(pk=outgoing.pk))
                    continue
                with suppress(outbox.MessageNotWaitingError):
                    if _deliver_outgoing(session, outgoing):
                        break
        except DeskError as error:
            state.last_error = error
            outbox.pause_messages(queued_messages)
    watcher.notify_session_changed(session.pk)
