"""Deleting a session."""

import os
import sys
from pathlib import Path

import pytest

from sessions.agent import locks
from sessions.bulk_actions import deleting
from sessions.catalog import discovery
from sessions.composer import drafts, uploads
from sessions.composer.chips import DraftMessage
from sessions.models import Draft, Session, Upload
from sessions.models.rewinds import Rewind
from sessions.restore.journal import FileJournal, FileSwap
from sessions.restore.records import RestoredFile
from sessions.restore.workspace_files import read_version
from tests.support import dsh_runtime
from tests.support.session_trees import create_subagent

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="only Linux's trash can be redirected"
)


def read_trashed_logs():
    trash_directory = Path(os.environ["XDG_DATA_HOME"], "Trash", "files")
    return [path.read_bytes() for path in trash_directory.glob("*/*.jsonl*")]


def test_session_and_subagents_go_to_the_trash_and_a_fork_keeps_working(
    cli, owner_client, create_log, home
):
    log = create_log().add_turn("Walrus", "A1")
    subagent = create_subagent(create_log, log)
    fork_id = cli("fork", log.id).strip()
    owner_client.post(f"{log.url}draft/", {"text": "Unsent"})
    cli("index")
    contents = [log.path.read_bytes(), subagent.path.read_bytes()]

    output = cli("delete", log.id)

    assert log.id in output and subagent.id in output
    assert not log.path.parent.exists() and not subagent.path.parent.exists()
    assert all(content in read_trashed_logs() for content in contents)
    assert not Draft.objects.exists()
    assert [session["id"] for session in cli.run_json("list")] == [fork_id]
    assert {hit["session"] for hit in cli.run_json("search", "walrus")} == {fork_id}
    assert owner_client.get(log.url).status_code == 404
    fork = Session.objects.get()
    for url_name in ("session", "about-pane", "context-pane"):
        assert owner_client.get(fork.get_url(url_name)).status_code == 200
    assert "Walrus" in dsh_runtime.capture_context_texts(home, fork_id)


def test_nothing_is_deleted_while_dsh_holds_a_subagent(cli, create_log):
    log = create_log().add_turn("U1", "A1")
    subagent = create_subagent(create_log, log)
    with locks.hold_dsh_lock(subagent.path.parent):
        assert locks.is_locked(subagent.path.parent)
        with pytest.raises(SystemExit, match="open in DSH"):
            cli("delete", log.id)
    assert log.path.exists() and subagent.path.exists()
    assert Session.objects.count() == 2


def test_failure_of_the_trash_names_its_cause_and_loses_nothing(cli, create_log, monkeypatch):
    def refuse_path(path):
        raise PermissionError("no trash on this volume")

    monkeypatch.setattr("send2trash.send2trash", refuse_path)
    log = create_log().add_turn("U1", "A1")
    with pytest.raises(SystemExit, match="no trash on this volume"):
        cli("delete", log.id)
    assert cli.get_context_texts(log.id) == ["U1", "A1"]


def test_unreadable_log_can_be_deleted(cli, create_log):
    log = create_log().add_turn("U1", "A1")
    cli("index")
    log.path.write_bytes(b"not a log")
    cli("delete", log.id)
    assert b"not a log" in read_trashed_logs()


def test_bulk_deletion_erases_once_and_deletes_the_uploads_of_drafts(cli, create_log, monkeypatch):
    erase_calls = []
    monkeypatch.setattr(deleting, "erase_deleted_rows", lambda: erase_calls.append(True))
    logs = [create_log().add_turn("U1", "A1") for _ in range(3)]
    sessions = [discovery.get_visible_session(cli.user, log.id) for log in logs]
    for session in sessions:
        chip = uploads.create_upload(cli.user, session.dsh_id, b"content")
        drafts.save_draft(cli.user, session, DraftMessage(text="See", chips=(chip,)))
    with locks.hold_dsh_lock(logs[1].path.parent):
        assert list(deleting.delete_sessions(cli.user, sessions)) == [sessions[1]]
    assert [upload.name for upload in Upload.objects.all()] == [logs[1].id]
    assert len(erase_calls) == 1


def test_interrupted_rewind_is_rolled_back_before_its_row_is_deleted(cli, create_log, workspace):
    session = discovery.get_visible_session(cli.user, create_log().add_turn("U1", "A1").id)
    path = "src/cart.py"
    version = read_version(workspace, path, should_store=True)
    files = [RestoredFile(str(workspace), path, [], version, None)]
    Rewind.objects.create(record_id="rewind", session=session, seq=1, files=files)
    FileJournal(workspace, "rewind-0", [FileSwap(path, version, None)]).swap_files(bytes)
    assert not (workspace / path).exists()
    deleting.delete_session(cli.user, session)
    assert read_version(workspace, path) == version
