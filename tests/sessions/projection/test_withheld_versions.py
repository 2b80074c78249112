"""Copies of a removed text that the removal cannot edit: deleted, trimmed, or in an undone summary."""

import io

import pytest

from config.core.errors import ConflictError
from sessions.catalog import discovery
from sessions.catalog.logs import open_log
from sessions.editing.changes import Change
from sessions.projection import edits
from tests.support.edit_pane import EditPane

SECRET = "sk-0123456789abcdef0123456789abcdef"


def remove_secret(cli, monkeypatch, session_id):
    monkeypatch.setattr("sys.stdin", io.StringIO(SECRET))
    cli("redact", session_id)


def test_a_version_that_the_edit_of_a_removal_deletes_or_rewrites_is_withheld(
    cli, owner_client, create_log
):
    log = create_log().add_turn("U1", "A1")
    for prompt in (f"Deleted {SECRET}", f"Rewritten {SECRET}", f"Redacted {SECRET}"):
        log.add_turn(prompt, "Done")
    deleted_id, rewritten_id, redacted_id = (
        cli.find_item_id(log.id, word) for word in ("Deleted", "Rewritten", "Redacted")
    )
    pane = EditPane(owner_client, log.url)
    pane.stage_change(item=deleted_id, action="delete")
    pane.stage_change(item=rewritten_id, action="rewrite", text="Other text")
    pane.stage_change(secret=SECRET)
    pane.load_page().apply_in_place()

    session = discovery.get_visible_session(cli.user, log.id)
    for change in (Change(deleted_id, "restore"), Change(rewritten_id, "revert")):
        with pytest.raises(ConflictError, match="bring back"):
            edits.apply_changes(cli.user, session, [change])
    edits.apply_changes(cli.user, session, [Change(redacted_id, "delete")])
    cli("undo", log.id)
    assert SECRET not in str(cli.get_context_texts(log.id))
    cli("undo", log.id)
    assert str(cli.get_context_texts(log.id)).count(SECRET) == 3
    edits.redo_edit(cli.user, session)
    assert SECRET not in str(cli.get_context_texts(log.id))


def test_a_removal_is_not_redone_after_a_withheld_version_was_restored(
    cli, create_log, monkeypatch
):
    log = create_log().add_turn(f"Use {SECRET}", "A1").add_turn(f"Deleted {SECRET}", "A2")
    cli("edit", log.id, cli.find_item_id(log.id, "Deleted"), "--delete")
    remove_secret(cli, monkeypatch, log.id)
    session = discovery.get_visible_session(cli.user, log.id)
    removal_id = edits.undo_edit(cli.user, session).target_edit_id
    cli("undo", log.id)
    with pytest.raises(ConflictError, match="Redo would not remove"):
        edits.redo_edit(cli.user, session, removal_id)


def test_an_undone_summary_does_not_display_a_removed_text(
    cli, owner_client, create_log, mock_model, monkeypatch
):
    log = create_log().add_turn("U1", "A1 " * 900).add_turn(f"Use {SECRET}", "A2")
    for text in ("Harmless summary", f"The key is {SECRET}"):
        mock_model.enqueue_replies({"text": text, "purpose": "compaction"})
        cli("summarize", log.id, "--turns", "1")
        cli("summarize", log.id, "--undo")
    summary_id = cli.find_item_id(log.id, "The key is")
    outline_log = open_log(discovery.get_visible_session(cli.user, log.id))
    changes_query = {
        "revision": edits.get_revision(outline_log),
        "start": 0,
        "end": len(outline_log.outline.transcript_ids),
    }

    remove_secret(cli, monkeypatch, log.id)
    output = cli("show", log.id)
    assert SECRET not in output and "Harmless summary" in output
    assert "not shown" in owner_client.get(f"{log.url}changes/", changes_query).text
    for path, query in [
        ("", {}),
        ("body/", {"item": summary_id}),
        ("edit/", {}),
        ("edit/", {"filter": "changed"}),
    ]:
        response = owner_client.get(log.url + path, query)
        assert response.status_code == 200 and SECRET not in response.text, (path, query)
    cli("undo", log.id)
    assert f"The key is {SECRET}" in cli("show", log.id)
