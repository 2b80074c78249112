"""Runs one turn and blocks until it ends, for a caller that has no draft or event stream."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from django.utils.translation import gettext as _

from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from quotes.secret_paths import get_secret_paths
from sessions.agent import prompts, stored_rules
from sessions.agent.agent_requests import AgentRequest, Answer
from sessions.agent.approval_rules import Rule, find_covering_rules
from sessions.agent.run import Run
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.checkpoints import forecast
from sessions.composer import outbox, preconditions, prompt_builder, readiness
from sessions.composer.chips import DraftMessage
from sessions.composer.command_resolution import Invocation
from sessions.delivery import run_control, runtime_commands, sending, titling
from sessions.delivery.rule_validation import check_tool_names
from sessions.log.events import Route, TurnEnding
from sessions.log.outline import Item
from sessions.log.reader import Log
from sessions.models import Session
from sessions.projection import forks, summarizing

POLL_INTERVAL_SECONDS = 0.2
CAPTURE_TIMEOUT_SECONDS = 5  # after the turn; the next turn resumes an unfinished first checkpoint
MAX_REASON_CHARS = 500


@dataclass(frozen=True, slots=True)
class TurnResult:
    replies: list[str]
    error: DeskError | None  # set if the turn failed, possibly after some replies


def run_turn(
    user: User,
    session: Session,
    message: DraftMessage | Invocation,
    *,
    route: Route,
    fork_options: forks.ForkOptions | None = None,
    rules: Sequence[Rule] = (),
    request_handler: sending.RequestHandler,
    report_progress: Callable[[str], None],
) -> TurnResult:
    """Send `message` to `session`, or to a new fork of it if `fork_options` is given.

    An Invocation must be of a runtime command. Any turns that it starts are awaited.
    `request_handler` is asked about the calls that neither `rules` nor the stored rules approve.
    `report_progress` receives translated warnings and the fork's id before the turn starts.
    """
    log = open_log(session)
    if rules:  # fail before creating a fork
        check_tool_names(rules, readiness.list_available_tools(session, log))
    compact_instructions = None
    if isinstance(message, DraftMessage):
        prompt_builder.check_markers(user, message)
        if warning := prompt_builder.get_snapshot_warning(user, log, message):
            report_progress(warning.translate_message(_))
        compact_instructions = summarizing.parse_compact_command(message)
    if fork_options is not None:
        session = forks.fork_session(user, session, fork_options)
        report_progress(_("Continuing in the fork %(id)s") % {"id": session.dsh_id})
    session.route = route.model_dump()  # not saved: the log records the model of the turn
    outline = open_log(session).outline
    start_index = len(outline.transcript_ids)
    if error := preconditions.get_send_error(user, session, outline):
        raise error
    if compact_instructions is not None:
        return TurnResult([summarizing.compact_in_place(user, session, compact_instructions)], None)
    if missing_tools := readiness.find_missing_tools(session, log):
        report_progress(_("Not available here: %(tools)s") % {"tools": ", ".join(missing_tools)})

    report_once = cache(report_progress)
    _report_checkpoint_error(forecast.predict_checkpoint_error(outline), report_once)

    def handle_request(request: AgentRequest) -> Answer:
        if used_rules := find_covering_rules(rules, request, Path(session.cwd), get_secret_paths()):
            stored_rules.record_rule_use(user, request, used_rules)
            return Answer("once")
        return request_handler(request)

    run: Run | None
    if isinstance(message, Invocation):
        text, run = runtime_commands.start_command(user, session, str(message.line), handle_request)
        command_results = [text] if text else []
    else:
        run = sending.send_message(user, session, message, request_handler=handle_request)
        command_results = []
    if run:
        _wait_for_run(run, report_once)
        titling.finish_automatic_title(session)
    outbox.reconcile_messages(session)
    result = _read_turn_result(session, start_index)
    return TurnResult([*command_results, *result.replies], result.error)


def _report_checkpoint_error(error: DeskError | None, report_once: Callable[[str], None]) -> None:
    if error:
        report_once(_("No checkpoint. %(reason)s") % {"reason": error.translate_message(_)})


def _wait_for_run(run: Run, report_once: Callable[[str], None]) -> None:
    recorder = run.change_recorder
    try:
        while not run.closed_event.wait(POLL_INTERVAL_SECONDS):
            _report_checkpoint_error(recorder.error, report_once)
            if (
                not run.is_working
            ):  # only background jobs remain, and nothing will read their output
                prompts.cancel_run(run)
        recorder.wait_for_first_capture(CAPTURE_TIMEOUT_SECONDS)
        _report_checkpoint_error(recorder.error, report_once)
    except KeyboardInterrupt:
        run_control.stop_all_runs()
        raise


def _read_turn_result(session: Session, start_index: int) -> TurnResult:
    log = open_log(session)
    items = [log.outline.items[item_id] for item_id in log.outline.transcript_ids[start_index:]]
    replies = [log.read_text(item) for item in items if item.kind == "assistant"]
    error = run_manager.get_state(session).last_error
    return TurnResult(replies, error or (_get_turn_error(log, items[-1]) if items else None))


def _get_turn_error(log: Log, last_item: Item) -> DeskError | None:
    if last_item.kind != "ending" or last_item.name == "max-tokens":
        return None
    ending = TurnEnding.model_validate(log.read_event(last_item.original_location).data["reason"])
    reason = f"{ending.error.message} ({ending.error.code})" if ending.error else ending.kind
    return DeskError(gettext_noop("The turn failed: %(reason)s"), reason=reason[:MAX_REASON_CHARS])
