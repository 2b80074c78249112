"""Removing a secret that an approval rule or a saved prompt holds."""

import pytest

from config.accounts.models import AuditEntry
from sessions.agent import stored_rules
from sessions.agent.approval_rules import parse_rule
from sessions.catalog import discovery
from sessions.models import ApprovalRule, SavedPrompt
from sessions.projection import redacting

SECRET = "sk-live-0123456789abcdef"


@pytest.mark.parametrize("is_team_mode", [False, True])
def test_rule_is_removed_and_only_a_teams_audit_trail_keeps_the_secret(
    cli, settings, create_log, workspace, is_team_mode
):
    user = cli.user
    session = discovery.get_visible_session(user, create_log().add_turn("U1", "A1").id)
    rules = [parse_rule(f"bash(curl -H 'Key: {SECRET}' localhost)"), parse_rule("edit")]
    stored_rules.add_rules(user, str(workspace), rules)
    SavedPrompt.objects.create(user=user, name="call", text=f"Call it with {SECRET}.")
    settings.TEAM_MODE = is_team_mode

    remaining_occurrences = redacting.finish_redaction(user, session, [SECRET])

    assert [row.text for row in ApprovalRule.objects.all()] == ["edit"]
    assert SECRET not in SavedPrompt.objects.get().text
    assert AuditEntry.objects.filter(subject__contains=SECRET).count() == is_team_mode
    assert [entry.kind for entry in remaining_occurrences] == ["audit_trail"] * is_team_mode
