"""Titles that the model writes, and the names of forks."""

import io
import json
import threading

import pytest

from sessions.catalog import discovery
from sessions.delivery import titling
from sessions.editing.title_prompt import parse_title
from sessions.models import Session, Usage
from tests.support import dsh_runtime
from tests.support.edit_pane import EditPane
from tests.support.server import wait_until

SECRET = "sk-live-9f3bQ7xT2mK8vN4c"


@pytest.fixture
def titles_enabled(cli, monkeypatch):
    cli.set_environment(desk_model_titles=True)
    monkeypatch.setattr(titling, "EXIT_TIMEOUT_SECONDS", 30)


def enqueue_title(mock_model, text, **options):
    mock_model.enqueue_replies({"purpose": "title", "text": text, **options})


def get_title(cli, session_id):
    return cli.run_json("show", session_id)["title"]


def get_title_input(mock_model):
    body = mock_model.get_requests("title")[-1]["body"]
    return json.loads(dsh_runtime.extract_request_texts(body)[0])


@pytest.mark.usefixtures("titles_enabled")
def test_a_title_follows_the_context_as_edited(cli, create_log, mock_model, home, monkeypatch):
    log = create_log().add_turn("Private plan", "A1").add_turn(f"Rotate {SECRET} on Venus", SECRET)
    log.write_title("Private plan", "fallback")
    cli("edit", log.id, cli.find_item_id(log.id, "Private plan"), "--text", "Public plan")
    monkeypatch.setattr("sys.stdin", io.StringIO(SECRET))
    cli("redact", log.id)
    enqueue_title(mock_model, "Venus key rotation")
    cli("send", log.id, "Go on")

    (request,) = mock_model.get_requests("title")
    assert "Private" not in str(request) and SECRET not in str(request)
    assert get_title_input(mock_model)[::2] == ["Public plan", "Go on"]
    assert request["body"]["model"] == "deepseek-flash" and not request["body"].get("tools")
    assert get_title(cli, log.id) == "Venus key rotation"
    assert cli("export", log.id).startswith("# Venus key rotation")
    assert [hit["item"] for hit in cli.run_json("search", "in:title rotation")] == [None]
    assert Usage.objects.get(is_logged=False).requests == 1
    cli("send", log.id, "And again")
    assert len(mock_model.get_requests("title")) == 1

    cli("edit", log.id, cli.find_item_id(log.id, "Go on"), "--text", "Stop")
    assert get_title(cli, log.id) == "Public plan"
    cli("undo", log.id)
    assert get_title(cli, log.id) == "Venus key rotation"
    cli("edit", log.id, cli.find_item_id(log.id, "Rotate"), "--text", "Rotate the key")
    assert get_title(cli, log.id) == "Public plan"
    assert cli.run_json("search", "Venus") == []
    assert get_title(cli, cli("fork", log.id)) == "Turn 5 · Public plan"
    enqueue_title(mock_model, "Public")  # a prefix of the first prompt, like a fallback title
    cli("send", log.id, "Finish")
    assert "Venus" not in str(get_title_input(mock_model))
    assert str(Session.objects.get(dsh_id=log.id)) == "Public"

    fork_id = cli("fork", log.id)
    assert get_title(cli, fork_id) == "Turn 6 · Public"
    enqueue_title(mock_model, "Vault instead")
    cli("send", fork_id, "Use a vault")
    assert get_title_input(mock_model) == ["Use a vault"]
    assert get_title(cli, fork_id) == "Turn 6 · Vault instead"
    assert dsh_runtime.capture_context_texts(home, fork_id)[-2] == "Use a vault"


@pytest.mark.usefixtures("titles_enabled")
def test_a_failed_or_late_title_changes_nothing(
    cli, owner_client, create_log, mock_model, monkeypatch
):
    log = create_log().add_turn("First prompt", "A1").write_title("First prompt", "fallback")
    for reply in ({"status": 500}, {"text": " "}, {"text": "Cut", "stop_reason": "max_tokens"}):
        mock_model.enqueue_replies(reply | {"purpose": "title"})
        assert cli("send", log.id, "Go") == "echo: Go"
        assert get_title(cli, log.id) == "First prompt"
    assert mock_model.get_pending_replies() == []

    release_event, build_reply = threading.Event(), mock_model.build_reply

    def build_delayed_reply(request):
        reply = build_reply(request)
        if request["purpose"] == "title":
            release_event.wait(60)
        return reply

    monkeypatch.setattr(mock_model, "build_reply", build_delayed_reply)
    finish_title = titling.finish_automatic_title
    monkeypatch.setattr(titling, "finish_automatic_title", lambda session: None)
    session = discovery.get_visible_session(cli.user, log.id)
    item_id = cli.find_item_id(log.id, "First prompt")
    for interfere, expected_title in [
        (lambda: cli("edit", log.id, item_id, "--text", "Edited prompt"), "Edited prompt"),
        (lambda: owner_client.post(f"{log.url}organise/", {"name": "Mine"}), "Mine"),
    ]:
        release_event.clear()
        expected_count = len(mock_model.get_requests("title")) + 1
        cli("send", log.id, "One")
        wait_until(lambda count=expected_count: len(mock_model.get_requests("title")) == count)
        assert cli("send", log.id, "Two") == "echo: Two"  # while the title call hangs
        interfere()
        release_event.set()
        finish_title(session)
        assert get_title(cli, log.id) == expected_title
        assert len(mock_model.get_requests("title")) == expected_count

    release_event.clear()
    with monkeypatch.context() as patch:
        patch.setattr(titling, "TIMEOUT_SECONDS", 0.3)
        assert "wrote no title within" in owner_client.post(f"{log.url}title/").text
    release_event.set()
    assert get_title(cli, log.id) == "Mine"
    assert owner_client.post(f"{log.url}title/").status_code == 204
    assert get_title(cli, log.id) == "Mock title"

    request_count = len(mock_model.get_requests("title"))
    for source in ("user", "provider"):
        titled_log = create_log().add_turn("U1", "A1").write_title("From DSH", source)
        cli("send", titled_log.id, "Go")
        finish_title(discovery.get_visible_session(cli.user, titled_log.id))
    assert len(mock_model.get_requests("title")) == request_count


@pytest.mark.usefixtures("titles_enabled")
def test_a_late_title_keeps_a_preview_valid_and_an_export_omits_it_with_its_prompt(
    cli, owner_client, create_log, mock_model, monkeypatch
):
    log = create_log().add_turn("Acquire Initech", "A1").write_title("Acquire Initech", "fallback")
    pane, build_reply = EditPane(owner_client, log.url), mock_model.build_reply
    release_event, finish_title = threading.Event(), titling.finish_automatic_title

    def build_delayed_reply(request):
        if request["purpose"] == "title":
            release_event.wait(60)
        return build_reply(request)

    def preview_before_title(session):
        pane.stage_change(item=cli.find_item_id(log.id, "A1"), action="rewrite", text="B1")
        pane.load_page()
        release_event.set()
        finish_title(session)

    monkeypatch.setattr(mock_model, "build_reply", build_delayed_reply)
    monkeypatch.setattr(titling, "finish_automatic_title", preview_before_title)
    enqueue_title(mock_model, "Initech takeover")
    cli("send", log.id, "Go on")
    assert get_title(cli, log.id) == "Initech takeover"
    pane.apply_in_place()
    assert "B1" in cli.get_context_texts(log.id)

    for session_id in (cli("fork", log.id), log.id):
        cli("edit", session_id, cli.find_item_id(session_id, "Acquire"), "--display", "--delete")
        assert "Initech" not in cli("export", session_id)


def test_a_fork_is_named_by_where_it_diverges(cli, create_log, mock_model, home):
    log = create_log().add_turn("Fix the cart", "A1").add_turn("Add tax", "A2").add_turn("U3", "A3")
    log.write_title("Cart totals")
    fork_ids = [cli("fork", log.id, "--before-turn", turn) for turn in (2, 3)]
    assert [get_title(cli, fork_id) for fork_id in fork_ids] == [
        "Turn 2 · Cart totals",
        "Turn 3 · Cart totals",
    ]
    assert get_title(cli, cli("fork", fork_ids[1], "--before-turn", 2)) == "Turn 2 · Cart totals"

    cli("send", fork_ids[0], "Add a discount instead")
    assert get_title(cli, fork_ids[0]) == "Turn 2 · Add a discount instead"
    assert mock_model.get_requests("title") == []
    # This fork omits the prompt that its parent is named after.
    assert get_title(cli, cli("fork", fork_ids[0], "--before-turn", 2)) == "Turn 2 · Fix the cart"
    assert dsh_runtime.capture_context_texts(home, fork_ids[1])[-1] == "A2"


@pytest.mark.parametrize(
    ("reply", "expected_title"),
    [
        ('\n**Title:** "Fix the cart".\nI chose it because…', "Fix the cart"),
        ("<think>Hm.\nOK</think>\n# 标题：《修复购物车》。", "修复购物车"),
        ('Rename "a" to "b"', 'Rename "a" to "b"'),
        ("\x1b[31mRed\u202e\x00\ttext", "Red text"),
        ("<think>never ends", ""),
        ("long " * 40, "long " * 11 + "long…"),
    ],
)
def test_a_reply_becomes_one_plain_line(reply, expected_title):
    assert parse_title(reply) == expected_title
