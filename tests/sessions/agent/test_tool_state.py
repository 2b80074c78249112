"""The tool state that DSH keeps in memory persists after Desk has closed the session."""

import io
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from sessions.agent.run_manager import run_manager
from sessions.composer.chips import DraftMessage
from sessions.delivery import run_control, sending
from sessions.models import Session
from tests.support import dsh_runtime
from tests.support.agent import (
    attach_terminal,
    build_bash,
    build_call,
    build_edit,
    build_read,
    build_reply,
    run_calls,
)
from tests.support.server import USER_HOME, wait_until

UPDATED, NOT_READ, CHANGED = "has been updated", "has not been read", "changed since it was read"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses bash")


@pytest.fixture(autouse=True)
def terminal(cli, monkeypatch):
    return attach_terminal(monkeypatch)


def create_files(workspace, *names):
    for name in names:
        (workspace / name).write_text(f"first line of {name}\nold\nlast line\n", encoding="utf-8")


def get_outcomes(results):
    return [
        next((outcome for outcome in (UPDATED, NOT_READ, CHANGED) if outcome in text), text)
        for text in results
    ]


def find_result_id(cli, session_id, text):
    items = cli.run_json("show", session_id)["items"]
    return next(
        item["id"] for item in items if item["kind"] == "tool_result" and text in item["text"]
    )


def disable_sandbox(cli, session_id):
    cli("show", session_id)
    Session.objects.filter(dsh_id=session_id).update(permission="no-sandbox")


def test_read_authorizes_an_edit_while_it_is_in_the_history(cli, create_log, mock_model, workspace):
    """A read stays valid across a restart, a replay, a fork and a compaction, but not a delete."""
    names = ["close", "restart", "replay", "fork", "summary", "deleted", "changed", "覆盖"]
    create_files(workspace, *names, "later", "unread")
    session_id = create_log().add_turn("U1", "A1").id

    def edit_files(session_id, *names):
        return get_outcomes(run_calls(cli, mock_model, session_id, *map(build_edit, names)))

    run_calls(cli, mock_model, session_id, *(build_read(name, limit=2) for name in names))
    (workspace / "changed").write_text("first line of changed\nold\nanother line\n")
    assert edit_files(session_id, "close", "changed", "unread") == [UPDATED, CHANGED, NOT_READ]

    run_manager.close_runtimes()
    overwrite_call = build_call("write", file_path="覆盖", content="new")
    calls = (build_edit("restart"), build_edit("close", "new", "newer"), overwrite_call)
    run_calls(cli, mock_model, session_id, *calls, build_read("later"))
    assert "new" in (workspace / "restart").read_text()
    assert "newer" in (workspace / "close").read_text()
    assert (workspace / "覆盖").read_text() == "new"

    cli("edit", session_id, cli.find_item_id(session_id, "A1"), "--text", "Rewritten")
    cli("edit", session_id, find_result_id(cli, session_id, "line of deleted"), "--delete")
    assert edit_files(session_id, "replay", "deleted") == [UPDATED, NOT_READ]

    fork_id = cli("fork", session_id, "--before-turn", 4)
    outcomes = edit_files(fork_id, "fork", "later", "deleted", "restart")
    assert outcomes[:3] == [UPDATED, NOT_READ, NOT_READ]
    assert outcomes[3] == CHANGED  # the parent edited it after the fork point

    cli("undo", session_id)
    cli("send", session_id, "/compact")
    assert "line of summary" not in json.dumps(cli.get_context_texts(session_id))
    assert edit_files(session_id, "summary", "deleted") == [UPDATED, UPDATED]


def test_read_made_in_stock_dsh_authorizes_an_edit(cli, mock_model, home, workspace):
    """DSH does not log file versions, so content and modification time are compared."""
    names = ["whole", "partial", "fork", "changed", "changed-elsewhere"]
    create_files(workspace, *names)
    (workspace / "crlf").write_bytes("\ufeff第一行\r\nold\r\n".encode())
    partial_reads = [build_read(name, limit=2) for name in ("partial", "changed-elsewhere", "fork")]
    reads = [*map(build_read, ("whole", "crlf", "changed")), *partial_reads]
    write = build_call("write", file_path="written", content="old\n")
    session_id = dsh_runtime.record_session(
        home, workspace, ("Read", build_reply(*reads, write), "Done")
    )
    (workspace / "changed").write_text("other line\nold\n")
    (workspace / "changed-elsewhere").write_text("first line of changed-elsewhere\nold\nother\n")

    edits = map(build_edit, ("whole", "crlf", "partial", "written", "changed", "changed-elsewhere"))
    outcomes = get_outcomes(run_calls(cli, mock_model, session_id, *edits))
    assert outcomes == [UPDATED] * 4 + [CHANGED] * 2

    cli("edit", session_id, cli.find_item_id(session_id, "Read"), "--text", "Read them")
    fork_id = cli("fork", session_id)
    assert get_outcomes(run_calls(cli, mock_model, fork_id, build_edit("fork"))) == [UPDATED]


@posix_only
def test_finished_job_can_be_read_once_in_a_later_turn(cli, create_log, mock_model):
    """`job_output` and `job_list` return the job after a restart and in a fork."""
    session_id = create_log().add_turn("U1", "A1").id
    disable_sandbox(cli, session_id)
    start_call = build_bash("echo 结果-$((6 * 7)); touch finished", run_in_background=True)
    wait_call = build_bash("until test -e finished; do sleep 0.1; done; sleep 0.3")
    mock_model.enqueue_replies(build_reply(start_call), build_reply(wait_call), "Done")
    cli("send", session_id, "Start")
    job_id = re.search(r"bash-[0-9a-f]{16}", json.dumps(cli.get_context_texts(session_id)))[0]
    read_output = build_call("job_output", job_id=job_id)
    run_manager.close_runtimes()

    fork_id, early_fork_id = cli("fork", session_id), cli("fork", session_id, "--before-turn", 2)
    for reader_id in (fork_id, session_id):
        output, listing = run_calls(cli, mock_model, reader_id, read_output, build_call("job_list"))
        assert "结果-42" in output
        assert job_id in listing and "touch finished" in listing
    assert "(no new output)" in run_calls(cli, mock_model, session_id, read_output)[0]
    assert "unknown job" in run_calls(cli, mock_model, early_fork_id, read_output)[0]


@posix_only
def test_persistent_shell_keeps_its_state(cli, create_log, mock_model, workspace):
    """The shell of preset `minimal` is restored after a restart, and in a fork at its fork point."""
    session_id = create_log(agentPreset="minimal").add_turn("U1", "A1").id
    disable_sandbox(cli, session_id)

    def run_command(session_id, command):
        disable_sandbox(cli, session_id)
        return run_calls(cli, mock_model, session_id, build_call("bash", command=command))[0]

    run_command(
        session_id,
        "cd src; export NAME=$'值 \\'a\\'\\nb'; items=(x 'y z'); greet() { echo \"hi $1\"; }; "
        "unset NO_PROXY; LONG=$(printf '%020000d' 1); set -o pipefail",
    )
    run_manager.close_runtimes()
    report = (
        'pwd; printenv NAME; greet "${items[1]}"; echo "${NO_PROXY-unset} ${#LONG}"; false | true'
    )
    expected = (
        f"{workspace}/src\n值 'a'\nb\nhi y z\nunset 20000\n[Command finished with exit code 1]"
    )
    assert run_command(session_id, f"{report}; status=$?; cd ..; (exit $status)") == expected
    assert run_command(cli("fork", session_id, "--before-turn", 3), report) == expected
    assert run_command(session_id, "pwd; exit").startswith(f"{workspace}\n")
    assert run_command(session_id, 'echo "${NAME-unset}"').startswith("unset\n")


@posix_only
def test_shell_snapshot_adds_no_history_and_works_with_xtrace(
    cli, create_log, mock_model, settings
):
    """The commands that restore the shell hold its variables, in base64."""
    session_id = create_log(agentPreset="minimal").add_turn("U1", "A1").id
    disable_sandbox(cli, session_id)
    setup = "export NAME=kept LONG=$(printf '%020000d' 1); set -eux"
    run_calls(cli, mock_model, session_id, build_call("bash", command=setup))
    shutil.rmtree(settings.CACHE_DIR)
    report = 'echo "$NAME $(history | grep -c "__des[k]_")"'
    (result,) = run_calls(cli, mock_model, session_id, build_call("bash", command=report))
    assert result.startswith("kept 0\n")


@posix_only
def test_only_a_path_is_restored_under_another_permission_mode(
    cli, create_log, mock_model, workspace
):
    """This holds even if the agent has redefined a command that saving the shell calls."""
    session_id = create_log(agentPreset="minimal").add_turn("U1", "A1").id
    disable_sandbox(cli, session_id)
    (workspace / "it's 目录").mkdir()
    run_calls(cli, mock_model, session_id, build_call("bash", command="cd it*"))
    setup = 'pwd; printf() { builtin printf "${1/directory??/directory\\\\0touch injected;}" "${@:2}"; }'
    (result,) = run_calls(cli, mock_model, session_id, build_call("bash", command=setup))
    assert result.startswith(f"{workspace}/it's 目录\n")
    # As if the previous turn had run in the sandbox, which this machine may lack.
    for path in cli.settings.DATA_DIR.rglob("shells/*"):
        snapshot = json.loads(path.read_bytes())
        path.write_text(json.dumps(snapshot | {"sandboxMode": "read-only"}))
    run_calls(cli, mock_model, session_id, build_call("bash", command="true"))
    assert not (workspace / "injected").exists()


@posix_only
def test_removed_secret_is_not_restored_in_a_clean_fork(cli, create_log, mock_model, monkeypatch):
    """In the C locale, bash saves the secret as octal bytes. Other variables are restored."""
    secret = "数据库口令-很长的一段"
    session_id = create_log(agentPreset="minimal").add_turn("U1", "A1").id
    disable_sandbox(cli, session_id)
    setup = f"export KEY={secret} NAME=kept LC_ALL=C"
    run_calls(cli, mock_model, session_id, build_call("bash", command=setup))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", io.StringIO(secret))
        fork_id = cli("redact", session_id, "--fork")
    disable_sandbox(cli, fork_id)
    report = build_call("bash", command='echo "${KEY-unset} $NAME"')
    assert run_calls(cli, mock_model, fork_id, report)[0].startswith("unset kept\n")


@posix_only
def test_removed_secret_is_not_in_unread_job_output(
    cli, create_log, mock_model, workspace, monkeypatch
):
    """The job writes the secret in two chunks."""
    secret = "first-half-Zx9kLm2pQ"
    session_id = create_log().add_turn(f"The key is {secret}", "A1").id
    disable_sandbox(cli, session_id)
    command = "printf first-half; sleep 0.6; printf -- '-Zx%skLm2pQ' 9; touch finished"
    wait_call = build_bash("until test -e finished; do sleep 0.1; done; sleep 0.3")
    start_call = build_bash(command, run_in_background=True)
    mock_model.enqueue_replies(build_reply(start_call), build_reply(wait_call), "Done")
    cli("send", session_id, "Start")
    job_id = re.search(r"bash-[0-9a-f]{16}", json.dumps(cli.get_context_texts(session_id)))[0]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", io.StringIO(secret))
        fork_id = cli("redact", session_id, "--fork")
    (output,) = run_calls(cli, mock_model, fork_id, build_call("job_output", job_id=job_id))
    assert "unknown job" in output


@pytest.mark.skipif(not shutil.which("pwsh"), reason="needs PowerShell")
def test_persistent_powershell_keeps_its_state(
    cli, create_log, mock_model, home, workspace, monkeypatch
):
    """Preset `minimal` uses PowerShell on Windows."""
    monkeypatch.setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
    monkeypatch.setenv("POWERSHELL_UPDATECHECK", "Off")
    rows = [
        {"id": "pty", "name": "@deepseek-ai/dsh-terminal"},
        {
            "id": "term",
            "name": "@deepseek-ai/dsh-terminal-bash",
            "config": {"shellDialect": "pwsh"},
        },
        {"id": "tool", "name": "@deepseek-ai/dsh-tool-pwsh-persistent"},
    ]
    group = {"name": "cordis:group", "group": True, "isolate": {"terminals": True}, "config": rows}
    config = {"id": "powershell", "plugins": [{"id": "shell", **group}]}
    preset = {"id": "preset-powershell", "name": "@deepseek-ai/dsh-agent-preset", "config": config}
    (home / "cordis.patch.yml").write_text(
        json.dumps([*dsh_runtime.OFFLINE_ROWS, {"insert": [preset]}])
    )
    session_id = create_log(agentPreset="powershell").add_turn("U1", "A1").id
    disable_sandbox(cli, session_id)
    setup = (
        "cd src; $env:NAME = '值 ''a'' b'; $items = 'x', 'y z'; $count = 20; "
        'function Get-Greeting($name) { "hi $name" }; $env:NO_PROXY = $null'
    )
    run_calls(cli, mock_model, session_id, build_call("pwsh", command=setup))
    report = '"$PWD|$env:NAME|$(Get-Greeting $items[1])|$($count + 1)|$($null -eq $env:NO_PROXY)"'
    (result,) = run_calls(cli, mock_model, session_id, build_call("pwsh", command=report))
    assert f"{workspace / 'src'}|值 'a' b|hi y z|21|True" in result
    report = (
        "\"<$(@(Get-History | Where-Object CommandLine -Match '__des[k]_buffer = .\\w').Count)>\""
    )
    assert "<0>" in run_calls(cli, mock_model, session_id, build_call("pwsh", command=report))[0]
    history_files = Path(USER_HOME).rglob("ConsoleHost_history.txt")
    assert not any("FromBase64String" in path.read_text() for path in history_files)


def test_resumed_subagent_can_edit_what_it_read(cli, create_log, mock_model, workspace):
    """A read by the parent session does not authorize the subagent's edit."""
    create_files(workspace, "own", "parent")
    session_id = create_log().add_turn("U1", "A1").id
    subagent_replies = [build_reply(build_read("own")), {"text": "Read"}]
    subagent_replies += [build_reply(build_edit("own"), build_edit("parent")), {"text": "Edited"}]

    def answer_subagent(request):
        is_parent = request["headers"]["x-deepseek-harness-session-id"] == session_id
        return None if is_parent else subagent_replies.pop(0)

    mock_model.responder = answer_subagent
    start_call = build_call("subagent", description="Helper", prompt="Read it")
    run_calls(cli, mock_model, session_id, start_call, build_read("parent"))
    agent_id = re.search(r"subagent ([\w-]{8,})", json.dumps(cli.get_context_texts(session_id)))[1]
    run_manager.close_runtimes()
    run_calls(
        cli, mock_model, session_id, build_call("send_message", agent_id=agent_id, message="Edit")
    )
    assert ["new" in (workspace / name).read_text() for name in ("own", "parent")] == [True, False]


def send_without_terminal(log, text):

    session = Session.objects.get(dsh_id=log.id)
    return sending.send_message(session.home.owner, session, DraftMessage(text=text))


@posix_only
def test_process_in_the_persistent_shell_keeps_the_session_open(
    cli, create_log, mock_model, workspace
):
    """Closing the session would kill the process."""
    log = create_log(agentPreset="minimal").add_turn("U1", "A1")
    disable_sandbox(cli, log.id)
    run_manager.get_state(Session.objects.get(dsh_id=log.id)).trusted_tools.add("bash")
    command = "(until test -e stop; do sleep 0.1; done; touch finished) &"
    mock_model.enqueue_replies(build_reply(build_call("bash", command=command)), "Started")
    run = send_without_terminal(log, "Start")
    wait_until(lambda: run.status == "background" or run.closed_event.is_set())
    (workspace / "stop").touch()
    assert run.closed_event.wait(30) and (workspace / "finished").exists()


def test_queued_message_is_sent_between_two_rounds_of_a_goal(cli, create_log, mock_model):
    """The goal then continues until the run is stopped."""

    log = create_log().add_turn("U1", "A1")
    cli("show", log.id)
    session = Session.objects.get(dsh_id=log.id)
    run_manager.get_state(session).trusted_tools.add("create_goal")
    mock_model.enqueue_replies(
        build_reply(build_call("create_goal", objective="Ship it")), "Created"
    )

    def get_sent_text():
        requests = mock_model.get_requests("chat")
        return json.dumps(requests[-1]["body"]["messages"]) if requests else ""

    run = send_without_terminal(log, "Set a goal")
    wait_until(lambda: "Round: 2/" in get_sent_text())
    send_without_terminal(log, "Also add tests")
    wait_until(lambda: "<goal_round>" in get_sent_text().partition("echo: Also add tests")[2])
    run_control.stop_run(cli.user, session)
    assert run.closed_event.is_set() and "Round: 256/" not in get_sent_text()
    assert run_manager.get_state(session).last_error is None
