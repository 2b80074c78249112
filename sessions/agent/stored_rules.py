"""Stores each user's approval rules by workspace, and audits their changes and uses."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from django.conf import settings
from django.db import transaction

from config.accounts.models import AuditEntry, User, record_audit_entry
from config.core.errors import DeskError, gettext_noop
from quotes.secret_paths import get_secret_paths
from sessions import permissions
from sessions.agent.agent_requests import AgentRequest
from sessions.agent.approval_rules import Rule, find_covering_rules, parse_rule
from sessions.editing.redactor import Redactor
from sessions.models import ApprovalRule

ADD_ACTION, REMOVE_ACTION = "added an approval rule", "removed an approval rule"
USE_ACTION = "approval: rule"


def list_rules(user: User) -> list[ApprovalRule]:
    return list(ApprovalRule.objects.filter(user=user).order_by("workspace", "text"))


@transaction.atomic
def add_rules(user: User, directory: str, rules: Iterable[Rule]) -> None:
    if not permissions.can_use_directory(user, directory):
        raise permissions.PermissionDeniedError(
            gettext_noop("“%(path)s” is not a full path in which you may run the agent."),
            path=directory,
        )
    if not permissions.is_local_directory(directory):
        raise DeskError(gettext_noop("There is no directory “%(path)s”."), path=directory)
    workspace = str(Path(directory).resolve())
    for text in map(str, rules):
        parse_rule(text)  # quoting can exceed MAX_RULE_CHARS, and then no rule could be loaded
        if not ApprovalRule.objects.filter(user=user, workspace=workspace, text=text).exists():
            ApprovalRule.objects.create(user=user, workspace=workspace, text=text)
            record_audit_entry(user, ADD_ACTION, f"{workspace} {text}")


@transaction.atomic
def remove_rule(user: User, pk: int) -> None:
    if rule := ApprovalRule.objects.filter(user=user, pk=pk).first():
        record_audit_entry(user, REMOVE_ACTION, f"{rule.workspace} {rule.text}")
        rule.delete()


def apply_stored_rules(user_pks: Collection[int], workspace: Path, request: AgentRequest) -> bool:
    """Approve `request` if the rules of every user in `user_pks` do. Return whether they did."""
    rows = ApprovalRule.objects.filter(workspace=str(workspace.resolve()))
    rules_by_user = {
        user: find_covering_rules(
            [parse_rule(row.text) for row in rows.filter(user=user)],
            request,
            workspace,
            get_secret_paths(),
        )
        for user in User.objects.filter(pk__in=list(user_pks))
    }
    if not rules_by_user or not all(rules_by_user.values()):
        return False
    for user, rules in rules_by_user.items():
        record_rule_use(user, request, rules)
    return True


def record_rule_use(user: User, request: AgentRequest, rules: Iterable[Rule]) -> None:
    subject = f"{request.session_id} {request.call_id} {', '.join(map(str, rules))}"
    record_audit_entry(user, USE_ACTION, subject)


def find_matching_rules(
    user: User, directory: str, has_match: Callable[[str], bool]
) -> list[ApprovalRule]:
    """Return the rules of `user` for the workspace `directory` whose command has a match."""
    if not permissions.is_local_directory(directory):
        return []
    rows = ApprovalRule.objects.filter(user=user, workspace=str(Path(directory).resolve()))
    return [row for row in rows if has_match(" ".join(parse_rule(row.text).words))]


def find_matching_audit_entries(user: User, redactor: Redactor) -> list[AuditEntry]:
    entries = AuditEntry.objects.filter(
        actor=str(user), action__in=(ADD_ACTION, REMOVE_ACTION, USE_ACTION)
    )
    # One search of all subjects is faster, and usually finds nothing.
    if not redactor.has_match("\0".join(entries.values_list("subject", flat=True))):
        return []
    return [entry for entry in entries if redactor.has_match(entry.subject)]


def redact_rules(user: User, directory: str, redactor: Redactor) -> None:
    """Remove the rules that have a match. On a team instance, no user can change the audit trail."""
    for row in find_matching_rules(user, directory, redactor.has_match):
        record_audit_entry(user, REMOVE_ACTION, f"{row.workspace} {redactor.redact_text(row.text)}")
        row.delete()
    for entry in () if settings.TEAM_MODE else find_matching_audit_entries(user, redactor):
        entry.subject = redactor.redact_text(entry.subject)
        entry.save(update_fields=["subject"])
