"""Permission to control a run, and the effects of revoking it, on the real runtime."""

import json
import re

import psutil
import pytest

from config.accounts.models import AuditEntry, User
from tests.support import dsh_runtime
from tests.support.admin_site import save_user
from tests.support.server import assert_processes_exit, wait_until

SLEEP_SECONDS = "600.25"  # identifies the command's process


@pytest.fixture
def log(team, settings, create_log, workspace):
    """A session of `owner`, shared for editing with `editor`. Both may use its workspace."""
    settings.MIDDLEWARE = ["config.accounts.revocation.end_streams", *settings.MIDDLEWARE]
    for user in (team.owner, team.editor):
        user.agent_directories = str(workspace)
        user.save()
    log = create_log().add_turn("U1", "A1")
    team.share_session(log, "editor", can_edit=True)
    return log


def build_bash_call(command, **arguments):
    arguments |= {"command": command, "description": "Run"}
    return {"tool_calls": [{"name": "bash", "arguments": arguments}]}


def send_prompt(client, log, text):
    response = client.post(f"{log.url}send/", {"text": text})
    assert response.status_code == 200, response.text


def wait_for_approval(client, log):
    """Return the fields that allow the pending call once."""
    match = wait_until(
        lambda: re.search(r'name="request" value="(.+?)"', client.get(log.url).text), 90
    )
    return {"request": match[1], "verdict": "once"}


def approve_call(client, log):
    assert client.post(f"{log.url}answer/", wait_for_approval(client, log)).status_code == 204


def wait_for_status(client, log, status):
    wait_until(lambda: f'data-status="{status}"' in client.get(log.url).text, 60)


def find_sleep_processes():
    own_pids = {child.pid for child in psutil.Process().children(recursive=True)}
    processes = psutil.process_iter(["cmdline"])
    return [
        process
        for process in processes
        if process.pid in own_pids and process.info["cmdline"] == ["sleep", SLEEP_SECONDS]
    ]


def test_an_editor_without_the_directory_cannot_disable_the_sandbox(
    team, log, mock_model, tmp_path
):
    """The owner's next command is still confined, and a permitted change is audited."""
    User.objects.filter(pk=team.editor.pk).update(agent_directories=str(tmp_path / "elsewhere"))
    owner, editor = team.create_client("owner"), team.create_client("editor")
    assert editor.post(f"{log.url}options/", {"permission": "no-sandbox"}).status_code == 403

    outside_file = tmp_path / "outside.txt"
    mock_model.enqueue_replies(build_bash_call(f"touch {outside_file}"), "Done.")
    send_prompt(owner, log, "Write")
    approve_call(owner, log)
    wait_for_status(owner, log, "idle")
    assert "file policy: workspace-write" in json.dumps(mock_model.get_requests("chat")[-1]["body"])
    assert not outside_file.exists()

    owner.post(f"{log.url}options/", {"permission": "no-sandbox"})
    entry = AuditEntry.objects.get(action="set the permission mode")
    assert (entry.actor, entry.subject.split()[-1]) == ("owner", "no-sandbox")


@pytest.mark.parametrize(
    ("revocation", "is_background"),
    [("account", False), ("account", True), ("directory", True), ("share", False)],
)
def test_revoking_access_ends_the_users_commands(
    team, log, mock_model, workspace, revocation, is_background
):
    """Covers a running turn, and a run in which only a background job remains."""
    owner, editor = team.create_client("owner"), team.create_client("editor")
    owner.post(f"{log.url}options/", {"permission": "no-sandbox"})  # works without bubblewrap
    command = f"sleep {SLEEP_SECONDS}; touch late.txt"
    mock_model.enqueue_replies(
        build_bash_call(command, run_in_background=is_background), "Started."
    )
    send_prompt(editor, log, "Serve")
    approve_call(editor, log)
    processes = wait_until(find_sleep_processes)
    if is_background:
        wait_for_status(owner, log, "background")
    else:
        send_prompt(editor, log, "Queued")
    request_count = len(mock_model.get_requests("chat"))

    if revocation == "share":
        owner.post(f"{log.url}share/", {"with": team.editor.pk, "right": "read"})
    else:
        changes = {"is_active": False} if revocation == "account" else {"agent_directories": ""}
        assert save_user(team, team.editor, **changes).status_code == 302

    assert_processes_exit(processes)
    wait_for_status(owner, log, "idle")
    assert len(mock_model.get_requests("chat")) == request_count
    assert not (workspace / "late.txt").exists()
    assert AuditEntry.objects.filter(action="stopped a turn").count() == 1
    assert "may no longer run the agent" in owner.get(log.url).text


def test_only_administrators_can_stop_a_run_without_control_permission(
    team, log, mock_model, workspace
):
    """Other users' `answer` and `stop` requests have no effect on a pending approval."""
    User.objects.filter(pk=team.editor.pk).update(agent_directories="")
    team.share_session(log, "reader")
    owner, administrator = team.create_client("owner"), team.create_client("administrator")
    mock_model.enqueue_replies(build_bash_call("touch approved.txt"))
    send_prompt(owner, log, "Write")
    approval = wait_for_approval(owner, log)

    assert administrator.post(f"{log.url}stop/").status_code == 404  # not shared yet
    team.share_session(log, "administrator")
    assert administrator.post(f"{log.url}answer/", approval).status_code == 403
    for role in ("anonymous", "stranger", "reader", "editor"):
        for action in ("answer", "stop"):
            response = team.create_client(role).post(f"{log.url}{action}/", approval)
            assert response.status_code in (401, 403, 404), (role, action)
    assert wait_for_approval(owner, log) == approval

    assert f"{log.url}stop/" in administrator.get(log.url).text
    assert administrator.post(f"{log.url}stop/").status_code == 204
    wait_for_status(owner, log, "idle")
    assert not (workspace / "approved.txt").exists()
    assert len(mock_model.get_requests("chat")) == 1


@pytest.mark.parametrize("revocation", ["share", "account"])
def test_a_revoked_editors_message_does_not_block_the_queue(team, log, mock_model, revocation):
    """The owner's turn continues, and the owner's queued message follows it."""
    owner, editor = team.create_client("owner"), team.create_client("editor")
    mock_model.enqueue_replies(build_bash_call("true"), "Done.")
    send_prompt(owner, log, "First")
    wait_for_approval(owner, log)
    send_prompt(editor, log, "From the editor")
    send_prompt(owner, log, "From the owner")
    if revocation == "share":
        owner.post(f"{log.url}share/", {"with": team.editor.pk, "right": "read"})
    else:
        save_user(team, team.editor, is_active=False)

    approve_call(owner, log)
    wait_until(lambda: "echo: From the owner" in owner.get(log.url).text, 60)
    wait_for_status(owner, log, "idle")
    assert "From the editor" not in dsh_runtime.extract_request_texts(
        mock_model.get_requests("chat")[-1]["body"]
    )
    assert "shared with you for reading" not in owner.get(log.url).text
    if revocation == "share":
        page = editor.get(log.url).text
        assert "From the editor" in page and "Not sent" in page
