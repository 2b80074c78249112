"""Tests that user data is reassigned when the DSH directory moves."""

import shutil

import pytest

from config.accounts.models import User
from sessions.models import OutgoingMessage, Session, Share
from tests.support.homes import switch_home
from tests.support.logs import LogFile


def get_session(cli, log):
    return Session.objects.visible_to(cli.user).get(dsh_id=log.id)


@pytest.fixture
def stored_data(cli, owner_client, create_log, workspace):
    """Return a log with every kind of user data, and the URL of a session with only a draft."""
    log = create_log().add_turn("U1 prompt", "A1 reply")
    cli("edit", log.id, cli.find_item_id(log.id, "A1"), "--text", "Displayed reply", "--display")
    change = {"item": cli.find_item_id(log.id, "U1"), "action": "rewrite", "text": "Stagedword"}
    assert owner_client.post(f"{log.url}edit/stage/", change).status_code == 200
    owner_client.post(f"{log.url}draft/", {"text": "Old draft"})
    session = get_session(cli, log)
    Session.objects.filter(pk=session.pk).update(name="Oldname", pinned=True)
    Share.objects.create(session=session, user=User.objects.create(username="colleague"))
    message = '{"text": "Waiting message"}'
    OutgoingMessage.objects.create(user=cli.user, session=session, nonce="n", message=message)
    new_url = owner_client.post("/new/", {"cwd": str(workspace)}).url
    owner_client.post(f"{new_url}draft/", {"text": "First draft"})
    cli("index")
    return log, new_url


def assert_data_relocated(cli, owner_client, log, new_url, name="Oldname"):
    page = owner_client.get(log.url).text
    for expected in (name, "Displayed reply", "Old draft", "Waiting message"):
        assert expected in page
    assert page.count("Old draft") == 1
    assert "Stagedword" in owner_client.get(f"{log.url}edit/").text
    assert "First draft" in owner_client.get(new_url).text
    session = get_session(cli, log)
    assert session.is_pinned
    assert session.shares.count() == 1
    for query in (name, "prompt"):
        assert [hit["session"] for hit in cli.run_json("search", query)] == [log.id]


@pytest.mark.parametrize("use_symlink", [False, True])
def test_data_is_relocated_to_moved_home(cli, owner_client, home, stored_data, use_symlink):
    """Move the home and move it back, with a new DSH_HOME or a symlink at the old path."""
    new_home = home.rename(home.with_name("新 home"))
    if use_symlink:
        home.symlink_to(new_home, target_is_directory=True)
    switch_home(cli, home if use_symlink else new_home)
    assert_data_relocated(cli, owner_client, *stored_data)
    home.unlink(missing_ok=True)
    switch_home(cli, new_home.rename(home))
    assert_data_relocated(cli, owner_client, *stored_data)


def test_data_is_relocated_after_desk_ran_on_copy(cli, owner_client, home, stored_data):
    """A copy is a separate home until the original is deleted. Then the drafts are merged."""
    log, new_url = stored_data
    new_home = shutil.copytree(home, home.with_name("copy"))
    switch_home(cli, new_home)
    assert "Old" not in owner_client.get(log.url).text
    owner_client.post(f"{log.url}draft/", {"text": "New draft"})
    renamed_session = Session.objects.filter(pk=get_session(cli, log).pk)
    renamed_session.mark_index_stale(name="Newname")
    Share.objects.create(session=get_session(cli, log), user=User.objects.get(username="colleague"))
    switch_home(cli, home)
    assert_data_relocated(cli, owner_client, log, new_url)

    shutil.rmtree(home)
    switch_home(cli, new_home)
    assert_data_relocated(cli, owner_client, log, new_url, name="Newname")
    assert "Old draft\n\nNew draft" in owner_client.get(log.url).text
    switch_home(cli, new_home.rename(home))
    assert_data_relocated(cli, owner_client, log, new_url, name="Newname")


def test_data_is_relocated_to_previously_empty_home(cli, owner_client, home, stored_data):
    """Desk ran on the new path before the move."""
    new_home = home.with_name("new")
    switch_home(cli, new_home)
    switch_home(cli, home.rename(new_home))
    assert_data_relocated(cli, owner_client, *stored_data)


def test_data_is_not_relocated_to_unrelated_home(cli, owner_client, home, workspace, stored_data):
    """No data moves, even if the first home is offline and the other has the same session id."""
    log, new_url = stored_data
    other_home = home.with_name("other")
    LogFile(other_home, workspace, log.id, createdAt=1).add_turn("Other prompt", "Other reply")
    offline_home = home.rename(home.with_name("offline"))
    switch_home(cli, other_home)
    assert "Old" not in owner_client.get(log.url).text
    assert owner_client.get(new_url).status_code == 404
    switch_home(cli, offline_home.rename(home))
    assert_data_relocated(cli, owner_client, log, new_url)


def test_rows_stored_under_resolved_path_open_through_link(cli, owner_client, home, stored_data):
    """Release 0.1 stored a linked home under its target's path, as the fixture has done."""
    link = home.with_name("link")
    link.symlink_to(home, target_is_directory=True)
    switch_home(cli, link)
    assert_data_relocated(cli, owner_client, *stored_data)
