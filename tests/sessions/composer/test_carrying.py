import json
import re

from quotes import store
from quotes.snapshot_message import CodeSnippet
from sessions.composer import drafts, passages
from sessions.models import Session

CHIP = passages.create_document_chip("guide.pdf", "Take the lock first.")
HTMX_HEADERS = {"HX-Request": "true"}


def list_titles(client, **params):
    return re.findall(r'<span class="grow">(.*?)</span>', client.get("/carry/", params).text)


def test_picker_searches_and_omits_archived_sessions_and_subagents(cli, owner_client, create_log):
    """H10: every session can be found, and the default list has only active conversations."""
    oldest_log = create_log(cwd="D:\\work\\Billing").add_turn("修复 100% 的发票", "A")
    source_log = create_log().add_turn("Source", "A")
    archived_log = create_log().add_turn("Old invoices", "A")
    create_log(origin="subagent", parentSession=source_log.id).add_turn("Scan invoices", "A")
    for index in range(22):
        create_log().add_turn(f"Task {index}", "A")
    cli("index")
    Session.objects.filter(dsh_id=archived_log.id).update(dsh_archived=True)
    source = {"from": Session.objects.get(dsh_id=source_log.id).pk}

    assert len(list_titles(owner_client, **source)) == 20
    assert len(list_titles(owner_client, limit=40, **source)) == 23
    for query in ("发票", "billing 修复", "%"):
        assert list_titles(owner_client, q=query) == ["修复 100% 的发票"], oldest_log.id
    assert list_titles(owner_client, q="invoices") == list_titles(owner_client, q="a\0") == []
    assert set(list_titles(owner_client, q="invoices", all="on")) == {
        "Old invoices",
        "Scan invoices",
    }


def test_chip_is_copied_to_a_new_session(cli, owner_client, workspace):
    """H10: a new session is a destination, and an invalid directory creates none."""
    fields = {"chip": CHIP.model_dump_json(), "cwd": workspace / "missing"}
    response = owner_client.post("/carry/", fields, headers=HTMX_HEADERS)
    assert (response.status_code, Session.objects.count()) == (400, 0)
    assert 'role="alert"' in response.text

    response = owner_client.post("/carry/", fields | {"cwd": workspace})
    session = Session.objects.get()
    assert (response.url, session.cwd) == (session.get_absolute_url(), str(workspace))
    assert drafts.load_draft(cli.user, session)[0].chips == (CHIP,)


def test_code_chips_get_distinct_markers_and_are_copied_once(cli, owner_client, create_log):
    create_log().add_turn("Target", "A")
    cli("index")
    session = Session.objects.get()
    snapshot_ids = [
        store.save_snapshot(cli.user, CodeSnippet("src/a.py:1", code)).token for code in "xy"
    ]

    def copy_snapshot(snapshot_id):
        chip = json.dumps({"type": "code", "id": snapshot_id, "header": "src/a.py:1"})
        return owner_client.post("/carry/", {"to": session.pk, "chip": chip}).status_code

    assert [copy_snapshot(snapshot_id) for snapshot_id in snapshot_ids * 2] == [302] * 4
    assert copy_snapshot("qmissing00") == 400
    message = drafts.load_draft(cli.user, session)[0]
    assert message.text.split("\n\n") == ["⟦a.py:1⟧ ", "⟦a.py:1 #2⟧ "]
    assert [chip.id for chip in message.chips] == snapshot_ids
