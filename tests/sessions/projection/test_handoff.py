"""Handing off to a new session, and attaching a session's summary to a draft."""

import re

from sessions.catalog.logs import open_log
from sessions.models import Session
from sessions.transcript.handoff_page import PAGE_SIZE
from tests.support import dsh_runtime
from tests.support.logs import build_step

SECRET = "sk-live-4f9a1c77e02b"


def list_choices(page_text):
    return re.findall(r'name="item"\s+value="(.+?)"', page_text)


def test_new_session_has_only_the_selection(
    cli, owner_client, mock_model, home, workspace, create_log
):
    step = build_step(calls=[("bash", {"command": "make"}, "built 3 targets")])
    log = create_log(agentPreset="standard").add_turn(
        "只用 UTF-8 编码", step, f"The key is {SECRET} now"
    )
    log.add_turn("Dropped prompt", "Dropped reply")
    prompt_id, result_id, reply_id = (
        cli.find_item_id(log.id, text) for text in ("只用", "built 3", "The key")
    )
    cli("pin", log.id, prompt_id)
    for note in ("Retained note", "Dropped note"):
        cli("pin", log.id, "--note", note)
    pin_ids = [line.split()[0] for line in cli("pin", log.id).splitlines()]
    owner_client.post(f"{log.url}edit/stage/", {"secret": SECRET})
    log_bytes = log.path.read_bytes()
    fields = {"cwd": workspace, "title": "Next", "summary": "Line 1\r\nLine 2", "pin": pin_ids[:2]}
    fields["item"] = [reply_id, result_id, prompt_id]
    child_url = owner_client.post(f"{log.url}hand-off/", fields)["Location"]

    child = Session.objects.get(parent__dsh_id=log.id)
    assert (child_url, str(child)) == (child.get_absolute_url(), "Next")
    assert log.path.read_bytes() == log_bytes
    expected_texts = [
        "Summary of the previous session:\nLine 1\nLine 2",
        "The user wrote in the previous session:\n只用 UTF-8 编码",
        "Tool output in the previous session:\nbuilt 3 targets",
        "You replied in the previous session:\nThe key is  now",
        "Pinned by the user (note):\nRetained note",
    ]
    assert dsh_runtime.capture_context_texts(home, child.dsh_id) == expected_texts
    mock_model.enqueue_replies("Done")
    for prompt in ("Go", "Go on"):  # the second turn reloads the log
        cli("send", child.dsh_id, prompt)
    body = mock_model.get_requests("chat")[-1]["body"]
    assert dsh_runtime.extract_request_texts(body) == [*expected_texts, "Go", "Done", "Go on"]
    assert body["system"]
    assert open_log(child).outline.settings.preset == "standard"


def test_invalid_form_keeps_its_input_and_creates_nothing(owner_client, workspace, create_log):
    log = create_log()
    for turn in range(PAGE_SIZE):
        log.add_turn(f"U{turn}", f"A{turn}")
    url = f"{log.url}hand-off/"
    last_ids = list_choices(owner_client.get(url).text)
    first_ids = list_choices(owner_client.get(url, {"before": PAGE_SIZE}).text)
    assert len({*first_ids, *last_ids}) == 2 * PAGE_SIZE

    valid_fields = {"cwd": workspace, "summary": "My summary", "item": first_ids[0]}
    for fields, message in (
        ({"cwd": workspace / "missing"}, "missing"),
        ({"item": [first_ids[0], "unknown"]}, "no item unknown"),
    ):
        response = owner_client.post(url, valid_fields | fields)
        assert response.status_code in (400, 409)
        assert message in response.text
        assert "My summary</textarea>" in response.text
        assert re.search(rf'value="{first_ids[0]}"\s+checked', response.text)
    assert "Write a summary, or select" in owner_client.post(url, {"cwd": workspace}).text
    assert Session.objects.count() == 1


def test_mentions_list_other_sessions(owner_client, create_log):
    log = create_log().write_title("Current").add_turn("U1", "A1")
    for title in ("Refund flow", "购物车"):
        owner_client.get(create_log().write_title(title).add_turn("U1", "A1").url)
    for query, expected_titles in (
        ("session", {"Refund flow", "购物车"}),
        ("会话购物", {"购物车"}),
        ("session/flow", {"Refund flow"}),
        ("refu", {"Refund flow"}),
        ("shop", set()),
        ("src/cart", set()),
    ):
        text = owner_client.get(f"{log.url}complete/", {"q": query}).text
        assert {t for t in ("Current", "Refund flow", "购物车") if t in text} == expected_titles

    source_pk = Session.objects.get(dsh_id=log.id).pk
    for summary, message in ((" ", "Write or generate"), ("x" * 20_001, "over the limit")):
        response = owner_client.post(f"{log.url}quote/", {"summary_of": source_pk, "text": summary})
        assert message in response.text
