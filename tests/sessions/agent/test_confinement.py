"""Approval of linked files that DSH loads implicitly, and the sandbox of approved commands."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from sessions.agent import tool_policy
from sessions.models import Session
from tests.conftest import require_program
from tests.support.agent import attach_terminal, build_bash, build_call, build_read, run_calls


def write_skill(directory, name, description):
    directory.mkdir(parents=True)
    (directory / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {description}\n---\nBody")


def get_sent_text(mock_model):
    return json.dumps([request["body"] for request in mock_model.get_requests()])


@pytest.mark.skipif(sys.platform == "win32", reason="creates symbolic links")
def test_linked_instruction_file_or_skill_needs_approval(
    cli, create_log, mock_model, home, workspace, tmp_path, settings, monkeypatch
):
    """DSH's credentials and Desk's data are not sent even after approval."""
    outside_directory = tmp_path / "outside"
    write_skill(outside_directory / "skills" / "linked", "linked", "OUTSIDE-skill")
    write_skill(outside_directory / "global", "global", "ALLOWED-global")
    for name in ("root", "nested"):
        (outside_directory / name).write_text(f"OUTSIDE-{name}")
    (workspace / "notes").write_text("ALLOWED-inside")
    (home / ".credentials.yaml").write_text("version: 1\nrefs: {OTHER_KEY: PROTECTED-key}\n")
    (settings.DATA_DIR / "file").write_text("PROTECTED-data")
    (workspace / ".agents").mkdir()
    (home / "skills").mkdir()
    for link, target in {
        workspace / "AGENTS.md": outside_directory / "root",
        workspace / "CLAUDE.md": home / ".credentials.yaml",
        workspace / "AGENTS.local.md": workspace / "notes",
        workspace / "src/CLAUDE.md": outside_directory / "nested",
        workspace / "src/AGENTS.md": settings.DATA_DIR / "file",
        workspace / ".agents/skills": outside_directory / "skills",
        home / "skills/global": outside_directory / "global",
    }.items():
        link.symlink_to(target)
    (workspace / "src/AGENTS.local.md").write_text("ALLOWED-sibling")
    (tmp_path / "alias").symlink_to(workspace)
    allowed_markers = ["ALLOWED-inside", "ALLOWED-global", "ALLOWED-sibling"]
    outside_markers = ["OUTSIDE-root", "OUTSIDE-nested", "OUTSIDE-skill"]

    def run_turn(session_id):
        run_calls(cli, mock_model, session_id, build_read("src/cart.py"))
        sent_text = json.dumps(mock_model.get_requests("chat")[-1]["body"])
        return [marker for marker in (*allowed_markers, *outside_markers) if marker in sent_text]

    assert run_turn(create_log(cwd=tmp_path / "alias").add_turn("U1", "A1").id) == allowed_markers

    terminal = attach_terminal(monkeypatch, "y")
    approved_id = create_log().add_turn("U1", "A1").id
    assert run_turn(approved_id) == allowed_markers + outside_markers
    run_turn(approved_id)
    assert terminal.request_count == len(outside_markers)

    terminal = attach_terminal(monkeypatch, "n")  # the approval was for another session
    denied_id = create_log().add_turn("U1", "A1").id
    assert run_turn(denied_id) == run_turn(denied_id) == allowed_markers
    assert terminal.request_count == len(outside_markers)
    assert "PROTECTED" not in get_sent_text(mock_model)


def test_terminal_shows_diff_of_overwritten_file(
    cli, create_log, mock_model, home, workspace, monkeypatch
):
    """The diff is omitted for DSH's credentials, which no file tool may access."""
    attach_terminal(monkeypatch, "n")
    (home / ".env").write_text("OTHER_KEY=PROTECTED")
    writes = [
        build_call("write", file_path=path, content="RATE = 25\n")
        for path in ("src/cart.py", str(home / ".env"))
    ]
    results = run_calls(cli, mock_model, create_log().add_turn("U1", "A1").id, *writes)
    assert "\n-RATE = 21\n" in cli.stderr and "\n+RATE = 25\n" in cli.stderr
    assert "PROTECTED" not in cli.stderr and "credentials" in results[1]


def test_only_the_attachments_of_a_home_in_the_data_directory_can_be_read(tmp_path, workspace):
    data_directory = tmp_path / "data"
    attachments = data_directory / "homes/1-personal/attachments"
    for tool, path, expected in [
        ("read", attachments / "v1/files/notes.txt", "ask"),
        ("write", attachments / "v1/files/notes.txt", "deny"),
        ("read", attachments / "../sessions/log", "deny"),
        ("read", data_directory / "homes/2-personal/attachments/v1/files/notes.txt", "deny"),
    ]:
        args = {"file_path": str(path)}
        verdict = tool_policy.evaluate_tool_call(
            tool, args, workspace, workspace, [data_directory], attachments
        )
        assert verdict == expected, (tool, path)


@pytest.fixture
def outside_directory():
    """A directory outside the workspace, and outside /tmp, which the sandbox replaces."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        yield Path(directory)


@pytest.mark.skipif(sys.platform != "linux", reason="uses bubblewrap")
@pytest.mark.parametrize("preset", ["standard", "minimal"])
def test_approved_command_is_confined_by_the_permission_mode(
    cli, create_log, mock_model, workspace, outside_directory, monkeypatch, preset
):
    require_program(shutil.which("bwrap"), "Install bubblewrap (apt install bubblewrap).")
    attach_terminal(monkeypatch, "y")
    session_id = create_log(agentPreset=preset).add_turn("U1", "A1").id
    cli("show", session_id)
    for mode, expected in [
        ("no-sandbox", [True, True]),
        ("workspace-write", [True, False]),
        ("read-only", [False, False]),
    ]:
        Session.objects.filter(dsh_id=session_id).update(permission=mode)
        paths = [workspace / mode, outside_directory / mode]
        command = f'touch {paths[0]} {paths[1]}; echo "ran-${{PREVIOUS-fresh}}"; PREVIOUS=kept'
        call = build_call("bash", command=command) if preset == "minimal" else build_bash(command)
        (result,) = run_calls(cli, mock_model, session_id, call)
        assert "ran-fresh" in result  # shell variables do not cross a change of mode
        assert [path.exists() for path in paths] == expected, mode
