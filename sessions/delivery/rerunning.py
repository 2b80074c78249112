"""Sends a past request again, and continues from the new reply in a fork."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from config.accounts.models import User, record_audit_entry
from config.core.errors import ConflictError, DeskError, gettext_noop
from config.rpc import run_in_agent_process, try_in_agent_process
from sessions import permissions
from sessions.agent.model_call_client import ModelRequest, RequestHistory
from sessions.agent.providers import read_provider_config
from sessions.catalog.logs import open_log
from sessions.editing import past_requests
from sessions.editing.changes import Change, build_message_deletes, is_item_retained
from sessions.editing.fork import build_fork_log
from sessions.editing.fork_state import ForkState
from sessions.editing.past_requests import RequestChanges
from sessions.editing.pin_messages import build_pin_message
from sessions.log import events as ev
from sessions.log.history import get_request, open_request_log
from sessions.log.outline import Request
from sessions.log.reader import Log
from sessions.models import Session
from sessions.projection import forks, staging
from sessions.projection.staged_state import load_staged, lock_staged
from sessions.usage import background_calls
from sessions.usage.background_calls import BackgroundCall, CallProgress
from sessions.usage.model_calls import ModelCall

POLL_TIMEOUT_SECONDS = 0.15


@dataclass(frozen=True)
class Rerun:
    """A past request, with the changes and the model of one rerun."""

    request: Request
    past_log: Log
    route: ev.Route
    changes: RequestChanges
    includes_changes: bool  # the user's staged changes, and the edits since the request
    removal_ids: set[str]  # of the removals since the request; with any, later edits always apply

    @property
    def change_count(self) -> int:
        versions, range_changes, _ = self.changes
        return sum(not version.is_compacted for version in versions.values()) + len(range_changes)

    @cached_property
    def input_tokens(self) -> int:
        """The estimated size after the changes."""
        outline = self.past_log.outline
        plan = self.changes.build_plan(self.past_log) if self.change_count else None
        saved_tokens = outline.calibrate_tokens(plan.saved_token_count) if plan else 0
        return max(self.request.token_count - saved_tokens, 0)


@dataclass(frozen=True, slots=True)
class RerunProgress:
    call: CallProgress
    change_count: int


def can_rerun(user: User, session: Session) -> bool:
    return permissions.can_change_run_options(user, session)


def stage_deletions(user: User, session: Session, item_ids: Sequence[str]) -> None:
    """Stage the deletion of all `item_ids`, or of none. Reasoning is deleted with its reply."""
    with lock_staged(user, session) as staged:
        changes: list[Change] = []
        for item in map(staged.log.get_item, item_ids):
            if not is_item_retained(item, staged.versions):
                continue
            is_reasoning = item.kind == "reasoning"
            changes += (
                build_message_deletes(staged.log, item)
                if is_reasoning
                else [Change(item.id, "delete")]
            )
        staging.add_changes(user, session, staged, changes)


def prepare_rerun(
    user: User,
    session: Session,
    number: int,
    *,
    route: ev.Route | None = None,
    includes_changes: bool = False,
) -> Rerun:
    """Resolve a rerun of request `number`, by default on its own model. Nothing is sent."""
    permissions.require_agent_permission(can_rerun(user, session))
    log = open_log(session)
    request = get_request(log.outline, number)
    past_log = open_request_log(log, request)
    removal_ids = past_requests.list_later_removal_ids(log.outline, request)
    changes = RequestChanges({})
    if includes_changes:
        staged = load_staged(user, session, log)
        changes = past_requests.resolve_request_changes(
            log, past_log, request, staged.require_composition(), staged.secrets
        )
    elif removal_ids:
        changes = past_requests.resolve_request_changes(log, past_log, request)
    logged_route = request.route or ev.Route(model=request.model)
    if not route or (route.provider, route.model) == (logged_route.provider, logged_route.model):
        route = logged_route
    return Rerun(request, past_log, route, changes, includes_changes, removal_ids)


def create_call(user: User, session: Session, rerun: Rerun) -> ModelCall:
    route, providers = rerun.route, read_provider_config().providers
    if route.provider not in providers:
        raise DeskError(
            gettext_noop("The model %(model)s is not set up here. Choose another."),
            model=f"{route.provider}/{route.model}",
        )
    if _can_runtime_read(rerun.past_log):
        model_request = _build_stored_request(session, rerun)
    else:
        model_request = _build_converted_request(session, rerun)
    pin_messages = [build_pin_message(pin) for pin in rerun.changes.displaced_pins]
    model_request = replace(model_request, messages=pin_messages)
    record_audit_entry(user, "reran a request", f"{session.audit_reference} {rerun.request.number}")
    return ModelCall(session, model_request, model=route.model, history_tokens=rerun.input_tokens)


@run_in_agent_process
def start_rerun(
    user: User, session: Session, number: int, *, route: ev.Route | None, includes_changes: bool
) -> RerunProgress:
    rerun = prepare_rerun(user, session, number, route=route, includes_changes=includes_changes)
    entry = background_calls.start_call(user, session, create_call(user, session, rerun), rerun)
    return RerunProgress(entry.get_progress(), rerun.change_count)


@run_in_agent_process
def read_rerun(user: User, session: Session, number: int, call_id: str) -> RerunProgress:
    """Return the reply so far, after waiting up to `POLL_TIMEOUT_SECONDS` for its end."""
    entry = _get_rerun(user, session, number, call_id)
    entry.ended_event.wait(POLL_TIMEOUT_SECONDS)
    return RerunProgress(entry.get_progress(), entry.context.change_count)


@run_in_agent_process
def stop_rerun(user: User, session: Session, number: int, call_id: str) -> None:
    _get_rerun(user, session, number, call_id).stop_call()


def _get_rerun(user: User, session: Session, number: int, call_id: str) -> BackgroundCall:
    """Return `user`'s rerun `call_id` of request `number`. Its `context` is the Rerun."""
    permissions.require_agent_permission(can_rerun(user, session))
    entry = background_calls.get_call(user, session, call_id)
    if not isinstance(entry.context, Rerun) or entry.context.request.number != number:
        raise background_calls.CallNotFoundError
    return entry


@run_in_agent_process
def continue_in_fork(user: User, session: Session, number: int, call_id: str) -> Session:
    """Create a fork that holds what the rerun `call_id` sent, followed by its reply."""
    entry = _get_rerun(user, session, number, call_id)
    rerun: Rerun = entry.context
    result, log = entry.call.result, open_log(session)
    if entry.is_running or entry.error or not result.blocks:
        raise ConflictError(gettext_noop("This rerun has no finished reply to continue from."))
    if past_requests.list_later_removal_ids(log.outline, rerun.request) - rerun.removal_ids:
        raise ConflictError(gettext_noop("A text was removed after this rerun. Run it again."))
    source: ev.Json = {
        "kind": "model",
        "provider": rerun.route.provider,
        "model": rerun.route.model,
    }
    source |= {"replayState": result.replay_state} if result.replay_state else {}
    extended_log = past_requests.append_reply(rerun.past_log, result.blocks, source)
    extended_log.outline.settings.route = rerun.route
    extended_log.outline.edits = log.outline.edits  # a fork has the current pins
    extended_log.outline.pin_records = log.outline.pin_records
    versions, range_changes, _ = rerun.changes
    options = forks.ForkOptions(changes=range_changes, log=extended_log, versions=versions)
    fork = forks.fork_session(user, session, options)
    fork.route = rerun.route.model_dump()
    fork.save(update_fields=["route"])
    return fork


@try_in_agent_process(fallback=lambda: None)
def stop_unauthorized_calls() -> None:
    """Discard the model calls of users who may no longer run the agent in their session."""
    for entry in background_calls.list_calls():
        user = User.objects.filter(pk=entry.user_pk).first()
        session = Session.objects.select_related("home").filter(pk=entry.call.session.pk).first()
        if not user or not session or not can_rerun(user, session):
            background_calls.discard_call(entry)


def _can_runtime_read(log: Log) -> bool:
    outline = log.outline
    return outline.header.version == ev.FORMAT_VERSION and not (
        outline.unknown_event or outline.newer_feature or outline.corruption_warning
    )


def _build_stored_request(session: Session, rerun: Rerun) -> ModelRequest:
    request = rerun.request
    events = past_requests.build_change_events(rerun.past_log, rerun.changes)
    history = RequestHistory(session.dsh_id, (request.log_turn, request.step), events)
    return ModelRequest(None if rerun.route == request.route else rerun.route, history=history)


def _build_converted_request(session: Session, rerun: Rerun) -> ModelRequest:
    """Convert a log that the runtime cannot read to the current format, as a fork would."""
    log, location = rerun.past_log, rerun.request.header_location
    fork_log = build_fork_log(
        log,
        ForkState((log.outline.end_offset, 0)),
        author="",
        cwd=None,
        parent_name="",
        before_turn=None,
        versions=rerun.changes.versions,
        secrets=(),
        range_changes=rerun.changes.range_changes,
    )
    tools = log.read_raw_event(location)["data"]["header"].get("tools") if location else None
    return ModelRequest(
        rerun.route,
        history=RequestHistory(session.dsh_id, events=fork_log.events[:-1]),  # without end-seed
        tools=tools if isinstance(tools, list) else None,
    )
