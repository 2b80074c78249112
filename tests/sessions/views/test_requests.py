"""The page of a past request, the origin of a phrase, Rerun, and the comparison of branches."""

import html
import io
import json
import re
import shutil
from pathlib import Path

import pytest

from sessions.catalog import discovery
from sessions.models import Endpoint, Session
from tests.support import dsh_runtime
from tests.support.agent import build_read
from tests.support.logs import build_step
from tests.support.server import wait_until

HTMX = {"HX-Request": "true"}
TOOLS = [{"name": "read", "description": "Read a file", "parameters": {"type": "object"}}]
README_TEXT = (
    "1: # Shop\n2: The API **times out** after\n3: 30 seconds.\n4: 库存服务每天凌晨重启一次。"
)
CLAIM = "The API times out after 30 seconds."
SECRET = "sk-live-4f9a8b7c6d5e4f3a2b1c"


@pytest.fixture
def log(create_log):
    """Requests 1 and 2 are in turn 1, and request 3, which makes the claim, is in turn 2."""
    read_step = build_step(calls=[("read", {"file_path": "README.md"}, README_TEXT)])
    usage = {"inputTokens": 500, "cacheReadTokens": 4000, "outputTokens": 7}
    log = create_log().add_turn("Look around", read_step, "Done.", usage=usage, tools=TOOLS)
    return log.add_turn("<b>Timeout?</b>", CLAIM, usage={"inputTokens": 4600, "outputTokens": 9})


def get_text(response):
    """Return the text of the page's main element, or of a fragment, on one line."""
    assert response.status_code == 200, response.text
    markup = response.text.partition("<main")[2].partition("</main>")[0] or response.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def start_rerun(client, log, number, **fields):
    response = client.post(f"{log.url}requests/{number}/rerun/", fields, headers=HTMX)
    assert response.status_code == 200, response.text
    return f"{log.url}requests/{number}/rerun/{response['HX-Replace-Url'].partition('rerun=')[2]}/"


def wait_for_rerun(client, url):
    wait_until(lambda: 'data-rerun-reply="ended"' in client.get(url).text)
    return get_text(client.get(url))


def get_sent_texts(mock_model):
    return dsh_runtime.extract_request_texts(mock_model.get_requests()[-1]["body"])


def test_commands_name_the_range(cli, log, create_log):
    assert cli.run_json("requests", log.id)[1] == {
        "number": 2,
        "turn": 1,
        "step": 2,
        "model": "deepseek-flash",
        "input_tokens": 4500,
        "cached_tokens": 4000,
    }
    assert cli.run_json("context", log.id, "--request", 1) == [
        {"kind": "user", "text": "Look around"}
    ]
    for number in (0, 4, -1):
        for arguments in (("context", log.id, "--request", number), ("rerun", log.id, number)):
            with pytest.raises(SystemExit, match=f"no request {number}: .* from 1 to 3"):
                cli(*arguments)
    with pytest.raises(SystemExit, match="has made no request"):
        cli("rerun", create_log().add_turn("Unanswered").id, 1)
    with pytest.raises(SystemExit, match="nowhere/model"):
        cli("rerun", log.id, 1, "--model", "nowhere/model")


def test_page_shows_the_request_and_where_its_prefix_broke(cli, owner_client, log, mock_model):
    reply_id = cli.find_item_id(log.id, CLAIM)
    response = owner_client.get(f"{log.url}requests/find/", {"item": reply_id}, follow=True)
    assert response.redirect_chain == [(f"{log.url}requests/3/", 302)]
    assert "<b>Timeout?" not in response.text
    text = get_text(response)
    for expected in ("Request 3 of 3", "4,600", "Read a file", "Cache miss", "prefix is intact"):
        assert expected in text
    assert "Added 2" in text
    assert owner_client.get(f"{log.url}requests/4/").status_code == 404
    assert "Cache miss" in get_text(owner_client.get(f"{log.url}requests/"))

    result_id = cli.find_item_id(log.id, "# Shop")
    cli("edit", log.id, result_id, "--text", "It never times out.")
    cli("send", log.id, "And now?")
    assert "Edited since" in get_text(owner_client.get(f"{log.url}requests/3/"))
    part_parameters = {"item": result_id, "plain": ""}
    assert owner_client.get(f"{log.url}requests/3/part/", part_parameters).text == README_TEXT
    assert "broke at the tool definitions" in get_text(owner_client.get(f"{log.url}requests/4/"))

    cli("edit", log.id, result_id, "--text", "It always times out.")
    cli("edit", log.id, reply_id, "--delete")
    cli("send", log.id, "Sure?")
    response = owner_client.get(f"{log.url}requests/5/")
    assert "broke at message 3, in turn 1" in get_text(response)
    assert re.findall(r'data-change="(\w+)"', response.text) == ["deleted", "changed", "added"]
    assert response.text.count("data-prefix-break") == 1
    diff = owner_client.get(f"{log.url}requests/5/part/", {"item": result_id, "diff": ""}).text
    assert "<del>never</del><ins>always</ins>" in diff
    for phrase, expected in (
        ("always times", "edit of turn 1.*Request 5"),
        ("times out", "Request 2"),
    ):
        response = owner_client.get(f"{log.url}requests/5/origin/", {"phrase": phrase})
        assert re.search(expected, get_text(response))

    fork_id = cli("fork", log.id)
    assert cli.run_json("requests", fork_id) == []
    first_reply_id = cli.find_item_id(fork_id, "Done.")
    response = owner_client.get(f"/s/{fork_id}/requests/find/", {"item": first_reply_id})
    assert response.url == f"{log.url}requests/2/"


@pytest.mark.parametrize(
    ("phrase", "expected_texts"),
    [
        ("API times out after 30 seconds", ["First entered the context in turn 1", "Request 2"]),
        ("每天凌晨重启", ["First entered the context in turn 1"]),
        ("库存服务会在每天凌晨重启", ["most similar", "README.md"]),
        ("after 30 seconds the API gives up", ["most similar", "README.md"]),
        ("Read a file", ["In the context from the start", "Tool definitions"]),
        ("3.0", ["exact phrase was never"]),
        ("written in Haskell", ["the model wrote it itself"]),
        ("((([\\", ["the model wrote it itself"]),
    ],
)
def test_origin_of_a_phrase(owner_client, log, phrase, expected_texts):
    text = get_text(owner_client.get(f"{log.url}requests/3/origin/", {"phrase": phrase}))
    assert [expected for expected in expected_texts if expected not in text] == []


def test_rerun_with_changes_continues_in_a_fork(cli, owner_client, log, mock_model, home):
    Endpoint.objects.create(name="local", url=f"{mock_model.url}/v1", model_names=["other"])
    session, log_bytes = discovery.get_visible_session(cli.user, log.id), log.path.read_bytes()
    result_id = cli.find_item_id(log.id, "# Shop")
    owner_client.post(f"{log.url}requests/3/origin/", {"remove": result_id})
    form_text = get_text(owner_client.get(f"{log.url}requests/3/rerun/"))
    assert "With staged changes" in form_text
    assert re.search(r"About [\d.]+k? tokens and \$0\.", form_text)
    assert "local/other" in owner_client.get(f"{log.url}requests/3/rerun/?options").text
    assert mock_model.get_requests() == []

    wait_for_rerun(owner_client, start_rerun(owner_client, log, 3, model="local/other"))
    assert mock_model.get_requests()[-1]["body"]["model"] == "other"
    assert "30 seconds" in json.dumps(mock_model.get_requests()[-1]["body"])

    reply = {"reasoning": "Think again", "text": "No idea.", "tool_calls": [build_read("a.py")]}
    mock_model.enqueue_replies(reply)
    url = start_rerun(owner_client, log, 3, context="changed")
    assert "were not run" in wait_for_rerun(owner_client, url)
    sent_texts = get_sent_texts(mock_model)
    assert sent_texts == ["Look around", "Done.", "<b>Timeout?</b>"]
    assert len(mock_model.get_requests()) == session.usage.filter(is_logged=False).count() == 2
    assert log.path.read_bytes() == log_bytes

    response = owner_client.post(url, {"fork": ""})
    assert response.status_code == 302, response.text
    fork = Session.objects.get(parent=session)
    assert response.url == fork.get_absolute_url()
    *fork_texts, result_text = dsh_runtime.capture_context_texts(home, fork.dsh_id)
    assert fork_texts == [*sent_texts, "Think again", "No idea.", 'read {"file_path": "a.py"}']
    assert "not run" in result_text
    comparison = get_text(owner_client.get(fork.get_url("compare")))
    assert re.search(f"Turn 2.*No idea.*Turn 2.*{CLAIM}", comparison)
    assert owner_client.get(fork.get_url("compare"), {"with": "unrelated"}).status_code == 404

    # An applied edit is included too, and a replayed reply keeps the request valid.
    cli("edit", log.id, cli.find_item_id(log.id, "Done."), "--text", "Finished.")
    cli("rerun", log.id, 3, "--with-changes")
    assert get_sent_texts(mock_model) == ["Look around", "Finished.", "<b>Timeout?</b>"]

    mock_model.enqueue_replies({"text": "word " * 5000, "delay": 0.05}, {"status": 402})
    url = start_rerun(owner_client, log, 1)
    wait_until(lambda: "word" in owner_client.get(url).text)
    assert owner_client.post(url, {"fork": ""}).status_code == 409
    owner_client.post(url)
    assert "Stopped" in wait_for_rerun(owner_client, url)
    assert "did not answer" in wait_for_rerun(owner_client, start_rerun(owner_client, log, 1))
    assert "no longer available" in get_text(owner_client.get(f"{log.url}requests/1/rerun/0/"))


def test_rerun_never_sends_a_removed_text(cli, owner_client, create_log, mock_model, monkeypatch):
    read_step = build_step(calls=[("read", {"file_path": ".env"}, f"KEY={SECRET}")])
    log = create_log().add_turn(f"Use {SECRET}", read_step, "Done.").add_turn("Next", "Yes.")
    earlier_url = start_rerun(owner_client, log, 3)
    wait_for_rerun(owner_client, earlier_url)
    cli("pin", log.id, cli.find_item_id(log.id, "KEY="))
    cli("summarize", log.id, "--turns", "1-1")
    monkeypatch.setattr("sys.stdin", io.StringIO(SECRET))
    cli("redact", log.id)

    for number in (1, 2, 3):
        cli("rerun", log.id, number)
        assert "removed after this request" in cli.stderr
        assert SECRET not in json.dumps(mock_model.get_requests()[-1])
    assert owner_client.post(earlier_url, {"fork": ""}).status_code == 409
    url = start_rerun(owner_client, log, 3)
    wait_for_rerun(owner_client, url)
    assert owner_client.post(url, {"fork": ""}).status_code == 302
    fork = Session.objects.get(parent__dsh_id=log.id)
    cli("send", fork.dsh_id, "Go on")
    assert SECRET not in json.dumps(mock_model.get_requests()[-1])


def test_rerun_of_a_log_that_the_runtime_rejects(cli, log, mock_model):
    log.write_event("future/event", {}).add_turn("More", "Sure.")
    cli("rerun", log.id, 4)
    assert get_sent_texts(mock_model)[-3:] == ["<b>Timeout?</b>", CLAIM, "More"]
    assert [tool["name"] for tool in mock_model.get_requests()[-1]["body"]["tools"]] == ["read"]


@pytest.mark.parametrize("name", ["compacted", "format-3", "format-0"])
def test_rerun_of_a_recorded_log(cli, home, mock_model, name):
    source = Path(__file__).parents[2] / "data" / "recorded" / name
    session_id = json.loads((source / "truth.json").read_bytes())["id"]
    shutil.copytree(source, home / "sessions" / "--home-dev-orders-api--" / session_id)
    paths = set(home.rglob("*"))
    number = len(cli.run_json("requests", session_id))
    cli("rerun", session_id, number, "--model", "deepseek-official/deepseek-flash")
    context = cli.run_json("context", session_id, "--request", number)
    assert "".join(get_sent_texts(mock_model)) == "".join(
        dsh_runtime.extract_context_texts(context)
    )
    body = mock_model.get_requests()[-1]["body"]
    assert body["system"]
    assert body["tools"]
    assert set(home.rglob("*")) == paths


def test_remove_all_stages_every_copy_of_a_phrase(cli, owner_client, log, mock_model):
    log.add_turn("Again?", build_step("Yes.", reasoning="It was 30 seconds.")).add_turn(
        "Sure?", CLAIM
    )
    url, fields = f"{log.url}requests/5/origin/", {"phrase": "30 seconds"}
    assert "Remove all 3" in get_text(owner_client.get(url, fields))
    assert (
        get_text(owner_client.post(url, fields | {"remove_all": ""})).count("Removal staged") == 3
    )
    cli("rerun", log.id, 5, "--with-changes")
    assert get_sent_texts(mock_model) == [
        "Look around",
        "Done.",
        "<b>Timeout?</b>",
        "Again?",
        "Sure?",
    ]


def test_removal_covers_texts_that_were_superseded_before_it(
    cli, owner_client, create_log, mock_model, monkeypatch
):
    """The secret is in a summary that is undone, behind one that stays, and in a former pin."""

    def redact_text(text):
        monkeypatch.setattr("sys.stdin", io.StringIO(text))
        cli("redact", log.id)

    log = create_log()
    for prompt in (f"Use {SECRET}", f"Keep {SECRET}", "The password is correct-horse"):
        log.add_turn(prompt, "Noted. " * 200)
    for turn, summary in enumerate(("First summary.", f"The key is {SECRET}."), 1):
        mock_model.enqueue_replies({"text": summary, "purpose": "compaction"})
        cli("summarize", log.id, "--turns", f"{turn}-{turn}")
    cli("pin", log.id, "--note", f"Remember {SECRET}")
    cli("send", log.id, "Go on")
    assert json.dumps(mock_model.get_requests()[-1]).count(SECRET) == 2
    cli("pin", log.id, cli("pin", log.id).split()[0], "--remove")
    cli("summarize", log.id, "--undo", cli.find_item_id(log.id, "The key is"))
    redact_text(SECRET)

    url = start_rerun(owner_client, log, 4)
    wait_for_rerun(owner_client, url)
    body = json.dumps(mock_model.get_requests()[-1])
    assert (SECRET in body, "First summary." in body, "Keep" in body) == (False, True, True)
    assert owner_client.post(url, {"fork": ""}).status_code == 302
    fork = Session.objects.get(parent__dsh_id=log.id)
    assert SECRET not in json.dumps(cli.run_json("show", fork.dsh_id))

    redact_text("correct-horse")
    assert owner_client.post(url, {"fork": ""}).status_code == 409

    cli("rewind", log.id, "--before-turn", 3, "--only", "conversation")
    assert "nothing is left to answer" in get_text(owner_client.get(f"{log.url}requests/4/rerun/"))


def test_rerun_with_changes_does_not_end_in_a_reply(cli, owner_client, create_log, mock_model):
    step = build_step("I will look.", "Hm.", [("read", {"file_path": "README.md"}, README_TEXT)])
    log = create_log().add_turn("Hello", "Hi.").add_turn("Timeout?", step, CLAIM)
    origin_url = f"{log.url}requests/3/origin/"
    owner_client.post(origin_url, {"remove": cli.find_item_id(log.id, "# Shop")})
    cli("rerun", log.id, 3, "--with-changes")
    assert get_sent_texts(mock_model) == ["Hello", "Hi.", "Timeout?"]

    owner_client.post(origin_url, {"remove": cli.find_item_id(log.id, "Timeout?")})
    form_text = get_text(owner_client.get(f"{log.url}requests/3/rerun/"))
    assert "cannot be included: The prompt of request 3 is deleted" in form_text
    with pytest.raises(SystemExit, match="nothing is left to answer"):
        cli("rerun", log.id, 3, "--with-changes")
