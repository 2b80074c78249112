"""Checks against data that is not part of the project. SHARED_DATA names its directory."""

import json
import os
import shutil
from pathlib import Path

import pytest

from sessions.agent.dsh_config import read_dsh_config
from sessions.log import layout
from sessions.log.frames import read_frames
from tests.conftest import cli, home, mock_model, owner_client, workspace  # noqa: F401
from tests.support import dsh_runtime

SHARED_DATA_DIRECTORY = Path(os.environ["SHARED_DATA"])
CORPUS_NAMES = sorted(path.parent.name for path in SHARED_DATA_DIRECTORY.glob("corpus/*/truth"))


def copy_home(source, home):
    shutil.copytree(source, home, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for directory in (home, *filter(Path.is_dir, home.rglob("*"))):
        directory.chmod(0o700)
    assert read_dsh_config(home).overrides["web-fetch-http"]["disabled"]


def load_truth_files(name):
    return [
        json.loads(path.read_bytes())
        for path in sorted(SHARED_DATA_DIRECTORY.glob(f"corpus/{name}/truth/*"))
    ]


@pytest.mark.parametrize("name", CORPUS_NAMES)
def test_corpus_matches_truth_files(name, cli, owner_client, home):
    copy_home(SHARED_DATA_DIRECTORY / "corpus" / name / "home", home)
    sessions_by_id = {row["id"]: row for row in cli.run_json("list")}
    assert len(sessions_by_id) == len(load_truth_files(name)) > 0
    for truth in load_truth_files(name):
        for key in ("title", "cwd", "parent", "turns"):
            assert sessions_by_id[truth["id"]][key] == truth[key]
        items = cli.run_json("show", truth["id"])["items"]
        assert [{k: v for k, v in i.items() if k != "id"} for i in items] == truth["transcript"]
        assert cli.run_json("context", truth["id"]) == truth["model_context"]
        assert owner_client.get(f"/s/{layout.encode_id(truth['id'])}/").status_code == 200


def read_numbered_rows(file, session_id):
    """Return the rows of `file` with `session_id` in the header, and a seq and time on each event."""
    header, *events = (json.loads(row) for frame in read_frames(file) for row in frame.rows)
    seq = 0
    for event in events:
        data = event.get("data") or {}
        if event["type"].endswith("-chunks"):
            event |= {"seq0": seq, "time0": 1}
            seq += len(data.get("texts") or data.get("args"))
        else:
            event |= {"seq": seq, "time": 1}
            seq += 1
    return [header | {"id": session_id}, *events]


def test_every_public_log_opens_with_its_prompts_and_replies(cli, owner_client, home):
    files = sorted(SHARED_DATA_DIRECTORY.glob("public-logs/*.jsonl"))
    assert files
    for number, file in enumerate(files):
        rows = read_numbered_rows(file, f"public-{number}")
        log = home / "sessions" / "--public--" / f"public-{number}" / "session.jsonl"
        log.parent.mkdir(parents=True)
        log.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        transcript_text = "\n".join(
            item["text"] for item in cli.run_json("show", f"public-{number}")["items"]
        )
        assert cli.stderr == "", file.name
        for row in rows:
            if row["type"] in ("user/message", "assistant/message"):
                blocks = row["data"].get("message", row["data"])["content"]
                assert all(block.get("text", "") in transcript_text for block in blocks), file.name
        assert owner_client.get(f"/s/public-{number}/").status_code == 200


def continue_session(cli, mock_model, home, session_id, expected):
    """Send a prompt in place, or else in a fork, and return the id of the continued session."""
    options = ["--model", "deepseek-official/deepseek-flash"]
    try:
        cli("send", session_id, "NEXT", *options)
    except SystemExit as error:
        assert "--fork" in str(error)
        cli("send", session_id, "NEXT", "--fork", *options)
        session_id = cli.stderr.splitlines()[0].split()[-1]
    request_text = "".join(
        dsh_runtime.extract_request_texts(mock_model.get_requests("chat")[-1]["body"])
    )
    position = 0
    for text in [*expected, "NEXT"]:
        position = request_text.index(text, position) + len(text)
    return session_id


@pytest.mark.parametrize("name", CORPUS_NAMES)
def test_every_top_level_session_of_the_corpus_continues(
    name, cli, mock_model, home, workspace, monkeypatch
):
    copy_home(SHARED_DATA_DIRECTORY / "corpus" / name / "home", home)
    monkeypatch.chdir(workspace)
    for truth in load_truth_files(name):
        if truth["id"].startswith("session-") or not truth["parent"]:
            continued_id = continue_session(
                cli,
                mock_model,
                home,
                truth["id"],
                dsh_runtime.extract_context_texts(truth["model_context"]),
            )
            assert "NEXT" in dsh_runtime.capture_context_texts(home, continued_id)


ODD_LOG_CONTEXTS = {
    "compact-last": ["SUMMARY", "A2"],
    "torn-plan": ["U1", "A1", "U2", "A2", "U3", "A3"],
    "prune-after-edit": ["U1", "A1", "read {}", "PRUNED", "A1b", "U2", "A2"],
    "windows-cwd": ["U1", "A1", "U2", "A2"],
    "plugin-event": ["U1", "A1", "U2", "A2"],
}


@pytest.fixture
def odd_logs_cli(cli, home, workspace, monkeypatch):
    copy_home(SHARED_DATA_DIRECTORY / "odd-logs", home)
    monkeypatch.chdir(workspace)
    return cli


def test_every_odd_log_continues(odd_logs_cli, mock_model, home):
    for session in odd_logs_cli.run_json("list"):
        context = odd_logs_cli.get_context_texts(session["id"])
        assert context == ODD_LOG_CONTEXTS.get(session["id"], context)
        assert "NEXT" in dsh_runtime.capture_context_texts(
            home, continue_session(odd_logs_cli, mock_model, home, session["id"], context)
        )


def test_odd_logs_give_expected_results(odd_logs_cli, home):
    fork = odd_logs_cli("fork", "open-first-turn")
    assert dsh_runtime.capture_context_texts(home, fork)[-1].startswith("Error: ")
    assert odd_logs_cli.get_context_texts(fork)[:-1] == odd_logs_cli.get_context_texts(
        "open-first-turn"
    )

    odd_logs_cli(
        "edit", "open-first-turn", odd_logs_cli.find_item_id("open-first-turn", "U1"), "--text", "X"
    )
    assert dsh_runtime.capture_context_texts(
        home, "open-first-turn"
    ) == odd_logs_cli.get_context_texts("open-first-turn")

    with pytest.raises(SystemExit, match="cannot be empty"):
        odd_logs_cli(
            "edit", "prompt-update", odd_logs_cli.find_item_id("prompt-update", "U2"), "--text", ""
        )
    odd_logs_cli(
        "edit", "prompt-update", odd_logs_cli.find_item_id("prompt-update", "U2"), "--delete"
    )
    assert dsh_runtime.capture_context_texts(
        home, "prompt-update"
    ) == odd_logs_cli.get_context_texts("prompt-update")

    odd_logs_cli("undo", "prune-after-edit")
    assert "ORIGINAL" in dsh_runtime.capture_context_texts(home, "prune-after-edit")

    odd_logs_cli(
        "edit", "offloaded-image", odd_logs_cli.find_item_id("offloaded-image", "A1"), "--text", "X"
    )
    assert '"image"' not in json.dumps(
        dsh_runtime.capture_next_request(home, "offloaded-image")["messages"]
    )

    summary = odd_logs_cli.find_item_id("compact-last", "SUMMARY")
    odd_logs_cli("edit", "compact-last", summary, "--text", "SHORTER")
    assert dsh_runtime.capture_context_texts(home, odd_logs_cli("fork", "compact-last")) == [
        "SHORTER",
        "A2",
    ]
    odd_logs_cli("undo", "compact-last")
    assert odd_logs_cli.run_json("context", "compact-last")[0] == {
        "kind": "summary",
        "text": "SUMMARY",
    }

    with pytest.raises(SystemExit, match="other-provider"):
        odd_logs_cli("send", "desktop-shapes", "NEXT", "--fork")


def test_the_plugins_files_are_honoured(cli, owner_client, home):
    copy_home(SHARED_DATA_DIRECTORY / "plugin-files", home)
    (session,) = (row["id"] for row in cli.run_json("list"))
    plugin_messages = json.loads((home / "context-with-plugin.json").read_bytes())["messages"]
    blocks = [block for message in plugin_messages for block in message["blocks"]][:-1]
    expected = [
        b.get("text") or f"{b['name']} {json.dumps(b['arguments'], ensure_ascii=False)}"
        for b in blocks
    ]
    assert cli.get_context_texts(session) == expected
    assert dsh_runtime.capture_context_texts(home, cli("fork", session)) == expected

    transcript_text = cli.run_json("show", session)["items"]
    texts = [item["text"] for item in transcript_text]
    assert "A loan costs 15 euros a night." in texts
    assert "Does the warranty cover loans?" in texts
    assert [item["kind"] for item in transcript_text if item.get("hidden")] == ["context"]
    page = owner_client.get(f"/s/{session}/").text
    assert "&lt;citation" not in page and "代码引用#" not in page

    cli("undo", session)  # of the turn's delete, which also makes the other records native
    assert dsh_runtime.capture_context_texts(home, session) == cli.get_context_texts(session)
    assert len(cli.get_context_texts(session)) > len(expected)
