import json
import threading

import pytest
from django.db import connection

from config.accounts.models import User
from quotes import store, tokens
from quotes.models import Snapshot
from quotes.snapshot_message import CodeSnippet
from tests.support import dsh_runtime


def create_snapshot(user, name, **options):
    return store.save_snapshot(user, CodeSnippet(f"{name}.py:1", f"code of {name}"), **options)


def get_snapshot_names(user):
    return {
        snapshot.header.partition(".")[0] for snapshot in Snapshot.objects.filter_by_owner(user)
    }


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "A1")


def test_lru_eviction_skips_pinned_held_and_other_users_snapshots(cli):
    cli.set_environment(desk_snapshot_count=4)
    user, other_user = cli.user, User.objects.create(username="other")
    create_snapshot(other_user, "foreign")
    Snapshot.objects.filter(pk=create_snapshot(user, "pinned").pk).update(pinned=True)
    create_snapshot(user, "drafted", holder="draft")
    used_snapshot = create_snapshot(user, "used")
    create_snapshot(user, "idle")
    store.load_snapshot(user, used_snapshot.token)

    create_snapshot(user, "new")

    assert get_snapshot_names(user) == {"pinned", "drafted", "used", "new"}
    assert get_snapshot_names(other_user) == {"foreign"}


def test_the_byte_limit_holds_under_concurrent_writers(cli):
    cli.set_environment(desk_snapshot_mb=1)
    user = cli.user

    def write_snapshots():
        for _ in range(10):
            store.save_snapshot(user, CodeSnippet("a.py:1", "x" * 100_000))
        connection.close()

    writers = [threading.Thread(target=write_snapshots) for _ in range(4)]
    for thread_method in (threading.Thread.start, threading.Thread.join):
        for writer in writers:
            thread_method(writer)
    assert Snapshot.objects.get_totals() == (10, 1_000_000)


def test_a_token_is_found_in_the_store_then_the_log_then_the_plugins_file(
    cli, log, mock_model, home
):
    def send_and_get_snapshot_message(token):
        cli("send", log.id, f"See {token}")
        return dsh_runtime.extract_request_texts(mock_model.get_requests()[-1]["body"])[-2]

    token = tokens.format_token(create_snapshot(cli.user, "a").token, "a.py:1")
    assert "code of a" in send_and_get_snapshot_message(token)
    Snapshot.objects.all().delete()
    assert "code of a" in send_and_get_snapshot_message(token)

    file = home / "storages" / "dsh-code-quote" / "snapshots.json"
    file.parent.mkdir(parents=True)
    file.write_text(
        json.dumps(
            {
                "version": 1,
                "entries": {"qplugin01": {"header": "b.py:2", "code": "from the plugin"}},
            }
        )
    )
    assert "from the plugin" in send_and_get_snapshot_message("⟦代码引用#qplugin01|b.py:2⟧")
    assert "[Code snapshot expired]" in send_and_get_snapshot_message(
        tokens.format_token("qgone0000", "c.py:3")
    )


def test_nothing_outside_the_workspace_is_read(owner_client, log, workspace, tmp_path):
    (tmp_path / "outside.txt").write_text("TOP SECRET")
    (workspace / "link.txt").symlink_to(tmp_path / "outside.txt")
    for path in ("../outside.txt", "link.txt", tmp_path / "outside.txt"):
        assert owner_client.post(f"{log.url}paste/", {"mention": path}).status_code == 400
        assert owner_client.get(f"{log.url}file/", {"path": path}).status_code == 400


def test_the_admin_finds_shows_pins_and_evicts(cli, owner_client, log):
    sent_snapshot, unused_snapshot, held_snapshot = (
        create_snapshot(cli.user, "sent"),
        create_snapshot(cli.user, "idle"),
        create_snapshot(cli.user, "drafted", holder="d"),
    )
    cli("send", log.id, tokens.format_token(sent_snapshot.token, sent_snapshot.header))
    changelist = "/admin/quotes/snapshot/"

    page = owner_client.get(changelist, {"q": "of sent"}).text
    assert "idle.py" not in page and f"{log.url}?turn=2" in page and "3 of 10000 snapshots" in page
    assert 'class="line"' in owner_client.get(f"{changelist}{sent_snapshot.pk}/change/").text

    owner_client.post(
        changelist, {"action": "pin_snapshots", "_selected_action": [sent_snapshot.pk]}
    )
    owner_client.post(
        changelist,
        {
            "action": "evict_snapshots",
            "_selected_action": [sent_snapshot.pk, unused_snapshot.pk, held_snapshot.pk],
        },
    )
    assert get_snapshot_names(cli.user) == {"sent", "drafted"}
