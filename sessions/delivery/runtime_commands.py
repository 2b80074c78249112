"""Runs one of DSH's own commands, such as `/plan` or `/goal`, on a session."""

from config.accounts.models import User, record_audit_entry
from config.core.errors import DeskError, gettext_noop
from config.rpc import run_in_agent_process
from sessions.agent import prompts
from sessions.agent.run import Run
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.composer import commands, preconditions
from sessions.delivery import sending
from sessions.event_bus import event_bus
from sessions.models import Session
from sessions.search import watcher

CLOSE_TIMEOUT_SECONDS = 10


@run_in_agent_process
def run_command(user: User, session: Session, line: str) -> str:
    """Run `line` now, even during a turn, and return its result for the user."""
    return start_command(user, session, line)[0]


def start_command(
    user: User, session: Session, line: str, request_handler: sending.RequestHandler | None = None
) -> tuple[str, Run]:
    """Run `line`. Return its result, and the run, which stays open if the command started work."""
    command_line = commands.parse_command_line(line)
    command = commands.COMMANDS.get(command_line.name) if command_line else None
    if not command_line or not command or command.kind != "runtime":
        raise DeskError(gettext_noop("There is no command %(name)s."), name=line[:80])
    results: list[str] = []
    prompt = prompts.Prompt(
        [],
        command_line=str(command_line),
        on_command_result=results.append,
        command_error_messages=command.error_messages,
    )
    state, is_closing = run_manager.get_state(session), False
    with state.lock:
        log = open_log(session)
        if error := preconditions.get_send_error(user, session, log.outline):
            raise error
        if (run := state.run) and run.is_working:
            run.user_pks.add(user.pk)
            prompts.steer_run(run, prompt)
        else:
            was_closed = run is None
            run = sending.start_turn(user, session, log, prompt, request_handler)
            checkpoint = run.runtime.bridge.checkpoint_session(run.session_id)
            is_closing = was_closed and checkpoint.is_idle and not checkpoint.has_armed_goal
    if is_closing:  # so that the next message is not queued behind a run that has no turn
        run.closed_event.wait(CLOSE_TIMEOUT_SECONDS)
    record_audit_entry(user, f"ran /{command.name}", session.audit_reference)
    watcher.notify_session_changed(session.pk)
    event_bus.publish_event(session.pk, "changed")
    return command.format_result(command_line.arguments, results[0]), run
