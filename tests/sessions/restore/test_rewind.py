"""Rewinds through the commands, with the real runtime."""

import pytest

from sessions.checkpoints import retention
from sessions.composer import drafts
from sessions.composer.chips import DraftMessage
from sessions.delivery import sending
from sessions.restore.notices import REWIND_HEADING, UNDO_HEADING
from tests.support.agent import build_bash, build_edit, build_read, build_reply
from tests.support.logs import build_step
from tests.support.rewinds import AgentSession, build_write, read_workspace
from tests.support.server import wait_until

CART = "src/cart.py"


@pytest.fixture
def agent(cli, mock_model, create_log):
    return AgentSession(cli, mock_model, create_log().add_turn("Start", "Ready"))


def get_draft_text(agent):
    return drafts.load_draft(agent.cli.user, agent.session)[0].text


def test_rewind_and_undo_move_files_conversation_and_prompt(cli, agent, workspace):
    (workspace / "secret.env").write_text("KEY=1")
    (workspace / "secret.env").chmod(0o600)
    original_files = read_workspace(workspace)
    agent.run_turn("Raise the rate", build_read(CART), build_edit(CART, "21", "25"))
    agent.run_turn("Clean up", f"rm secret.env; chmod +x {CART}; mkdir lib; echo x > lib/新.py")
    changed_files = read_workspace(workspace)

    assert "Deleted file lib/新.py" in agent.rewind_turns(2, "--dry-run")
    assert read_workspace(workspace) == changed_files
    output = agent.rewind_turns(2)
    assert f"Restored file {CART}" in output
    assert read_workspace(workspace) == original_files
    assert not (workspace / "lib").exists()
    assert get_draft_text(agent) == "Raise the rate"
    assert cli.run_json("changes", agent.id) == []
    with pytest.raises(SystemExit, match="nothing to rewind from turn 2"):
        agent.rewind_turns(2)
    with pytest.raises(SystemExit, match="no turn 4: this session has 3"):
        agent.rewind_turns(4)

    assert "Restored file lib/新.py" in agent.undo_edit()
    assert read_workspace(workspace) == changed_files
    assert get_draft_text(agent) == ""
    drafts.save_draft(cli.user, agent.session, DraftMessage(text="Unsent"))
    agent.undo_edit("--redo")
    assert read_workspace(workspace) == original_files
    assert get_draft_text(agent).split("\n\n") == ["Unsent", "Raise the rate"]
    text = agent.capture_request_text()
    assert "Ready" in text
    assert not any(part in text for part in ("Raise the rate", "Clean up", REWIND_HEADING))

    agent.undo_edit()  # the model has seen the rewound files since, so it is told
    assert "Unsent" in get_draft_text(agent)
    text = agent.capture_request_text()
    assert all(part in text for part in ("Raise the rate", "Clean up", UNDO_HEADING))


def test_model_is_told_when_only_files_go_back(cli, agent, workspace):
    agent.run_turn("Add notes", build_write("notes.md", "Notes"))
    agent.run_turn("Chat")
    agent.rewind_turns(2, "--only", "files")
    agent.undo_edit()
    assert REWIND_HEADING not in "".join(cli.get_context_texts(agent.id))
    agent.undo_edit("--redo")
    assert not (workspace / "notes.md").exists()
    assert get_draft_text(agent) == ""

    # The notice is logged after turn 3, but concerns turn 2, which stays.
    fork_id = cli("fork", agent.id, "--before-turn", 3)
    assert "notes.md (deleted)" in "".join(cli.get_context_texts(fork_id))
    agent.rewind_turns(3)
    text = agent.capture_request_text()
    assert text.count(f"{REWIND_HEADING}\n- notes.md (deleted)") == 1
    assert "Add notes" in text
    agent.rewind_turns(2)
    assert "notes.md" not in agent.capture_request_text()


def test_conflict_changes_nothing_until_resolved(agent, workspace):
    cart = workspace / CART
    original_text = cart.read_text()
    agent.run_turn("Raise", f"sed -i s/21/25/ {CART}; echo x > other.txt")
    cart.write_text(f"{cart.read_text()}# mine\n")
    agent.run_turn("Raise again", f"sed -i s/25/30/ {CART}")
    changed_files, revision = read_workspace(workspace), agent.outline.end_offset
    with pytest.raises(SystemExit, match=f"have conflicts: {CART}\\. "):
        agent.rewind_turns(2)
    assert (read_workspace(workspace), agent.outline.end_offset) == (changed_files, revision)

    for resolution, expected_text in [
        ("merge", f"{original_text}# mine\n"),
        ("overwrite", original_text),
        ("keep", changed_files[CART][0].decode()),
    ]:
        agent.rewind_turns(2, "--conflicts", resolution)
        assert cart.read_text() == expected_text
        assert not (workspace / "other.txt").exists()
        agent.undo_edit()
        assert read_workspace(workspace) == changed_files

    agent.rewind_turns(3)
    cart.write_text("rewritten")
    with pytest.raises(SystemExit, match=CART):
        agent.undo_edit()
    agent.undo_edit("--conflicts", "overwrite")
    agent.undo_edit("--redo")
    assert cart.read_text() == "rewritten"

    retention.clear_all_sessions()
    with pytest.raises(SystemExit, match=CART):
        agent.undo_edit("--conflicts", "overwrite")
    agent.undo_edit("--conflicts", "keep")
    assert cart.read_text() == "rewritten"


def build_logged_edit(path, *hunks):
    diffs = [{"path": path, "oldText": old, "newText": new} for old, new in hunks]
    arguments = {"file_path": path, "old_string": hunks[0][0], "new_string": hunks[0][1]}
    return "edit", arguments, "Updated", {"diffs": diffs}


def test_turn_from_dsh_reverses_only_unique_hunks(cli, mock_model, create_log, workspace):
    (workspace / "crlf.txt").write_bytes(b"\xef\xbb\xbfa\r\nB\r\nc\r\nmine\r\n")
    (workspace / "twice.txt").write_text("new\nnew\nunique\n")
    (workspace / "created.txt").write_text("whole\n")
    calls = [
        build_logged_edit("crlf.txt", ("a\nb\nc", "a\nB\nc")),
        build_logged_edit("twice.txt", ("old", "new"), ("single", "unique")),
        (
            "write",
            {"file_path": "created.txt", "content": "whole\n"},
            "Done",
            {"operation": "create"},
        ),
        ("bash", {"command": "make"}, "Done"),
    ]
    log = create_log().add_turn("Edit", build_step(calls=calls), "Done")
    agent, changed_files = AgentSession(cli, mock_model, log), read_workspace(workspace)
    with pytest.raises(SystemExit, match=r"conflicts: twice\.txt\. "):
        agent.rewind_turns(1)
    agent.rewind_turns(1, "--conflicts", "merge")
    assert "shell changes are unknown" in cli.stderr
    assert (workspace / "crlf.txt").read_bytes() == b"\xef\xbb\xbfa\r\nb\r\nc\r\nmine\r\n"
    assert (workspace / "twice.txt").read_text() == "new\nnew\nsingle\n"
    assert not (workspace / "created.txt").exists()
    assert "Edit" not in agent.capture_request_text().split("\n")
    agent.undo_edit()
    assert read_workspace(workspace) == changed_files


def test_restore_never_follows_link_or_enters_git(cli, mock_model, create_log, workspace, tmp_path):
    outside_directory = tmp_path / "outside"
    for directory in (outside_directory, workspace / ".git"):
        directory.mkdir()
        (directory / "file").write_text("new\n")
    (workspace / "linked").symlink_to(outside_directory)
    (workspace / "alias").symlink_to(outside_directory / "file")
    (workspace / "hard").hardlink_to(outside_directory / "file")
    paths = ["linked/file", "alias", "hard", ".git/file", "../outside/file"]
    calls = [build_logged_edit(path, ("old", "new")) for path in paths]
    agent = AgentSession(
        cli, mock_model, create_log().add_turn("Edit", build_step(calls=calls), "Done")
    )
    agent.run_turn("Delete", f"rm {CART}")
    (workspace / "src").rmdir()
    (workspace / "src").symlink_to(outside_directory)
    with pytest.raises(SystemExit, match=f"linked/file, {CART}"):
        agent.rewind_turns(1, "--conflicts", "overwrite")
    agent.rewind_turns(1, "--conflicts", "keep")
    assert (workspace / "hard").read_text() == "old\n"
    assert [path.read_text() for path in outside_directory.iterdir()] == ["new\n"]
    assert (workspace / ".git/file").read_text() == "new\n"


def test_rewind_into_summary_expands_it_and_keeps_pins(cli, agent, mock_model, workspace):
    agent.run_turn("First", build_write("first.txt", "1"))
    agent.run_turn("Second", build_write("second.txt", "2"))
    cli("pin", agent.id, cli.find_item_id(agent.id, "Finished: Second"))
    mock_model.enqueue_replies("Summary of both")
    cli("summarize", agent.id, "--turns", "1-3")
    context_texts = cli.get_context_texts(agent.id)
    agent.rewind_turns(3)
    assert [path.name for path in workspace.glob("*.txt")] == ["first.txt"]
    texts = "".join(cli.get_context_texts(agent.id))
    assert "Finished: First" in texts
    assert texts.count("Second") == 1  # the pin
    assert "compacted-summary" not in texts
    agent.undo_edit()
    assert cli.get_context_texts(agent.id) == context_texts
    assert (workspace / "second.txt").exists()


def test_fork_restores_files_and_tells_parent(cli, agent, workspace):
    agent.run_turn("Add notes", build_write("notes.md", "Notes"))
    with pytest.raises(SystemExit, match="requires --before-turn"):
        cli("fork", agent.id, "--restore-files")
    fork_id = cli("fork", agent.id, "--before-turn", 1, "--restore-files")
    assert not (workspace / "notes.md").exists()
    assert "notes.md (deleted)" in agent.capture_request_text()
    cli("send", fork_id, "Hello")
    assert "notes.md" not in "".join(cli.get_context_texts(fork_id))
    cli("undo", fork_id)
    assert (workspace / "notes.md").read_text() == "Notes"
    assert UNDO_HEADING in agent.capture_request_text()


def test_running_turn_in_same_workspace_blocks_restore(
    cli, agent, mock_model, create_log, workspace
):
    agent.run_turn("Add notes", build_write("notes.md", "Notes"))
    other_session = AgentSession(cli, mock_model, create_log().add_turn("Start", "Ready")).session
    mock_model.enqueue_replies(build_reply(build_bash("sleep 60")))
    sending.send_message(cli.user, other_session, DraftMessage(text="Wait"))
    wait_until(lambda: mock_model.get_requests("chat")[2:])
    with pytest.raises(SystemExit, match="Another session is working in"):
        agent.rewind_turns(2)
    agent.rewind_turns(2, "--only", "conversation")
    assert (workspace / "notes.md").exists()
