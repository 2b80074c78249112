"""Stopping runs, answering their requests, and choosing the options of later turns."""

from collections.abc import Iterable
from contextlib import suppress

from config.accounts.models import User, record_audit_entry
from config.core.errors import ConflictError, DeskError, gettext_noop
from config.database import start_database_thread
from config.rpc import run_in_agent_process, try_in_agent_process
from sessions import permissions
from sessions.agent import prompts
from sessions.agent.agent_requests import AgentRequest, Answer
from sessions.agent.bridge_schemas import ModelInfo
from sessions.agent.providers import ProviderConfig
from sessions.agent.run import Run
from sessions.agent.run_manager import run_manager
from sessions.composer import outbox, readiness
from sessions.log.events import Route
from sessions.models import Session

STOP_TIMEOUT_SECONDS = 10


@run_in_agent_process
def stop_run(user: User, session: Session) -> None:
    permissions.require_agent_permission(permissions.can_stop_run(user, session))
    _cancel_runs([_get_active_run(session)])


def stop_all_runs() -> None:
    _cancel_runs(run_manager.list_runs())


@try_in_agent_process(fallback=lambda: None)
def stop_unauthorized_runs() -> None:
    for run in run_manager.list_runs():
        enforce_access(run)


def enforce_access(run: Run) -> bool:
    """Return whether all users who prompted `run` may still control it. If not, stop it."""
    session = Session.objects.select_related("home").get(pk=run.session_pk)
    users = User.objects.filter(pk__in=list(run.user_pks))
    if all(permissions.can_control_run(user, session) for user in users):
        return True
    run.approvals.trusted_tools.clear()
    if not run.is_stopped:
        run.is_stopped = True
        run_manager.get_state(session).last_error = DeskError(
            gettext_noop("The turn was stopped: its sender may no longer run the agent here.")
        )
        record_audit_entry("system", "stopped a turn", session.audit_reference)
        # In a thread, because cancelling waits for the tool call that may have called this.
        start_database_thread(prompts.cancel_run, run)
    return False


@run_in_agent_process
def get_pending_request(user: User, session: Session, request_id: str) -> AgentRequest:
    permissions.require_agent_permission(permissions.can_control_run(user, session))
    if request := _get_active_run(session).approvals.get_pending_request(request_id):
        return request
    raise _build_resolved_request_error()


@run_in_agent_process
def answer_request(user: User, session: Session, request: AgentRequest, answer: Answer) -> None:
    permissions.require_agent_permission(permissions.can_control_run(user, session))
    run = _get_active_run(session)
    if not run.approvals.resolve_request(request.request_id, answer):
        raise _build_resolved_request_error()
    if not request.questions:
        subject = f"{session.audit_reference} {request.name} {request.call_id}"
        record_audit_entry(user, f"approval: {answer.verdict}", subject)


def list_available_models(session: Session, provider_config: ProviderConfig) -> list[ModelInfo]:
    """Return the runtime's models whose provider is in `provider_config`."""
    models = readiness.list_runtime_models(session)
    return [model for model in models if model.provider in provider_config.providers]


@try_in_agent_process(fallback=list)
def list_trusted_tools(session: Session) -> list[str]:
    return sorted(run_manager.get_state(session).trusted_tools)


@try_in_agent_process(fallback=lambda: None)
def report_error(session: Session, error: DeskError) -> None:
    """Show `error` on the page of `session`, until its next turn."""
    run_manager.get_state(session).last_error = error


@run_in_agent_process
def set_run_options(
    user: User,
    session: Session,
    *,
    route: Route | None = None,
    permission: str = "",
    reset_trusted_tools: bool = False,
) -> None:
    permissions.require_agent_permission(permissions.can_change_run_options(user, session))
    if reset_trusted_tools:
        run_manager.get_state(session).trusted_tools.clear()
    if route:
        session.route = route.model_dump()
        session.save(update_fields=["route"])
    if permission and permission != session.permission:
        session.permission = permission
        session.save(update_fields=["permission"])
        record_audit_entry(
            user, "set the permission mode", f"{session.audit_reference} {permission}"
        )


def _get_active_run(session: Session) -> Run:
    if run := run_manager.get_run(session):
        return run
    raise ConflictError(gettext_noop("The agent is no longer working here."))


def _build_resolved_request_error() -> ConflictError:
    return ConflictError(gettext_noop("That request has been answered or withdrawn."))


def _cancel_runs(runs: Iterable[Run]) -> None:
    for run in runs:
        prompts.cancel_run(run)
        run.closed_event.wait(STOP_TIMEOUT_SECONDS)
        with suppress(Session.DoesNotExist):
            outbox.reconcile_messages(Session.objects.select_related("home").get(pk=run.session_pk))
