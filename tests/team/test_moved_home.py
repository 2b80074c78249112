"""A moved DSH_HOME whose owner is no longer the first administrator."""

import shutil

from sessions.models import Session
from tests.support.homes import switch_home


def get_status_codes(team, url):
    roles = ("owner", "reader", "administrator")
    return [team.create_client(role).get(url).status_code for role in roles]


def test_moved_home_keeps_its_owner(cli, team, home, create_log):
    """The sessions do not pass to the user who is now the first administrator."""
    log = create_log().add_turn("U1", "A1")
    team.update_index()
    team.share_session(log, "reader")
    switch_home(cli, home.rename(home.with_name("new")))
    assert get_status_codes(team, log.url) == [200, 200, 404]


def test_homes_of_different_owners_are_not_merged(cli, team, home, create_log):
    """One user's share does not open another user's copy of the session."""
    log = create_log().add_turn("U1", "A1")
    team.update_index()
    team.share_session(log, "reader")
    switch_home(cli, shutil.copytree(home, home.with_name("copy")))
    shutil.rmtree(home)
    team.update_index()
    assert get_status_codes(team, log.url) == [404, 404, 200]
    assert Session.objects.get(home__owner=team.owner).shares.count() == 1
