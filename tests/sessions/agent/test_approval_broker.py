"""`ApprovalBroker`, tested without a runtime."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sessions.agent.agent_requests import AgentRequest, Answer
from sessions.agent.approvals import WITHDRAWN_REASON, ApprovalBroker
from tests.support.server import wait_until

REQUEST = AgentRequest(request_id="1", session_id="session", name="bash", args={"command": "ls"})


@pytest.fixture
def broker(workspace, tmp_path):
    return ApprovalBroker(
        workspace=workspace,
        attachment_directory=tmp_path / "attachments",
        python_tool_names=(),
        trusted_tools=set(),
        linked_file_verdicts={},
        request_handler=None,
        apply_rules=lambda request: False,
        on_change=lambda: None,
    )


@pytest.fixture
def pending_call(broker):
    """Return the future of a tool call that waits for approval."""
    with ThreadPoolExecutor() as executor:
        future = executor.submit(broker.handle_tool_call, REQUEST)
        wait_until(lambda: broker.has_pending_requests)
        yield future
        broker.withdraw_all_requests()


def test_request_is_resolved_once_and_session_verdict_trusts_the_tool(broker, pending_call):
    assert broker.list_pending_requests() == [REQUEST]
    assert broker.resolve_request("1", Answer("session"))
    assert not broker.resolve_request("1", Answer("deny"))
    assert pending_call.result(5) == broker.handle_tool_call(REQUEST) == {"kind": "allow"}


def test_withdraw_all_requests_denies_pending_and_later_requests(broker, pending_call):
    broker.withdraw_all_requests()
    for result in (pending_call.result(5), broker.handle_tool_call(REQUEST)):
        assert result["kind"] == "deny" and WITHDRAWN_REASON in result["reason"]
    assert not broker.has_pending_requests
