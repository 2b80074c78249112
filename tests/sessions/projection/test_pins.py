"""A pin reaches the model verbatim and exactly once, judged by the requests of the mock model."""

import io
import json
import os
import random

import pytest

from sessions.agent.agent_requests import Answer
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.composer.chips import DraftMessage
from sessions.delivery import sending
from sessions.log.pins import get_pins
from sessions.models import Endpoint, Session
from sessions.projection import pinning
from tests.support import dsh_runtime
from tests.support.agent import build_call, build_read, build_reply
from tests.support.logs import build_step

RULE = 'Never touch "prod".\r\n  只用 C:\\build 目录'
NOTE = "Answer in French, always."
SECRET = "sk-live-4f9a1c77e02b"
ROUND_COUNT = int(os.environ.get("PIN_ROUNDS", "1"))
OVERFLOW = {"status": 400, "error": "This model's maximum context length is 1000 tokens."}


def count_in_body(body, text):
    return json.dumps(body["messages"]).count(json.dumps(text)[1:-1])


def send_prompt(cli, mock_model, session_id, prompt="Go on"):
    """Run a turn in Desk, and return the body of its request."""
    mock_model.enqueue_replies("Done")
    cli("send", session_id, prompt)
    return mock_model.get_requests("chat")[-1]["body"]


def assert_sent_once(cli, mock_model, home, session_id, *texts):
    """Check stock DSH first, since Desk's turn would repair the log."""
    stock_body = dsh_runtime.capture_next_request(home, session_id)
    stock_texts = dsh_runtime.extract_request_texts(stock_body)[:-1]
    assert "".join(stock_texts) == "".join(cli.get_context_texts(session_id))
    for body in (stock_body, send_prompt(cli, mock_model, session_id)):
        assert [count_in_body(body, text) for text in texts] == [1] * len(texts)


def get_session(session_id):
    return Session.objects.get(dsh_id=session_id)


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "A1").add_turn(RULE, "A2").add_turn("U3", "A3")


def test_pin_survives_edits_forks_and_undo(cli, mock_model, home, log):
    item_id = cli.find_item_id(log.id, RULE)
    assert f"Pinned to context: {item_id}" in cli("pin", log.id, item_id)
    cli("pin", log.id, "--note", NOTE)
    assert_sent_once(cli, mock_model, home, log.id, RULE, NOTE)

    texts_before = cli.get_context_texts(log.id)
    for change in (["--delete"], ["--text", "Something else"]):
        cli("edit", log.id, item_id, *change)
        assert count_in_body(dsh_runtime.capture_next_request(home, log.id), RULE) == 1
        cli("undo", log.id)
        assert cli.get_context_texts(log.id) == texts_before

    cli("edit", log.id, item_id, "--delete")
    assert_sent_once(cli, mock_model, home, cli("fork", log.id), RULE, NOTE)
    for turn in (1, 2):  # as Retry does: the pinned prompt is sent again
        fork_id = cli("fork", log.id, "--before-turn", turn)
        for prompt in (RULE, "Go on"):
            body = send_prompt(cli, mock_model, fork_id, prompt)
            assert count_in_body(body, NOTE) == 1
        assert_sent_once(cli, mock_model, home, fork_id, RULE, NOTE)

    assert "Unpinned from context" in cli("pin", log.id, item_id, "--remove")
    assert count_in_body(send_prompt(cli, mock_model, log.id), RULE) == 0
    assert f"Pinned to context: {item_id}" in cli("undo", log.id)
    assert_sent_once(cli, mock_model, home, log.id, RULE, NOTE)
    for _ in range(3):
        cli("undo", log.id)
    assert cli("pin", log.id) == ""
    body = send_prompt(cli, mock_model, log.id)
    assert (count_in_body(body, RULE), count_in_body(body, NOTE)) == (1, 0)
    assert get_session(log.id).turn_count == 7  # pin messages add no turn


@pytest.mark.parametrize("header", [{}, {"agentPreset": "standard"}], ids=["no-preset", "preset"])
def test_pin_survives_compaction_in_mid_turn(cli, mock_model, create_log, workspace, header):
    """An overflow is retried inside the step; pressure prunes results, then summarizes."""
    result = "".join(f"result line {number}\n" for number in range(600))
    step = build_step(calls=[("read", {"file_path": "old.txt"}, result)])
    log = create_log(**header).add_turn(RULE, step, "A1").add_turn("U2", "filler " * 900)
    for text in (RULE, "result line 300"):
        cli("pin", log.id, cli.find_item_id(log.id, text))
    cli("pin", log.id, "--note", NOTE)

    (workspace / "small.txt").write_text("a line of some length, in a file\n" * 150)
    read = build_reply(build_read("small.txt"))
    mock_model.enqueue_replies(read, OVERFLOW, read, OVERFLOW, "Done")
    cli("send", log.id, "Go")
    overflow_count = len(mock_model.get_requests("compaction"))
    assert overflow_count >= 1

    Endpoint.objects.create(
        name="local", url=f"{mock_model.url}/v1", model_names=["small"], context_window=32_768
    )
    mock_model.enqueue_replies(*[read | {"text": "step " * 2500}] * 9, "Done")
    cli("send", log.id, "Go", "--model", "local/small")
    bodies = [r["body"] for r in mock_model.get_requests("chat")]
    chat_bodies = [b for b in bodies if "compaction engine" not in json.dumps(b["messages"][-1])]
    assert len(bodies) > len(chat_bodies) >= 12
    for body in chat_bodies:
        assert [count_in_body(body, text) for text in (RULE, NOTE, result)] == [1, 1, 1]


def test_pin_that_stock_dsh_compacts_is_reported_and_restored(
    cli, mock_model, home, log, tmp_path, owner_client
):
    cli("pin", log.id, cli.find_item_id(log.id, RULE))
    with dsh_runtime.create_runtime(home, tmp_path / "stock", mock_model) as dsh:
        session = dsh.resume_session(log.id)
        mock_model.enqueue_replies("filler " * 900, OVERFLOW, "Done")
        session.run("U4")
        session.run("U5")
    assert count_in_body(mock_model.get_requests("chat")[-1]["body"], RULE) == 0
    assert "DSH compacted 1 pin out of the context" in owner_client.get(f"/s/{log.id}/").text
    assert count_in_body(send_prompt(cli, mock_model, log.id), RULE) == 1
    assert "DSH compacted" not in owner_client.get(f"/s/{log.id}/").text
    assert_sent_once(cli, mock_model, home, log.id, RULE)


def test_pins_change_during_a_turn_and_before_the_first(cli, mock_model, home, workspace):
    user = cli.user
    session = sending.create_session(user, str(workspace))
    old_pin = pinning.pin_note(user, session, RULE)

    def answer_request(_request):
        pinning.pin_note(user, session, NOTE)
        pinning.remove_pins(user, session, old_pin.id)
        return Answer("once")

    write = build_call("write", file_path="new.txt", content="new")
    mock_model.enqueue_replies(build_reply(write), "Done")
    run = sending.send_message(
        user, session, DraftMessage(text="Go"), request_handler=answer_request
    )
    assert run.closed_event.wait(60)
    bodies = [request["body"] for request in mock_model.get_requests("chat")]
    assert [(count_in_body(b, RULE), count_in_body(b, NOTE)) for b in bodies] == [(1, 0), (0, 1)]
    assert_sent_once(cli, mock_model, home, session.dsh_id, NOTE)
    assert open_log(session).outline.turn_count == 2


def test_removing_a_secret_reaches_pins(cli, mock_model, home, create_log, monkeypatch):
    log = create_log().add_turn("U1", "A1").add_turn(f"Deploy with {SECRET} on Fridays", "A2")
    cli("pin", log.id, cli.find_item_id(log.id, SECRET))
    cli("pin", log.id, "--note", f"The staging key is {SECRET}, for tests")
    cli("pin", log.id, "--note", f"An unpinned {SECRET}")
    cli("pin", log.id, cli("pin", log.id).splitlines()[-1].split()[0], "--remove")
    texts_before = cli.get_context_texts(log.id)

    def remove_secret(*arguments):
        monkeypatch.setattr("sys.stdin", io.StringIO(SECRET))
        return cli("redact", log.id, *arguments)

    fork_id = remove_secret("--fork")
    remove_secret()
    cli("undo", log.id)  # one step restores both messages and pins
    assert cli.get_context_texts(log.id) == texts_before
    cli("undo", log.id, "--redo")
    for session_id in (fork_id, log.id, cli("fork", log.id, "--before-turn", 1)):
        body = send_prompt(cli, mock_model, session_id)
        assert SECRET not in json.dumps(body) + cli("pin", session_id)
        assert [count_in_body(body, text) for text in ("on Fridays", "for tests")] == [1, 1]


def test_overlapping_pins_share_one_copy(cli, mock_model, home, create_log):
    reply = "First, migrate the schema. Then use port 8080."
    log = create_log().add_turn("U1", reply).add_turn("U2", "A2")
    item_id = cli.find_item_id(log.id, reply)
    pinning.pin_selection(cli.user, get_session(log.id), item_id, "8080")
    cli("pin", log.id, "--note", "First, migrate the schema.")
    cli("pin", log.id, item_id)
    assert_sent_once(cli, mock_model, home, log.id, "8080", "First, migrate")
    cli("edit", log.id, item_id, "--delete")
    assert_sent_once(cli, mock_model, home, log.id, reply, "8080", "First, migrate")


def test_summary_in_a_fork_carries_pins_natively(cli, mock_model, home, log):
    cli("pin", log.id, cli.find_item_id(log.id, RULE))
    fork_id = cli("summarize", log.id, "--turns", "1-2", "--fork")
    assert_sent_once(cli, mock_model, home, fork_id, RULE)

    # A summary that repeats the pin is its only copy.
    mock_model.enqueue_replies({"text": f"The user said: {NOTE}", "purpose": "compaction"})
    cli("pin", log.id, "--note", NOTE)
    cli("summarize", log.id, "--turns", "1-3")
    assert_sent_once(cli, mock_model, home, log.id, RULE, NOTE)


def build_random_command(rng, cli, session_id, step):
    items = [i for i in cli.run_json("show", session_id)["items"] if "text-" in i["text"]]
    item_id = rng.choice(items)["id"] if items else "none"
    first_turn = rng.randint(1, max(1, get_session(session_id).turn_count))
    pin_ids = [line.split()[0] for line in cli("pin", session_id).splitlines()]
    commands = (
        ["pin", item_id],
        ["pin", item_id],
        ["pin", "--note", f"note-{step}."],
        ["pin", rng.choice(pin_ids or ["none"]), "--remove"],
        ["edit", item_id, "--delete"],
        ["edit", item_id, "--text", f"text-edited-{step}."],
        ["trim", "--max-tokens", get_trim_budget(rng, session_id)],
        ["summarize", "--turns", f"{first_turn}-{first_turn + rng.randint(0, 2)}"],
        ["rewind", "--before-turn", max(2, first_turn), "--only", "conversation"],
        ["undo"],
        ["undo"],
        ["undo", "--redo"],
        ["fork"],
        ["fork", "--before-turn", max(2, first_turn)],
        ["send", f"text-prompt-new-{step}."],
    )
    name, *arguments = rng.choice(commands)
    return name, session_id, *arguments


def get_trim_budget(rng, session_id):
    return open_log(get_session(session_id)).outline.context_tokens - rng.randint(1, 1500)


@pytest.mark.parametrize("seed", range(ROUND_COUNT))
def test_random_commands_keep_each_pin_once(cli, mock_model, home, create_log, seed):
    """Stock DSH is the judge after every command, and Desk's own request after every turn."""
    rng, log = random.Random(seed), create_log()
    for turn in range(6):
        output = "".join(f"text-output-{turn}-{line}.\n" for line in range(150))
        step = build_step(reasoning="Think", calls=[("bash", {"command": f"make {turn}"}, output)])
        log.add_turn(f"text-prompt-{turn}.", step, build_step(f"text-reply-{turn}.", "Think"))
    session_id, commands = log.id, []
    cli("pin", session_id, cli.find_item_id(session_id, "text-prompt-1."))
    cli("pin", session_id, cli.find_item_id(session_id, "text-output-2-"))
    for step in range(25):
        command = build_random_command(rng, cli, session_id, step)
        if command[0] == "send":
            mock_model.enqueue_replies("Done")
            if step % 2:  # a restart
                run_manager.close_runtimes()
        try:
            output = cli(*command)
        except SystemExit:  # such as an edit of a summarized item
            continue
        commands.append(command)
        session_id = output if command[0] == "fork" else session_id
        bodies = [dsh_runtime.capture_next_request(home, session_id)]
        if command[0] == "send":
            bodies.append(mock_model.get_requests("chat")[-1]["body"])
        for pin in get_pins(open_log(get_session(session_id)).outline):
            assert {count_in_body(body, pin.text) for body in bodies} == {1}, commands
    assert len(commands) >= 10


def test_invalid_pins_are_refused(cli, create_log):
    log = create_log().add_turn("U1", build_step("word " * 20_000, "Think first"))
    cli("pin", log.id, cli.find_item_id(log.id, "U1"))
    log_bytes = log.path.read_bytes()
    for arguments, message in (
        ([cli.find_item_id(log.id, "U1")], "already pinned"),
        ([cli.find_item_id(log.id, "Think")], "Thinking cannot be pinned"),
        ([cli.find_item_id(log.id, "word")], "the limit is 16"),
        ([cli.find_item_id(log.id, "word"), "--remove"], "is not pinned"),
        (["missing"], "no item missing"),
        (["--note", " \n"], "Write the text"),
        (["--remove"], "needs the id"),
    ):
        with pytest.raises(SystemExit, match=message):
            cli("pin", log.id, *arguments)
    assert log.path.read_bytes() == log_bytes
