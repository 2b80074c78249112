"""Model calls outside a turn stream, stop and fail, and count in Usage without being logged."""

import pytest

from sessions.catalog import discovery
from sessions.catalog.logs import open_log
from sessions.log.events import Route
from sessions.usage.model_calls import ModelCall, ModelCallError, ModelRequest, build_text_message
from tests.support.logs import ROUTE


def test_model_call(cli, create_log, mock_model):
    log_file = create_log().add_turn("Hello", "Hi", usage={"inputTokens": 10, "outputTokens": 1})
    session = discovery.get_visible_session(cli.user, log_file.id)
    log_bytes = log_file.path.read_bytes()
    messages = [build_text_message("system", "Be brief."), build_text_message("user", "总结")]
    request = ModelRequest(Route(**ROUTE), messages)

    mock_model.enqueue_replies({"reasoning": "Thinking", "text": "A" * 40, "input_tokens": 777})
    call = ModelCall(session, request)
    assert [delta.kind for delta in call.stream_reply()] == ["reasoning", "text", "text", "text"]
    assert (call.text, call.finish_reason) == ("A" * 40, "stop")
    body = mock_model.get_requests()[-1]["body"]
    assert "Be brief." in str(body["system"])
    assert "总结" in str(body["messages"])

    mock_model.enqueue_replies({"status": 401, "error": "Invalid key mock-key"})
    with pytest.raises(ModelCallError, match="deepseek-flash did not answer") as error_info:
        list(ModelCall(session, request).stream_reply())
    assert "mock-key" not in str(error_info.value)

    mock_model.enqueue_replies({"text": "B" * 16_000, "delay": 0.02})
    call = ModelCall(session, request)
    for _delta in call.stream_reply():
        call.stop_reply()
    assert call.finish_reason == "aborted"
    assert 0 < len(call.text) < 16_000

    assert log_file.path.read_bytes() == log_bytes
    log_file.add_turn("More", "Yes", usage={"inputTokens": 20, "outputTokens": 1})
    open_log(session)  # replaces the logged rows only
    rows = list(session.usage.order_by("pk").values_list("is_logged", "input", "output"))
    assert [row[1] for row in rows if row[0]] in ([30], [10, 20])
    unlogged_rows = [row for row in rows if not row[0]]
    assert unlogged_rows[0] == (False, 777, 13)
    assert len(unlogged_rows) == 2  # the stopped call is billed too
    assert all(unlogged_rows[1][1:])
