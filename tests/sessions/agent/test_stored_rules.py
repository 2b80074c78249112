"""Storing approval rules."""

from django.urls import reverse

from sessions.agent.approval_rules import parse_rule
from sessions.models import ApprovalRule


def test_every_stored_rule_can_be_parsed_again(owner_client, workspace):
    over_limit_when_quoted = f"bash(ls{' a?' * 150})"
    for text in ("bash(./运行.sh *)", over_limit_when_quoted):
        response = owner_client.post(
            reverse("approval-rules"), {"workspace": workspace, "rule": text}
        )
    assert "is not a rule" in response.text
    assert [parse_rule(row.text).words for row in ApprovalRule.objects.all()] == [("./运行.sh",)]
