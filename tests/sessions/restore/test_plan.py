"""Plans and swaps of recorded changes, without a runtime."""

import io

import pytest

from sessions.bulk_actions import deleting
from sessions.catalog.logs import open_log
from sessions.checkpoints import changes, retention, store
from sessions.restore import turn_restores, workspace_files
from sessions.restore.journal import FileJournal, FileSwap
from sessions.restore.plan import ALL_FILES, require_resolved, resolve_conflicts
from tests.support.checkpoints import RecordedSession, read_tree
from tests.support.logs import build_step


@pytest.fixture
def recorded(cli, create_log, workspace):
    return RecordedSession(cli.user, create_log(), workspace)


def plan_rewind(recorded):
    session = recorded.load_session()
    file_changes = turn_restores.find_revertible_changes(recorded.user, session, open_log(session))
    return turn_restores.plan_change_restores(recorded.user, session, file_changes)


def apply_restores(workspace, restores, resolution=None):
    restores = resolve_conflicts(restores, {ALL_FILES: resolution})
    require_resolved(restores)
    journal = FileJournal(
        workspace, "id", [FileSwap(r.path, r.current, r.target) for r in restores]
    )
    journal.swap_files(store.read_blob)
    journal.commit_swaps()


def test_dsh_and_desk_turns_share_a_file_through_a_linked_workspace(
    cli, create_log, workspace, tmp_path
):
    (link := tmp_path / "link").symlink_to(workspace)
    (workspace / "a.txt").write_text("new\n")
    arguments = {"file_path": "a.txt", "old_string": "old", "new_string": "new"}
    log = create_log(cwd=link).add_turn("Edit", build_step(calls=[("edit", arguments, "")]), "Done")
    recorded = RecordedSession(cli.user, log, link)
    with recorded.run_turn():
        recorded.write_file("a.txt", b"newer\n")
    apply_restores(workspace, plan_rewind(recorded))
    assert (workspace / "a.txt").read_text() == "old\n"


def test_file_behind_a_conflicting_directory_is_a_conflict_too(cli, recorded, workspace):
    (tool := workspace / "tool").write_text("script\n")
    original_files = read_tree(workspace)
    with recorded.run_turn(), recorded.run_shell():
        tool.unlink()
        tool.mkdir()
        (tool / "main").write_text("agent\n")
    (tool / "main").write_text("user\n")
    with pytest.raises(SystemExit, match=r"conflicts: tool, tool/main\..*--conflicts keep"):
        cli("rewind", recorded.log.id, "--before-turn", 1)
    apply_restores(workspace, plan_rewind(recorded), "keep")
    assert (tool / "main").read_text() == "user\n"
    apply_restores(workspace, plan_rewind(recorded), "overwrite")
    assert read_tree(workspace) == original_files


def test_directory_with_another_letter_case_does_not_have_the_file(cli, workspace, monkeypatch):
    """Otherwise, rewinding `mv src Src` would delete Src/cart.py, and not restore src/cart.py."""
    monkeypatch.setattr(workspace_files, "_is_case_alias", lambda path: path.name == "src")
    assert workspace_files.read_version(workspace, "src/cart.py") is None


def test_fork_keeps_the_reverts_of_its_deleted_parent(cli, recorded, monkeypatch):
    monkeypatch.setattr("send2trash.send2trash", lambda _path: None)
    with recorded.run_turn():
        recorded.write_file("a.txt", b"a\n")
    (change,) = recorded.get_last_turn().files
    session = recorded.load_session()
    changes.mark_reverted(session, "edit", [(change.turn_key, change.workspace, change.path)])
    fork_id = cli("fork", recorded.log.id)
    deleting.delete_session(cli.user, session)
    assert cli.run_json("changes", fork_id) == []


def test_removing_a_secret_reaches_the_undo_data_of_dsh_turns(cli, recorded, monkeypatch):
    secret = "sk-live-0123456789abcdef"
    recorded.log.add_turn(f"The key is {secret}", "Noted")
    with store.use_store():
        blob_id = store.write_blob(secret.encode())
        retention.hold_blobs(recorded.load_session(), "rewind", [blob_id], is_evictable=True)
    monkeypatch.setattr("sys.stdin", io.StringIO(secret))
    cli("redact", recorded.log.id)
    assert not store.has_blob(blob_id)
