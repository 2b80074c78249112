"""Drafts, markers and pastes, through the URLs that the composer uses."""

import html
import json
import re
import time

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from quotes.blockquotes import split_blockquotes
from sessions.composer import drafts
from sessions.models import Session, Upload
from tests.support import dsh_runtime
from tests.support.markup import get_texts_by_class

MARKER = "⟦a.py:1-2⟧"


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "A1")


def get_chip_values(response):
    return [
        html.unescape(value) for value in re.findall(r'name="chip" value="([^"]*)"', response.text)
    ]


def paste_code(owner_client, log, name):
    code = f"src/a.py:1-2\n{name} = 1000000\nprint({name} + 1)"
    return get_chip_values(owner_client.post(f"{log.url}paste/", {"pasted": code}))[0]


def upload_file(owner_client, log, name):
    file = SimpleUploadedFile(name, f"contents of {name}".encode())
    return get_chip_values(owner_client.post(f"{log.url}upload/", {"file": file}))[0]


def load_draft(cli, log):
    return drafts.load_draft(cli.user, Session.objects.get(dsh_id=log.id))[0]


def create_waiting_message(cli, log, text, chip_values):
    """Store a pending message, as if the server was killed before delivery, and return its pk."""
    message = json.dumps({"text": text, "chips": list(map(json.loads, chip_values))})
    session = Session.objects.get(dsh_id=log.id)
    return session.outgoing.create(user=cli.user, nonce=text, message=message, language="en").pk


def test_late_autosave_does_not_restore_sent_message(cli, owner_client, log):
    """A second tab still shows the text, at the revision that was sent."""
    owner_client.post(f"{log.url}draft/", {"text": "Sent", "revision": 0})
    assert owner_client.post(f"{log.url}send/", {"text": "Sent", "revision": 1}).status_code == 200

    owner_client.post(f"{log.url}draft/", {"text": "Sent", "revision": 1})
    assert load_draft(cli, log).text == ""
    owner_client.post(f"{log.url}draft/", {"text": "Sent and more", "revision": 1})
    assert load_draft(cli, log).text == " and more"

    # A repeated submission must not get the revision of a draft that its tab has not seen.
    assert (
        owner_client.post(f"{log.url}send/", {"text": "Sent", "revision": 1}).json()["revision"]
        is None
    )


@pytest.mark.parametrize(
    ("bases", "stored", "local", "expected"),
    [
        (["a"], "a\n\nput back", "a b", "a b\n\nput back"),
        (["a"], "a b\n\nput back", "a b", "a b\n\nput back"),
        (["teh end"], "teh end\n\nput back", "the end", "the end\n\nput back"),
        (["sent"], "", "sent more", " more"),
        (["old"], "other", "old text", "other\n\nold text"),
        (["he", "helo wr"], "helo wr", "hello world", "hello world"),
        (["he", "helo wr"], "he", "hello world", "hello world"),
        (["keep this", "keep"], "keep this", "keep", "keep"),
        ([], "look", "ok", "look\n\nok"),
        ([], "你好", "你好吗", "你好吗"),
        ([], "one\n\ntwo", "two", "one\n\ntwo"),
    ],
)
def test_stale_draft_is_merged(cli, owner_client, log, bases, stored, local, expected):
    """Nothing is lost or repeated, whichever of `bases` reached the server."""
    owner_client.post(f"{log.url}draft/", {"text": stored})
    base_messages = json.dumps([{"text": text} for text in bases])
    owner_client.post(f"{log.url}draft/", {"text": local, "keep": "both", "bases": base_messages})
    assert load_draft(cli, log).text == expected


def test_restore_to_draft_keeps_snapshots_and_attachments_distinct(cli, owner_client, log):
    """Two waiting messages and the draft use one marker for three snapshots."""
    chips = [paste_code(owner_client, log, name) for name in ("draft", "first", "second")]
    files = [upload_file(owner_client, log, f"{name}.txt") for name in ("draft", "first")]
    owner_client.post(f"{log.url}draft/", {"text": f"D {MARKER}", "chip": [chips[0], files[0]]})
    message_pks = [
        create_waiting_message(cli, log, f"F {MARKER}", [chips[1], files[1]]),
        create_waiting_message(cli, log, f"S {MARKER} and {MARKER}", [chips[2]]),
    ]
    for index in range(45):  # unused uploads are deleted once there are over 40
        upload_file(owner_client, log, f"{index}.txt")
    for pk in message_pks:
        assert owner_client.post(f"{log.url}queued/", {"message": pk}).status_code == 200

    draft, snapshot_ids = load_draft(cli, log), [json.loads(chip)["id"] for chip in chips]
    assert re.findall(r"#(q\w+)", draft.body) == [*snapshot_ids, snapshot_ids[2]]
    uploads = Upload.objects.filter(pk__in=draft.upload_ids)
    assert sorted(upload.name for upload in uploads) == ["draft.txt", "first.txt"]


def test_draft_stored_with_colliding_markers_is_repaired(cli, owner_client, log):
    """Release 0.1 stored drafts in which two chips share one marker."""
    chips = [paste_code(owner_client, log, name) for name in ("first", "second")]
    owner_client.post(f"{log.url}draft/", {"text": f"A {MARKER}\n\nB {MARKER}", "chip": chips})
    snapshot_ids = re.findall(r"#(q\w+)", load_draft(cli, log).body)
    assert snapshot_ids == [json.loads(chip)["id"] for chip in chips]


def test_sending_keeps_an_attachment_that_another_draft_uses(cli, owner_client, log, create_log):
    other_log, chip = (
        create_log("other").add_turn("U1", "A1"),
        upload_file(owner_client, log, "shared.txt"),
    )
    owner_client.post(f"{other_log.url}draft/", {"text": "Later", "chip": chip})
    assert owner_client.post(f"{log.url}send/", {"text": "Now", "chip": chip}).status_code == 200
    assert (
        owner_client.post(f"{other_log.url}send/", {"text": "Later", "chip": chip}).status_code
        == 200
    )


def test_marker_without_snapshot_is_rejected_and_other_brackets_are_sent(
    cli, owner_client, log, mock_model
):
    """Both the `send` command and the composer reject it. The draft keeps the text."""
    owner_client.post(
        f"{log.url}paste/", {"pasted": "bin/deploy:2-3\nset -euo pipefail\ncd somewhere"}
    )
    for marker in ("⟦cart.py:7-9⟧", "⟦合计.py:7 #2⟧", "⟦Makefile:3-4⟧", "⟦deploy:2-3⟧"):
        with pytest.raises(SystemExit, match=f"{marker} has no code"):
            cli("send", log.id, f"Review {marker}")
    assert owner_client.post(f"{log.url}send/", {"text": MARKER}).status_code == 400
    assert load_draft(cli, log).text == MARKER
    assert not mock_model.get_requests()

    text = "⟦e⟧ρ = ⟦x + 1⟧, ⟦10:30⟧, ⟦i:2⟧, ⟦⟧ and `⟦cart.py:7-9⟧`"
    text += ", `Review ⟦a.py:1⟧ now`\n```\nMARKER = '⟦a.py:1-2⟧'\n```"
    assert cli("send", log.id, text) == f"echo: {text}"


def test_token_with_missing_snapshot_is_sent_with_warning(cli, owner_client, log):
    """The response's `warning` names the header of the missing snapshot."""
    response = owner_client.post(f"{log.url}send/", {"text": "See @⟦代码引用#qgone0000⟧c.py:3"})
    assert "c.py:3 is gone" in response.json()["warning"]


def test_snapshot_excludes_text_outside_paste(cli, owner_client, log, workspace, mock_model):
    """The selection starts after the indentation, and ends before the password."""
    source = 'class Settings:\r\n    DB_HOST = "db.internal"\r\n    DB_PASSWORD = "Hx7kP2mQ9z"\r\n'
    (workspace / "settings.py").write_bytes(source.encode())
    pasted_text = 'DB_HOST = "db.internal"\n    DB_PASSWORD = '
    (chip,) = get_chip_values(owner_client.post(f"{log.url}paste/", {"pasted": pasted_text}))

    cli("send", log.id, "@⟦代码引用#{id}⟧{header}".format_map(json.loads(chip)))

    request_body = mock_model.get_requests("chat")[-1]["body"]
    assert dsh_runtime.extract_request_texts(request_body)[-2].endswith(f"```\n{pasted_text}\n```")
    assert "Hx7kP2mQ9z" not in json.dumps(request_body)


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le"])
def test_non_utf8_file_is_rejected_with_its_name(owner_client, log, workspace, encoding):
    """H5: no replacement characters reach a snapshot."""
    (workspace / "notes.txt").write_text("# 计算总价\ntotal = 1\n", encoding)
    response = owner_client.post(f"{log.url}paste/", {"mention": "notes.txt"})
    assert response.status_code == 400 and "notes.txt is not UTF-8" in response.text


def test_terminal_output_is_not_parsed_as_blockquote(owner_client, create_log):
    """H6: rEPL prompts and npm's banner start with `>`, but are not blockquotes."""
    texts = [
        ">>> 1 + 1\n2\n>>> exit()",
        "> 1 + 1\n2",
        "> shop@1.0.0 build\n> vite build\n\nerror during build",
        "Why?\n\n> vite build\n\nerror",
    ]
    log = create_log()
    for text in texts:
        log.add_turn(text, "A")
    assert get_texts_by_class(owner_client.get(f"{log.url}rows/").text, "plain") == texts


def test_long_quote_line_is_scanned_in_linear_time():
    start_time = time.process_time()
    split_blockquotes("> " + "a@1" * 100_000)
    assert time.process_time() - start_time < 1


def test_validation_error_names_invalid_field(owner_client, log):
    response = owner_client.post(f"{log.url}draft/", {"text": "a", "revision": "x"})
    assert response.status_code == 400 and "revision" in response.text
