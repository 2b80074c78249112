"""A fork has the state of its fork point."""

import io
import json

import pytest

from sessions.catalog import discovery
from sessions.sharing import pull
from sessions.sharing.protocol import PullResponse
from tests.support import dsh_runtime
from tests.support.logs import build_step, change_goal
from tests.support.markers import post_fork, read_log_bytes


def set_permission(log, preset, policy="ask"):
    log.write_event("permission/preset", {"preset": preset}).write_event(
        "sandbox/mode", {"mode": preset}
    )
    return log.write_event("approval/policy", {"policy": policy})


def run_goal_round(log, number):
    source = {"kind": "goal", "goalId": "goal-1", "revision": 1, "round": number}
    return log.add_turn(f"U{number}", f"A{number}", context=[(f"Round {number}", source)])


def read_events(home, session_id, event_type):
    events = map(json.loads, read_log_bytes(home, session_id).splitlines())
    return [event["data"] for event in events if event["type"] == event_type]


def fetch_goal(cli, mock_model, session_id):
    """Return the goal that the model receives from the tool `get_goal`."""
    mock_model.enqueue_replies({"tool_calls": [{"name": "get_goal"}]}, "Done.")
    cli("send", session_id, "What is the goal?")
    body = mock_model.get_requests("chat")[-1]["body"]
    return json.loads(dsh_runtime.extract_request_texts(body)[-1])["goal"]


def test_fork_inherits_modes_at_fork_point(cli, owner_client, create_log, home, mock_model):
    """Covers read-only mode and plan mode, at the end of the log and before a turn."""
    log = set_permission(create_log(), "workspace-write").add_turn("U1", "A1")
    set_permission(log, "read-only").write_event("plan/mode", {"active": True}).add_turn("U2", "A2")
    planning_fork_id = cli("fork", log.id)
    set_permission(log, "workspace-write").write_event("plan/mode", {"active": False}).add_turn(
        "U3", "A3"
    )

    retry_id = post_fork(owner_client, log.url, turn=2, resend=1)
    cli("send", retry_id, "U2")
    for body in (
        dsh_runtime.capture_next_request(home, planning_fork_id),
        mock_model.get_requests("chat")[-1]["body"],
    ):
        assert "file policy: read-only" in json.dumps(body)
        assert "You are in plan mode" in json.dumps(body)
    request = json.dumps(dsh_runtime.capture_next_request(home, cli("fork", log.id)))
    assert "file policy: workspace-write" in request and "You are in plan mode" not in request


def test_fork_inherits_goal_and_edits_keep_it_valid(cli, owner_client, create_log, mock_model):
    """DSH validates the rounds of a goal, including after one is deleted or replayed."""
    log = change_goal(create_log().add_turn("U0", "A0"), "create", 1, "active", 0)
    change_goal(run_goal_round(run_goal_round(log, 1), 2), "pause", 2, "paused", 2)

    def get_goal(session_id):
        goal = fetch_goal(cli, mock_model, session_id)
        return goal and (goal["objective"], goal["phase"], goal["roundsStarted"])

    assert get_goal(cli("fork", log.id)) == ("All tests pass", "paused", 2)
    assert get_goal(cli("fork", log.id, "--before-turn", 3)) == ("All tests pass", "active", 1)
    assert get_goal(cli("fork", log.id, "--before-turn", 1)) is None
    cli("edit", log.id, cli.find_item_id(log.id, "Round 1"), "--delete")
    cli("edit", log.id, cli.find_item_id(log.id, "A0"), "--text", "Rewritten")
    assert get_goal(cli("fork", log.id)) == ("All tests pass", "paused", 1)
    assert get_goal(log.id) == ("All tests pass", "paused", 2)


def test_only_read_only_mode_is_pulled(cli, create_log):
    for preset, expected_modes in (("danger-full-access", []), ("read-only", ["read-only"])):
        log = set_permission(create_log(), preset, "never").add_turn("U1", "A1")
        payload = pull.serialize_session(cli.user, discovery.get_visible_session(cli.user, log.id))
        events = PullResponse.model_validate(payload).events
        assert [e["data"]["mode"] for e in events if e["type"] == "sandbox/mode"] == expected_modes
        assert '"never"' not in json.dumps(events)


def test_fork_preserves_turn_end_reasons_and_display_edits(cli, owner_client, create_log, home):
    """Covers failed, truncated, aborted and unfinished turns, and hidden and overridden text."""
    error = {"message": "Out of credit.", "code": "QUOTA", "status": 402}
    reasons = [
        {"kind": "error", "error": error},
        {"kind": "max-tokens"},
        {"kind": "aborted", "reason": {"kind": "user"}},
        {"kind": "completed"},
    ]
    log = create_log().add_turn("U1", ending=reasons[0])
    for number, reason in enumerate(reasons[1:], 2):
        log.add_turn(f"U{number}", build_step(f"A{number}", "Thinking"), ending=reason)
    log.buffer_event("turn/start", {"turn": 5})
    log.buffer_event("step/start", {"turn": 5, "step": 1})
    log.buffer_user_message("U5")
    log.flush_rows()
    cli("edit", log.id, cli.find_item_id(log.id, "U2"), "--display", "--delete")
    cli("edit", log.id, cli.find_item_id(log.id, "A3"), "--display", "--text", "Reworded")

    fork_id = cli("fork", cli("fork", log.id))

    expected_reasons = [*reasons, {"kind": "interrupted"}]
    assert [data["reason"] for data in read_events(home, fork_id, "turn/end")] == expected_reasons
    assert dsh_runtime.capture_context_texts(home, fork_id) == cli.get_context_texts(log.id)
    export_text = cli("export", fork_id, "--format", "md")
    assert "Out of credit." in export_text and "Reworded" in export_text and "U2" not in export_text


def test_removal_in_place_edits_the_goal(cli, create_log, mock_model, monkeypatch):
    log = change_goal(create_log().add_turn("Do the tests pass?", "No."), "create", 1, "active", 0)
    run_goal_round(log, 1)
    monkeypatch.setattr("sys.stdin", io.StringIO("tests pass"))
    cli("redact", log.id)
    assert "The goal" not in cli.stderr

    mock_model.enqueue_replies({"tool_calls": [{"name": "get_goal"}]}, "Done.")
    cli("send", log.id, "What is the goal?")
    messages = json.dumps(mock_model.get_requests("chat")[-1]["body"]["messages"])
    assert "roundsStarted" in messages and "tests pass" not in messages


def test_fork_before_a_removal_has_the_redacted_objective(
    cli, owner_client, create_log, home, monkeypatch
):
    log = change_goal(create_log().add_turn("Do the tests pass?", "No."), "create", 1, "active", 0)
    run_goal_round(run_goal_round(log, 1), 2)
    monkeypatch.setattr("sys.stdin", io.StringIO("tests pass"))
    cli("redact", log.id)
    for fork_id in (post_fork(owner_client, log.url, turn=3), cli("fork", log.id)):
        assert read_events(home, fork_id, "goal/change")
        assert b"tests pass" not in read_log_bytes(home, fork_id)
        assert "tests pass" not in json.dumps(dsh_runtime.capture_next_request(home, fork_id))


def test_forks_have_no_removed_text_in_any_objective_or_blocked_reason(
    cli, create_log, home, monkeypatch
):
    """The objective changed before two removals, and the goal is blocked."""
    secrets, log = ("first-secret", "second-secret"), create_log()
    log.add_turn("Use first-secret and second-secret", "Yes.")
    change_goal(log, "create", 1, "active", 0, objective="Rotate first-secret, then second-secret")
    run_goal_round(log, 1).add_turn("U2", "A2")
    change_goal(log, "edit", 2, "active", 1, objective="Revoke second-secret")
    reason = {"code": "model-reported", "message": "No access with first-secret"}
    change_goal(
        log, "block", 3, "blocked", 1, objective="Revoke second-secret", blockedReason=reason
    )
    for secret in secrets:
        monkeypatch.setattr("sys.stdin", io.StringIO(secret))
        cli("redact", log.id)

    for arguments, last_objective in ((("--before-turn", 3), "Rotate , then"), ((), "Revoke")):
        fork_id = cli("fork", log.id, *arguments)
        assert read_events(home, fork_id, "goal/change")[-1]["goal"]["objective"] == last_objective
        assert b"-secret" not in read_log_bytes(home, fork_id)
        assert "-secret" not in json.dumps(dsh_runtime.capture_next_request(home, fork_id))


@pytest.mark.parametrize("options", [(), ("--fork",)])
def test_removal_of_the_whole_objective_leaves_a_valid_goal(
    cli, create_log, home, monkeypatch, options
):
    log = create_log().add_turn("Say: All tests pass", "No.")
    run_goal_round(change_goal(log, "create", 1, "active", 0), 1)
    monkeypatch.setattr("sys.stdin", io.StringIO("All tests pass"))
    output = cli("redact", log.id, *options)
    session_id = output if options else log.id
    assert read_events(home, session_id, "goal/change")[-1]["goal"]["objective"] == "…"
    assert "tests pass" not in json.dumps(dsh_runtime.capture_next_request(home, session_id))


def test_removal_redacts_the_reason_of_a_goal_blocked_in_its_last_round(
    cli, create_log, mock_model, monkeypatch
):
    """No message holds the secret."""
    log = change_goal(create_log().add_turn("U0", "A0"), "create", 1, "active", 0, maxGoalRounds=1)
    reason = {"code": "model-reported", "message": "Rejected: old-secret"}
    run_goal_round(log, 1)
    change_goal(log, "block", 2, "blocked", 1, maxGoalRounds=1, blockedReason=reason)
    monkeypatch.setattr("sys.stdin", io.StringIO("old-secret"))
    assert cli("redact", log.id) == "Removed from: The goal"

    for session_id in (cli("fork", log.id), log.id):
        goal = fetch_goal(cli, mock_model, session_id)
        assert (goal["phase"], goal["maxGoalRounds"]) == ("blocked", 1)
        assert goal["blockedReason"]["message"] == "Rejected:"
    assert "old-secret" not in json.dumps(mock_model.get_requests("chat"))


def test_fork_keeps_an_objective_that_is_entered_again_after_its_removal(
    cli, create_log, home, monkeypatch
):
    log = change_goal(create_log().add_turn("U0", "A0"), "create", 1, "active", 0)
    change_goal(log, "pause", 2, "paused", 0)
    monkeypatch.setattr("sys.stdin", io.StringIO("tests pass"))
    cli("redact", log.id)
    assert "removed from the goal, which Undo does not restore" in cli("undo", log.id)
    cli("send", log.id, "/goal edit All tests pass")
    changes = read_events(home, cli("fork", log.id), "goal/change")
    assert [data["goal"]["objective"] for data in changes] == ["All"] * 3 + ["All tests pass"]
