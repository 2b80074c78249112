"""Removing a secret also removes it from the snapshot tables."""

import pytest

from config.accounts.models import User
from quotes import store, tokens
from quotes.models import Snapshot, SnapshotUse
from quotes.origins import Origin
from quotes.snapshot_message import CodeSnippet
from sessions.catalog import discovery
from sessions.projection import redacting
from tests.support.markers import KEY, find_fragments, post_fork


@pytest.mark.parametrize("is_fork", [False, True])
def test_secret_is_removed_from_the_title_of_a_use(cli, owner_client, create_log, is_fork):
    """The use's URL has a `turn` parameter. A teammate's use has another script prefix too."""
    log = create_log().add_turn(f"Rotate {KEY}", "A1")
    snapshot = store.save_snapshot(cli.user, CodeSnippet("a.py:1", "pass"))
    cli("send", log.id, tokens.format_token(snapshot.token, snapshot.header))
    use = SnapshotUse.objects.get()
    assert find_fragments(use.title)
    teammate = User.objects.create(username="teammate")
    store.save_snapshot(teammate, CodeSnippet("a.py:1", "pass"), token=snapshot.token)
    store.record_use(teammate, [snapshot.token], f"/desk{use.url}", use.title)

    if is_fork:
        post_fork(owner_client, log.url, secret=KEY)
    else:
        redacting.redact_in_place(cli.user, discovery.get_visible_session(cli.user, log.id), KEY)

    titles = SnapshotUse.objects.values_list("title", flat=True)
    assert [find_fragments(title) or None for title in titles] == [None, None]


def test_secret_is_removed_from_the_snapshot_that_an_update_replaced(
    cli, owner_client, create_log, workspace
):
    file, log = workspace / "settings.py", create_log().add_turn(f"Rotate {KEY}", "A1")
    file.write_text(f"DEBUG = False\nKEY = '{KEY}'\n")
    owner_client.post(f"{log.url}paste/", {"mention": "settings.py"})
    old_id = Snapshot.objects.get().token
    file.write_text(f"DEBUG = True\nKEY = '{KEY}'\n")
    owner_client.post(f"{log.url}snapshot/update/", {"id": old_id})
    new_token = tokens.format_token(Snapshot.objects.exclude(token=old_id).get().token, "")
    owner_client.post(f"{log.url}draft/", {"text": new_token, "revision": 0})
    other_origin = Origin(workspace=f"{workspace.resolve()}-other")
    store.save_snapshot(cli.user, CodeSnippet("other.py:1", KEY), origin=other_origin)

    redacting.redact_in_place(cli.user, discovery.get_visible_session(cli.user, log.id), KEY)

    assert Snapshot.objects.get(token=old_id).code == "DEBUG = False\nKEY = ''"
    assert Snapshot.objects.get(code__contains=KEY).header == "other.py:1"
