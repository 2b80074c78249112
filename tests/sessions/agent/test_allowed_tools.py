"""`send --allow`, with no terminal to ask on."""

import pytest

from config.accounts.models import AuditEntry
from tests.support.agent import build_bash, build_call, build_reply, list_results


def test_allowed_tool_runs_for_one_turn_and_inside_the_sandbox(
    cli, create_log, mock_model, workspace
):
    log = create_log().add_turn("U1", "A1")

    def write_file(name):
        return build_call("write", file_path=name, content="new")

    escalation = build_bash(
        "touch c.txt", sandbox_permissions="danger-full-access", justification="x"
    )
    mock_model.enqueue_replies(build_reply(write_file("a.txt"), build_bash("touch b.txt")), "Done")
    cli("send", log.id, "Go", "--allow", "Write", "--allow", "edit")
    assert "nobody to ask" in list_results(mock_model.get_requests("chat")[-1]["body"])[-1]
    mock_model.enqueue_replies(
        build_reply(escalation, write_file("d.txt"), build_bash("touch e.txt")), "Done"
    )
    cli("send", log.id, "Again", "--allow", "bash")
    assert sorted(path.name for path in workspace.glob("*.txt")) == ["a.txt", "e.txt"]

    calls = [build_bash(command) for command in ("touch f.txt", "touch g.txt; mkdir h.txt")]
    mock_model.enqueue_replies(build_reply(*calls, write_file(".git/i.txt")), "Done")
    cli("send", log.id, "Once more", "--allow", "bash(touch *)", "--allow", "write")
    assert sorted(path.name for path in workspace.rglob("*.txt")) == ["a.txt", "e.txt", "f.txt"]
    assert AuditEntry.objects.filter(action="approval: rule").count() == 3

    with pytest.raises(SystemExit, match=r"no tool named “shell”\. Tools here: .*bash"):
        cli("send", log.id, "Never sent", "--allow", "shell", "--fork")
    assert len(cli.run_json("list")) == 1
