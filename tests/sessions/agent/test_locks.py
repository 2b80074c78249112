"""DSH's lock on Windows, tested with Windows paths, and the locks of Desk's own processes."""

import hashlib
import ntpath
import subprocess
from pathlib import PureWindowsPath

import pytest
from django.core.management import call_command

from config import environment
from sessions.agent import locks
from sessions.agent.bridge_client import BridgeClient
from sessions.agent.bridge_schemas import ErrorCode
from sessions.agent.errors import build_runtime_error
from tests.support.agent import build_call, build_reply
from tests.support.server import DESK_EXECUTABLE, wait_until
from tests.support.writability import get_composer_warning, run_writes


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (r"D:\link\dsh", r"D:\link\dsh"),
        ("D:/link/../junction/dsh/", r"D:\junction\dsh"),
        (r"\\nas\share\dsh", r"\\nas\share\dsh"),
        (r"~\.dsh", r"C:\Users\李雷\.dsh"),
        ("~/.dsh", r"C:\Users\李雷\.dsh"),
        ("  ", r"C:\Users\李雷\.dsh"),
    ],
)
def test_windows_home_is_normalized_as_in_dsh(value, expected, monkeypatch):
    """The expected values are those of Node's `path.win32.resolve`."""
    monkeypatch.setenv("USERPROFILE", r"C:\Users\李雷")
    assert environment.normalize_dsh_home(value, ntpath) == expected


def test_semaphore_name_ignores_case_and_separators():
    digest = hashlib.sha256(r"d:\李雷\sessions\--w--\s\session.lock".encode()).hexdigest()
    name = locks.get_semaphore_name(PureWindowsPath("D:/李雷/Sessions/--W--/S"))
    assert name == rf"Local\dsh-session-lock-{digest}"


def test_lock_under_home_alias_rejects_writes(cli, owner_client, home, create_log, monkeypatch):
    """DSH uses the link's target, and Desk the link. Windows' semaphores are mocked."""
    log = create_log().add_turn("U1", "A1")
    cli.settings.DSH_HOME = home.with_name("link")
    cli.settings.DSH_HOME.symlink_to(home, target_is_directory=True)
    monkeypatch.setattr(locks, "has_semaphore", locks.get_semaphore_name(log.path.parent).__eq__)
    warning = get_composer_warning(owner_client, log.url)
    assert f"spelled {home}" in warning
    assert all(warning in error for error in run_writes(cli, log.id))


def test_secrets_behind_linked_home_stay_unreadable(cli, home, create_log, mock_model):
    """The tool policy resolves symbolic links, whichever path of the home the runtime uses."""
    (home / ".env").write_text("PRIVATE=hunter2")
    log = create_log(cwd=home).add_turn("U1", "A1")
    cli.settings.DSH_HOME = home.with_name("link")
    cli.settings.DSH_HOME.symlink_to(home, target_is_directory=True)
    mock_model.enqueue_replies(
        {"tool_calls": [{"name": "read", "arguments": {"file_path": ".env"}}]}, "Done"
    )
    cli("send", log.id, "Read it")
    assert len(mock_model.get_requests("chat")) == 2
    assert "hunter2" not in str(mock_model.get_requests("chat"))


def test_doctor_acquires_real_lock(cli, home, monkeypatch, capsys):
    """The lock addon fails to load only at the first write, which `doctor` must make."""
    create_session = BridgeClient.create_session
    lock_paths = []

    def create_without_addon(*args, **kwargs):
        create_session(*args, **kwargs)
        lock_paths.extend(cli.settings.DATA_DIR.rglob("session.lock"))
        raise build_runtime_error(ErrorCode.UNKNOWN, r"Module not found: D:\desk\koffi.node")

    monkeypatch.setattr(BridgeClient, "create_session", create_without_addon)
    with pytest.raises(SystemExit, match=r"failed: runtime$"):
        call_command("doctor")
    assert r"Module not found: D:\desk\koffi.node" in capsys.readouterr().out
    assert [path.exists() for path in lock_paths] == [False]
    assert not (home / "sessions").exists()


def test_lock_warning_accounts_for_handover(owner_client, log, mock_model, desktop):
    """An idle session would be handed over, so it has no warning. The query keeps the lock."""
    desktop("view")
    assert get_composer_warning(owner_client, log.url) == ""
    assert locks.is_locked(log.path.parent)
    mock_model.enqueue_replies({"text": "x" * 600, "chunk_size": 1, "delay": 0.2})
    desktop("prompt", text="U2")
    assert "DSH is working" in get_composer_warning(owner_client, log.url)


def test_lock_of_desk_command_is_not_attributed_to_dsh(server, create_log, mock_model):
    """J5: a `send` that waits for the model holds the session."""
    log = create_log().add_turn("U1", "A1")
    mock_model.enqueue_replies({"text": "x" * 600, "chunk_size": 1, "delay": 0.2})
    server.start_process()
    command = [DESK_EXECUTABLE, "send", log.id, "U2"]
    with subprocess.Popen(command, env=server.env, stdout=subprocess.DEVNULL) as sender:
        try:
            wait_until(lambda: mock_model.get_requests("chat"), timeout_seconds=90)
            assert "another DSH Desk process" in server.http.get(log.url).text
            assert (
                "another DSH Desk process"
                in server.run_command("send", log.id, "U3", check=False).stderr
            )
        finally:
            sender.terminate()
    assert "another DSH Desk process" not in server.http.get(log.url).text


def test_lock_of_desk_server_is_not_attributed_to_dsh(server, create_log, mock_model):
    """J5: the server's turn waits for an approval, while commands try to write to the session."""
    log = create_log().add_turn("U1", "A1")
    mock_model.enqueue_replies(build_reply(build_call("write", file_path="a.txt", content="a")))
    server.start_process().http.post(f"{log.url}send/", data={"text": "U2"})
    wait_until(lambda: "data-approval" in server.http.get(log.url).text, timeout_seconds=90)
    items = server.run_json("show", log.id)["items"]
    item_id = next(item["id"] for item in items if item["text"] == "U1")
    for arguments in (["send", log.id, "U3"], ["edit", log.id, item_id, "--text", "Edited"]):
        error_text = server.run_command(*arguments, check=False).stderr
        assert "another DSH Desk process" in error_text and "Quit DSH" not in error_text
