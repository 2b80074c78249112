"""Checkpoints of turns that the real runtime runs."""

import signal
import subprocess

import psutil
import pytest
from dulwich.repo import Repo

from sessions.catalog.logs import open_log
from sessions.checkpoints import changes, forecast, scanning, store
from sessions.delivery import sending
from sessions.management.commands import send
from tests.support.agent import build_bash, build_call, build_edit, build_read, build_reply
from tests.support.server import assert_processes_exit, wait_until


def list_changes(cli, session_id, *arguments):
    entries = cli.run_json("changes", session_id, *arguments)
    return [tuple(entry.values()) for entry in entries]


def test_tool_and_shell_changes_are_recorded_by_turn(cli, mock_model, workspace):
    (workspace / ".gitignore").write_text(".env\nbuild/\n")
    (workspace / ".env").write_bytes(b"KEY=old\r\n")
    (workspace / "obsolete.txt").write_text("one\ntwo\n")
    (workspace / ".git").mkdir()
    session = sending.create_session(cli.user, str(workspace))
    allow = ("--allow", "bash", "--allow", "edit", "--allow", "write")
    mock_model.enqueue_replies(
        build_reply(build_read("src/cart.py"), build_read(".env")),
        build_reply(build_edit("src/cart.py", "21", "19"), build_edit(".env")),
        build_reply(
            build_bash(
                "rm obsolete.txt; mkdir build; echo x > build/a; printf 'a\\nb\\n' > 说明.md"
            )
        ),
        "Done",
    )
    cli("send", session.dsh_id, "Go", *allow)
    first_turn = [
        (".env", "modified", 1, 1),
        ("obsolete.txt", "deleted", 0, 2),
        ("src/cart.py", "modified", 1, 1),
        ("说明.md", "added", 2, 0),
    ]
    assert list_changes(cli, session.dsh_id) == first_turn
    assert cli.stderr == ""

    (workspace / "mine.txt").write_text("The user's own file\n")
    mock_model.enqueue_replies(
        build_reply(build_bash("echo c >> 说明.md; echo B=1 >> .env")),
        build_reply(build_call("write", file_path="new.py", content="pass\n")),
        {"status": 400, "error": "Bad request"},
    )
    with pytest.raises(SystemExit, match="The turn failed"):
        cli("send", session.dsh_id, "Again", *allow)
    second_turn = [
        (".env", "modified", 1, 0),
        ("new.py", "added", 1, 0),
        ("说明.md", "modified", 1, 0),
    ]
    assert list_changes(cli, session.dsh_id, "--turn", 2) == second_turn
    assert ("说明.md", "added", 3, 0) in list_changes(cli, session.dsh_id)

    fork_id = cli("fork", session.dsh_id, "--before-turn", 2)
    assert list_changes(cli, fork_id) == first_turn
    session.refresh_from_db()
    change = changes.get_turn_changes(cli.user, session, open_log(session), 1).files[0]
    assert store.read_blob(change.before.blob_id) == b"KEY=old\r\n"
    with Repo(store.get_repository_directory()) as repository:
        assert repository.bare and repository[change.after.blob_id.encode()].data == b"KEY=new\r\n"
    assert not any((workspace / ".git").iterdir())
    with pytest.raises(SystemExit, match="Invalid turn 3"):
        cli("changes", session.dsh_id, "--turn", 3)


def test_subagent_and_goal_rounds_are_recorded(cli, mock_model, workspace):
    session = sending.create_session(cli.user, str(workspace))
    task = {"description": "Write", "prompt": "Write it", "run_in_background": False}
    mock_model.enqueue_replies(
        build_reply(build_call("subagent", **task)),
        build_reply(build_bash("echo a > subagent.txt")),
        "Written",
        build_reply(build_call("create_goal", objective="Finish", max_goal_rounds=1)),
        "Goal set",
        build_reply(build_bash("echo a > goal.txt")),
        "Done",
    )
    allow = ("--allow", "bash", "--allow", "subagent", "--allow", "create_goal")
    cli("send", session.dsh_id, "Go", *allow)
    assert list_changes(cli, session.dsh_id, "--turn", 1) == [("subagent.txt", "added", 1, 0)]
    assert list_changes(cli, session.dsh_id, "--turn", 2) == [("goal.txt", "added", 1, 0)]


def test_first_capture_delays_tools_but_not_the_model(cli, mock_model, workspace, monkeypatch):
    read_content = scanning._read_content

    def read_after_reply(*arguments):
        wait_until(lambda: mock_model.get_requests("chat"))
        return read_content(*arguments)

    monkeypatch.setattr(scanning, "_read_content", read_after_reply)
    session = sending.create_session(cli.user, str(workspace))
    mock_model.enqueue_replies(build_reply(build_bash("rm src/cart.py")), "Done")
    cli("send", session.dsh_id, "Go", "--allow", "bash")
    assert list_changes(cli, session.dsh_id) == [("src/cart.py", "deleted", 0, 5)]

    cli.set_environment(desk_checkpoint_file_count=1)
    mock_model.enqueue_replies(build_reply(build_bash("touch a b")), "Done")
    cli("send", session.dsh_id, "Exceed the limit", "--allow", "bash")
    assert "No checkpoint. The workspace has over 1 files" in cli.stderr

    forecast._find_error.cache_clear()
    request_count, request_counts = len(mock_model.get_requests("chat")), []
    monkeypatch.setattr(
        send.Command,
        "write_diagnostic",
        lambda _self, text: request_counts.append(
            (text[:14], len(mock_model.get_requests("chat")))
        ),
    )
    assert cli("send", session.dsh_id, "Hello") == "echo: Hello"
    assert request_counts == [("No checkpoint.", request_count)]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_stopped_or_killed_turn_keeps_its_changes(
    server, create_log, mock_model, workspace, signal_number
):
    log = create_log().add_turn("Hello", "Hi")
    mock_model.enqueue_replies(build_reply(build_bash("echo a >> src/cart.py; touch a; sleep 60")))
    command = [server.executable, "send", log.id, "Go", "--allow", "bash"]
    with subprocess.Popen(command, env=server.env, stdin=subprocess.DEVNULL) as process:
        wait_until((workspace / "a").exists, 90)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal_number)
    assert_processes_exit(children)
    assert [entry["path"] for entry in server.run_json("changes", log.id)] == ["a", "src/cart.py"]
    assert list((server.data / "checkpoints/baselines").iterdir()) == []
