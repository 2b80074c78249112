"""Trims applied through the runtime, and judged by the request that stock DSH sends."""

import io
import json
import re

import pytest
from django.core.management import CommandError

from config.core.errors import ConflictError
from sessions.catalog import discovery
from sessions.catalog.logs import open_log
from sessions.editing.changes import Change
from sessions.editing.trim_proposal import propose_trim
from sessions.log.system_prompt import get_system_prompt
from sessions.projection import edits
from tests.support import dsh_runtime
from tests.support.edit_pane import EditPane, get_fork_id
from tests.support.logs import build_step, build_text_blocks
from tests.support.real_shares import add_real_share_turns, record_first_turn
from tests.support.trims import fetch_proposal_fields


def capture_request(home, session_id):
    """Return stock DSH's next request as JSON. Call ids, which a replay renews, are numbered."""
    body = dsh_runtime.capture_next_request(home, session_id)
    text = json.dumps({key: body[key] for key in ("system", "tools", "messages")})
    call_ids = {}
    return re.sub(
        r"call_[0-9a-f]{24,}",
        lambda m: f"call_{call_ids.setdefault(m[0], len(call_ids)):024}",
        text,
    )


def get_smallest_size(cli, session_id):
    with pytest.raises(SystemExit, match="smallest size possible") as error:
        cli("trim", session_id, "--max-tokens", 1)
    return int(re.search(r"is (\d+) tokens", str(error.value))[1])


def get_log(cli, session_id):
    return open_log(discovery.get_visible_session(cli.user, session_id))


def assert_stock_request_matches(cli, home, session_id):
    texts = dsh_runtime.capture_context_texts(home, session_id)
    assert texts == cli.get_context_texts(session_id)
    return texts


@pytest.fixture
def log(create_log):
    log = create_log()
    add_real_share_turns(log, 30_000, turn_count=3)
    return log


def test_smallest_budget_removes_80_percent_and_undo_restores_the_request(
    cli, home, workspace, mock_model
):
    log = record_first_turn(home, workspace)
    prompts, answers = add_real_share_turns(log, 250_000)
    original_bytes, original_request = log.path.read_bytes(), capture_request(home, log.id)
    smallest_size = get_smallest_size(cli, log.id)
    dry_run_output = cli("trim", log.id, "--max-tokens", smallest_size, "--dry-run")
    assert log.path.read_bytes() == original_bytes

    output = cli("trim", log.id, "--max-tokens", smallest_size)
    assert output.splitlines()[:-2] == dry_run_output.splitlines()[:-1]
    tokens_before, tokens_after = map(int, re.search(r"from (\d+) to (\d+)", output).groups())
    assert tokens_after == smallest_size == get_log(cli, log.id).outline.context_tokens
    trimmed_request = capture_request(home, log.id)
    removed_share = 1 - len(trimmed_request) / len(original_request)
    assert removed_share >= 0.8
    assert 1 - tokens_after / tokens_before == pytest.approx(removed_share, rel=0.1)
    assert {*prompts, *answers} <= set(assert_stock_request_matches(cli, home, log.id))
    replies = [m for m in json.loads(trimmed_request)["messages"] if m["role"] == "assistant"]
    assert all(reply["content"][0]["type"] == "thinking" for reply in replies)
    assert get_smallest_size(cli, log.id) == smallest_size
    assert "already fits" in cli("trim", log.id, "--max-tokens", "1m")

    cli("undo", log.id)
    assert capture_request(home, log.id) == original_request
    cli("undo", log.id, "--redo")
    assert capture_request(home, log.id) == trimmed_request
    assert not mock_model.get_requests("chat")


def test_trim_drops_outdated_prompt_updates_and_undo_restores_them(
    cli, home, workspace, mock_model, monkeypatch
):
    log = record_first_turn(home, workspace)
    mock_model.enqueue_replies(*["Done"] * 3)
    system_prompt, buffer_reply = get_system_prompt(get_log(cli, log.id)), log.buffer_reply

    def buffer_update_and_reply(position, *arguments, **reply):
        if suffix := {2: " In plan mode.", 4: " In another mode."}.get(position["step"]):
            content = build_text_blocks(system_prompt + suffix)
            log.buffer_message(
                "system/message", position, "system", {"kind": "system-prompt"}, content
            )
        buffer_reply(position, *arguments, **reply)

    monkeypatch.setattr(log, "buffer_reply", buffer_update_and_reply)
    add_real_share_turns(log, 20_000, turn_count=2)
    cli("send", log.id, "Go on")  # Desk's runtime logs the current prompt, and adds a tool
    original_request, smallest_size = capture_request(home, log.id), get_smallest_size(cli, log.id)
    assert original_request.count("In plan mode.") == 2

    cli("trim", log.id, "--max-tokens", smallest_size)
    assert get_log(cli, log.id).outline.context_tokens == pytest.approx(smallest_size, rel=0.15)
    trimmed_request = capture_request(home, log.id)
    assert "In plan mode." not in trimmed_request
    cli("pin", log.id, "--note", "A note")
    cli("undo", log.id)  # leaves a deleted pin message
    cli("undo", log.id)
    assert capture_request(home, log.id) == original_request
    cli("undo", log.id, "--redo")
    assert capture_request(home, log.id) == trimmed_request

    cli("send", log.id, "After the trim")  # DSH may log a dropped update again
    cli("undo", log.id)
    cli("send", log.id, "After the undo")
    assert json.dumps(mock_model.get_requests("chat")[-1]["body"]).count("In plan mode.") == 2
    assert_stock_request_matches(cli, home, log.id)


def test_repeated_trims_undo_in_any_order(cli, home, log):
    session = discovery.get_visible_session(cli.user, log.id)
    original_texts, reasons = cli.get_context_texts(log.id), set()
    for budget in (25_000, 14_000, 11_000, get_smallest_size(cli, log.id) + 500):
        reasons |= {line.reason for line in propose_trim(open_log(session), budget).lines}
        cli("trim", log.id, "--max-tokens", budget)
        assert open_log(session).outline.context_tokens <= budget
        assert_stock_request_matches(cli, home, log.id)
    assert {"output", "arguments", "steps"} <= reasons
    applied_edits = open_log(session).outline.edits
    for index in (1, 3, 0, 2):
        edits.undo_edit(cli.user, session, applied_edits[index].id)
        texts = assert_stock_request_matches(cli, home, log.id)
    assert texts == original_texts


def test_digest_survives_edits_replays_and_forks(cli, home, log):
    session = discovery.get_visible_session(cli.user, log.id)
    cli("trim", log.id, "--max-tokens", get_smallest_size(cli, log.id))
    trimmed_log = open_log(session)
    first, second, _ = (item for item in trimmed_log.outline.iter_context() if item.is_digest)
    assert first.context_state == "trimmed"
    assert trimmed_log.outline.turn_count == 3
    cli("edit", log.id, second.id, "--text", "A digest with hunter2-secret")
    cli("edit", log.id, cli.find_item_id(log.id, "Answer 1"), "--text", "Replayed")
    edits.apply_changes(cli.user, session, [Change(first.digest_pair_id, "restore")])
    texts = assert_stock_request_matches(cli, home, log.id)
    assert "A digest with hunter2-secret" in texts
    assert trimmed_log.read_text(first, first.original_location) in texts
    assert dsh_runtime.capture_context_texts(home, cli("fork", log.id)) == texts


def test_restoring_a_digested_call_does_not_restore_a_redacted_secret(cli, create_log, monkeypatch):
    secret, output = "sk-live-4f9a1c77e02b", "SETTING=1\n" * 200
    step = build_step(
        calls=[("bash", {"command": "env"}, f"{output}KEY={secret}")], reasoning="Hm " * 99
    )
    log = create_log().add_turn("U1", step, "A1")
    for turn in range(2, 8):
        log.add_turn(f"U{turn}", f"A{turn}")
    monkeypatch.setattr("sys.stdin", io.StringIO(secret))
    cli("redact", log.id)
    redacted_texts = cli.get_context_texts(log.id)
    assert "Finished steps" in cli("trim", log.id, "--max-tokens", get_smallest_size(cli, log.id))
    (digest,) = (item for item in get_log(cli, log.id).outline.iter_context() if item.is_digest)
    session = discovery.get_visible_session(cli.user, log.id)
    edits.apply_changes(cli.user, session, [Change(digest.digest_pair_id, "restore")])
    assert cli.get_context_texts(log.id) == redacted_texts


def test_trims_do_not_alter_the_logged_file_changes(cli, create_log):
    arguments = {"file_path": "a.py", "content": "line\n" * 500}
    log = create_log().add_turn(
        "U1", build_step(calls=[("write", arguments, "<content>\nCreated file\n</content>")]), "A1"
    )
    for turn in range(2, 8):
        log.add_turn(f"U{turn}", f"A{turn}")
    expected_changes = [{"path": "a.py", "status": "added", "added_lines": 500, "removed_lines": 0}]
    for budget, reason in [(500, "Long arguments"), (get_smallest_size(cli, log.id), "Finished")]:
        assert reason in cli("trim", log.id, "--max-tokens", budget)
        assert cli.run_json("changes", log.id) == expected_changes


def test_pinned_items_stay(cli, home, log):
    results = [i for i in get_log(cli, log.id).outline.iter_context() if i.kind == "tool_result"]
    pinned_result = max(results[:5], key=lambda item: (item.token_count < 1500, item.token_count))
    cli("pin", log.id, pinned_result.id)
    cli("trim", log.id, "--max-tokens", get_smallest_size(cli, log.id))
    assert get_log(cli, log.id).get_item(pinned_result.id) == pinned_result
    assert_stock_request_matches(cli, home, log.id)


@pytest.mark.parametrize("in_fork", [False, True])
def test_pane_applies_only_the_selected_lines(cli, home, log, owner_client, in_fork):
    pane, fields = (
        EditPane(owner_client, log.url),
        fetch_proposal_fields(owner_client, log.url, "1k"),
    )
    first_turn = get_log(cli, log.id).outline.get_turn_items(1, 1)
    original_texts = cli.get_context_texts(log.id)
    selected_fields = fields | {"line": fields["line"][1:]}
    pane.post_form("trim/", 400, **fields | {"line": []})
    pane.post_form("trim/", 409, **fields | {"line": ["unknown"]})
    pane.post_form("trim/", **selected_fields)
    EditPane(owner_client, log.url).post_form("trim/", 409, **selected_fields)  # a second tab

    session_id = log.id
    if in_fork:
        session_id = get_fork_id(pane.apply_in_fork())
    else:
        pane.apply_in_place()
    texts = assert_stock_request_matches(cli, home, session_id)
    assert texts[: len(first_turn)] == original_texts[: len(first_turn)]
    assert sum("of your steps removed" in text for text in texts) == 2


def test_budget_formats_and_errors(cli, log, owner_client):
    for raw_input in ("20000", "20,000", " 20K ", "2万", "0.02m"):
        assert fetch_proposal_fields(owner_client, log.url, raw_input)["max_tokens"] == "20000"
    assert fetch_proposal_fields(owner_client, log.url, "")["max_tokens"] == "15000"
    for raw_input in ("-5", "1.5", "half", "9" * 400):
        page = owner_client.get(f"{log.url}trim/", {"max_tokens": raw_input}).text
        assert "is not a number of tokens" in page and f'value="{raw_input}"' in page
        with pytest.raises(CommandError, match=r"--max-tokens: .* is not a number"):
            cli("trim", log.id, f"--max-tokens={raw_input}")


@pytest.mark.parametrize("action", ["trim", "delete"])
def test_undo_of_an_earlier_edit_never_returns_a_removed_secret(
    cli, create_log, home, monkeypatch, action
):
    secret = "sk-0123456789abcdef0123456789abcdef"
    output = "\n".join(["line"] * 2000 + [secret] + ["line"] * 2000)
    log = create_log().add_turn(f"Use {secret}", build_step(calls=[("bash", {}, output)]), "A1")
    session = discovery.get_visible_session(cli.user, log.id)
    result = next(i for i in open_log(session).outline.iter_transcript() if i.kind == "tool_result")
    edit = edits.apply_changes(cli.user, session, [Change(result.id, action)])
    monkeypatch.setattr("sys.stdin", io.StringIO(secret))
    cli("redact", log.id)

    with pytest.raises(ConflictError, match="bring back"):
        edits.undo_edit(cli.user, session, edit.id)
    with pytest.raises(ConflictError, match="bring back"):
        edits.apply_changes(cli.user, session, [Change(result.id, "revert")])
    assert secret not in str(dsh_runtime.capture_context_texts(home, log.id))
    cli("undo", log.id)
    cli("undo", log.id)
    assert output in cli.get_context_texts(log.id)
