"""Automatic compaction, verified against the requests that the model receives."""

import json

import pytest

from sessions.models import Endpoint
from tests.support import dsh_runtime

COMPACTION_MARKER = "acting as a compaction engine"
WINDOW_TOKENS = 32_768


def count_tokens(request):
    """Return the prompt size that the mock model reports for `request`."""
    return len(json.dumps(request["body"])) // 4


def is_compaction(request):
    return COMPACTION_MARKER in json.dumps(request["body"]["messages"][-1])


def get_output_limit(request):
    return request["body"].get("max_tokens") or request["body"]["max_completion_tokens"]


def add_endpoint(mock_model, name="local", window_tokens=WINDOW_TOKENS):
    Endpoint.objects.create(
        name=name, url=f"{mock_model.url}/v1", model_names=["small"], context_window=window_tokens
    )


def write_rows(home, *rows):
    (home / "cordis.patch.yml").write_text(json.dumps([*dsh_runtime.OFFLINE_ROWS, *rows]))


def send_turns(cli, mock_model, log, route, turn_count, padding):
    """Send `turn_count` prompts, which the model echoes. Return the requests that they caused."""
    start_index = len(mock_model.get_requests())
    for number in range(turn_count):
        cli("send", log.id, f"Prompt {number}. {padding}", "--model", route)
    return mock_model.get_requests()[start_index:]


def assert_compacted_within_window(requests, window_tokens=WINDOW_TOKENS):
    assert any(map(is_compaction, requests))
    assert "<compacted-summary>" in json.dumps(requests[-1]["body"])
    for request in requests:
        assert get_output_limit(request) >= 1000
        assert count_tokens(request) + min(get_output_limit(request), 4096) <= window_tokens


@pytest.mark.parametrize("header", [{}, {"agentPreset": "standard"}], ids=["no-preset", "preset"])
def test_small_window_is_compacted_before_overflow(cli, mock_model, create_log, home, header):
    """Checked for Desk's endpoints and the providers of the user's DSH, in English and Chinese."""
    add_endpoint(mock_model)
    provider = {
        "api": "openai-completions",
        "baseURL": f"{mock_model.url}/v1",
        "apiKeyEnv": "OWN_KEY",
        "models": [{"id": "small", "contextWindow": WINDOW_TOKENS, "maxTokens": 4096}],
    }
    write_rows(home, {"id": "llm-pi-ai", "config": {"providers": {"own": provider}}})
    (home / ".env").write_text("OWN_KEY=own-key\n")
    for route, padding in (("local/small", "word " * 2400), ("own/small", "上下文" * 650)):
        requests = send_turns(
            cli, mock_model, create_log(**header).add_turn("U1", "A1"), route, 6, padding
        )
        assert_compacted_within_window(requests)
        assert not any(map(is_compaction, requests[:3]))
        assert sum(map(is_compaction, requests)) <= 3


def test_context_larger_than_new_model_window_is_summarized_in_parts(cli, mock_model, create_log):
    """The next request's model sets the threshold, and the previous provider gets nothing."""
    add_endpoint(mock_model)
    log = create_log()
    for number in range(12):
        log.add_turn(f"Question {number}", "answer " * 2500)
    requests = send_turns(cli, mock_model, log, "local/small", 1, "")
    assert_compacted_within_window(requests)
    assert {request["body"]["model"] for request in requests} == {"small"}
    sent_text = json.dumps([request["body"] for request in requests])
    assert all(f'"Question {number}"' in sent_text for number in range(12))


def test_very_small_window_causes_no_compaction_loop(cli, mock_model, create_log):
    """A summary is requested only if it can free space."""
    add_endpoint(mock_model, "tiny", 12_288)
    add_endpoint(mock_model, "narrow", 16_384)
    requests = send_turns(
        cli, mock_model, create_log().add_turn("U1", "A1"), "tiny/small", 3, "word " * 400
    )
    assert len(requests) == 3

    requests = send_turns(
        cli, mock_model, create_log().add_turn("U1", "A1"), "narrow/small", 9, "word " * 200
    )
    assert_compacted_within_window(requests, 16_384)
    assert sum(map(is_compaction, requests)) <= 2


def test_long_tool_results_are_pruned_within_a_turn(cli, mock_model, create_log, workspace):
    """One turn of large reads stays inside the window."""
    add_endpoint(mock_model)
    (workspace / "big.txt").write_text("a line of some length, in a large file\n" * 900)
    read_call = {"tool_calls": [{"name": "read", "arguments": {"file_path": "big.txt"}}]}
    mock_model.enqueue_replies(*[read_call] * 4, "Done")
    requests = send_turns(cli, mock_model, create_log().add_turn("U1", "A1"), "local/small", 1, "")
    assert len(requests) == 5
    assert max(map(count_tokens, requests)) < WINDOW_TOKENS - 4096


def test_user_compaction_settings_apply(cli, mock_model, create_log, home):
    """`auto`, a model's own threshold and the summary's output limit are respected."""
    add_endpoint(mock_model)
    policy = {"provider": "local", "model": "small", "thresholdRatio": 0.4, "retainTokens": 10}
    config = {"maxTokens": 1234, "modelPolicies": [policy]}
    write_rows(home, {"id": "compaction-basic", "config": config})
    padding = "word " * 2000
    requests = send_turns(
        cli, mock_model, create_log().add_turn("U1", "A1"), "local/small", 2, padding
    )
    assert [get_output_limit(request) for request in requests if is_compaction(request)] == [1234]

    write_rows(home, {"id": "compaction-basic", "config": config | {"auto": False}})
    assert (
        len(
            send_turns(
                cli, mock_model, create_log().add_turn("U1", "A1"), "local/small", 3, padding
            )
        )
        == 3
    )
