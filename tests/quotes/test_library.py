"""The Snapshots page."""

import html
import re

import pytest

from config.accounts.models import User
from quotes import library, store, tokens
from quotes.models import Snapshot
from quotes.snapshot_message import CodeSnippet
from sessions.composer import drafts
from sessions.composer.chips import DraftMessage
from sessions.models import OutgoingMessage, Session


@pytest.fixture
def log(create_log, owner_client):
    log = create_log().add_turn("U1", "A1").write_title("Checkout")
    owner_client.get(log.url)
    return log


def create_snapshot(user, header, code="pass", **options):
    return store.save_snapshot(user, CodeSnippet(header, code), **options)


def list_headers(client, **params):
    return re.findall(r"<b>(.*?)</b>", client.get("/snapshots/", params).text)


def post_action(client, snapshot, action):
    return client.post("/snapshots/action/", {"id": snapshot.token, "action": action})


def test_a_user_searches_pins_and_deletes_only_their_own(cli, owner_client):
    assert "No snapshots yet" in owner_client.get("/snapshots/").text
    cart = create_snapshot(cli.user, "src\\cart.py:1", "x\n" * 500 + "折扣 = MAX_RATE <script>")
    create_snapshot(cli.user, "tax.py:2", "MAXxRATE")
    foreign = create_snapshot(User.objects.create(username="other"), "foreign.py:1", "MAX_RATE")

    assert list_headers(owner_client) == ["tax.py:2", cart.header]
    for query in ("max_rate", "折扣", "src/cart 折扣", cart.token):
        assert list_headers(owner_client, q=query) == [cart.header]
    assert "折扣 = MAX_RATE &lt;script&gt;" in owner_client.get("/snapshots/", {"q": "折扣"}).text
    assert "No snapshot matches" in owner_client.get("/snapshots/", {"q": "%\0"}).text
    assert "折扣" in owner_client.get("/snapshots/code/", {"id": cart.token}).text
    assert "MAX" not in owner_client.get("/snapshots/code/", {"id": foreign.token}).text

    assert 'aria-pressed="true"' in post_action(owner_client, cart, "pin").text
    assert list_headers(owner_client, pinned=1) == [cart.header]
    for snapshot in (cart, foreign):
        post_action(owner_client, snapshot, "delete")
    assert {*Snapshot.objects.values_list("header", flat=True)} == {"tax.py:2", foreign.header}


def test_pages_have_a_constant_query_count(cli, owner_client, django_assert_max_num_queries):
    for number in range(library.PAGE_SIZE + 1):
        create_snapshot(cli.user, f"a.py:{number + 1}")
    with django_assert_max_num_queries(10):
        assert "?q=pass&amp;page=2" in owner_client.get("/snapshots/", {"q": "pass"}).text
    assert list_headers(owner_client, q="pass", page=2) == ["a.py:1"]


def test_a_snapshot_in_an_unsent_message_is_not_deleted(cli, owner_client, log):
    user, session = cli.user, Session.objects.get()
    snapshot = create_snapshot(user, "a.py:1")
    page = html.unescape(owner_client.get("/snapshots/").text)
    chip = re.search(r'name="chip" value="(\{.*?\})"', page)[1]
    owner_client.post("/carry/", {"chip": chip, "to": session.pk})
    message = drafts.load_draft(user, session)[0]
    assert message.snapshot_ids == {snapshot.token}

    response = post_action(owner_client, snapshot, "delete")
    assert response.status_code == 409
    assert all(text in response.text for text in ("Not deleted", "In a draft", "Checkout", log.url))

    drafts.save_draft(user, session, DraftMessage())
    OutgoingMessage.objects.create(user=user, session=session, message=message.model_dump_json())
    assert "In a waiting message" in post_action(owner_client, snapshot, "delete").text

    OutgoingMessage.objects.all().delete()
    store.set_holds(user, drafts.get_holder_id(user, session), [snapshot.token])  # an undone paste
    assert post_action(owner_client, snapshot, "delete").status_code == 200
    assert not Snapshot.objects.exists()


def test_a_sent_snapshot_links_to_its_session_which_keeps_a_copy(cli, owner_client, log):
    snapshot = create_snapshot(cli.user, "a.py:1", "retained_code")
    cli("send", log.id, tokens.format_token(snapshot.token, snapshot.header))
    Session.objects.update(name="Renamed")
    page = owner_client.get("/snapshots/").text
    assert f'href="{log.url}?turn=2">Renamed<' in page and "Checkout" not in page
    post_action(owner_client, snapshot, "delete")
    assert "retained_code" in owner_client.get(f"{log.url}snapshot/", {"id": snapshot.token}).text
