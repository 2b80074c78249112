"""Answers an approval request by adding the rules that were offered with it."""

from pathlib import Path

from config.accounts.models import User
from config.core.errors import ConflictError, gettext_noop
from config.rpc import run_in_agent_process
from quotes.secret_paths import get_secret_paths
from sessions.agent import stored_rules
from sessions.agent.agent_requests import Answer
from sessions.agent.approval_rules import suggest_rules
from sessions.agent.run_manager import run_manager
from sessions.delivery import run_control
from sessions.models import Session


@run_in_agent_process
def allow_always(user: User, session: Session, request_id: str) -> None:
    request = run_control.get_pending_request(user, session, request_id)
    rules = suggest_rules(request, Path(session.cwd), get_secret_paths())
    if not rules:
        raise ConflictError(gettext_noop("No rule can cover this call. Allow it once, or deny it."))
    stored_rules.add_rules(user, session.cwd, rules)
    run_control.answer_request(user, session, request, Answer("once"))
    if run := run_manager.get_run(session):
        run.approvals.resolve_covered_requests()
