"""Bulk actions check each selected session."""

from sessions.models import Session


def test_only_the_owner_archives_or_deletes_and_a_member_deletes_an_own_fork(team, create_log):
    log = create_log().add_turn("Confidential", "A1")
    team.update_index()
    team.share_session(log, "editor", can_edit=True)
    session = team.get_session(log)
    fields = {"session": session.pk, "archived": "1"}
    editor, stranger = team.create_client("editor"), team.create_client("stranger")
    for action in ("archive", "delete"):
        assert editor.post(f"/sessions/{action}/", fields).status_code == 403
        assert stranger.post(f"/sessions/{action}/", fields).status_code == 400
    for action in ("export", "delete"):
        assert stranger.get(f"/sessions/{action}/", fields).status_code == 400
    assert editor.get("/sessions/export/", fields).status_code == 200

    editor.post(session.get_url("fork"))
    fork = Session.objects.get(home__owner=team.editor)
    assert "for good" in editor.get("/sessions/delete/", {"session": fork.pk}).text
    assert editor.post("/sessions/delete/", {"session": fork.pk}).status_code == 302
    assert not fork.log_file.exists()
    assert list(Session.objects.all()) == [session]
    assert log.path.exists() and not Session.objects.get().is_archived
