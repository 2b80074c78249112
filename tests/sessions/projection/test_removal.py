"""Removed text is absent from later requests, and from the log of a clean fork."""

import io
import json
import re

import pytest

from quotes import tokens
from quotes.models import Snapshot
from sessions.catalog import discovery
from sessions.composer import drafts
from sessions.composer.chips import DraftMessage
from sessions.log import layout
from tests.support import dsh_runtime
from tests.support.fakes.responses_model import MockResponsesModel
from tests.support.logs import build_step, build_text_blocks
from tests.support.markers import (
    KEY,
    OTHER_KEY,
    PEM,
    PEM_LINES,
    find_fragments,
    post_fork,
    read_log_bytes,
    store_file,
)
from tests.support.server import wait_until


def get_last_request(mock_model):
    return json.dumps(mock_model.get_requests("chat")[-1]["body"])


def pipe_input(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))


def find_snapshot_id(cli, session_id):
    prompts = (item["text"] for item in cli.run_json("show", session_id)["items"])
    return next(token.id for prompt in prompts for token in tokens.find_tokens(prompt))


def test_clean_fork_cannot_resolve_original_snapshot(
    cli, owner_client, create_log, workspace, mock_model, home
):
    """Neither the popover nor Retry finds the secret in Desk's store."""
    (workspace / "settings.py").write_text(f"DEBUG = False\nKEY = '{KEY}'\n")
    log = create_log().add_turn("U1", "A1")
    chip = owner_client.post(f"{log.url}paste/", {"mention": "settings.py"}).text
    snapshot_id = re.search(r"\bq[a-z0-9]{12}\b", chip)[0]
    cli("send", log.id, f"Check {tokens.format_token(snapshot_id, 'settings.py:1-2')}")
    assert KEY in get_last_request(mock_model)

    fork_id = post_fork(owner_client, log.url, secret=KEY)
    # This stores the original snapshot again.
    post_fork(owner_client, log.url, turn=2, resend=1)
    popover = owner_client.get(
        f"/s/{fork_id}/snapshot/", {"id": find_snapshot_id(cli, fork_id)}
    ).text
    assert "DEBUG" in popover and not find_fragments(popover)

    owner_client.post(f"{log.url}edit/stage/", {"secret": KEY})
    # Retry in the clean fork; then Retry in the parent, with the removal staged.
    for url, fields in ((f"/s/{fork_id}/", {}), (log.url, {"staged": 1})):
        request_count = len(mock_model.get_requests("chat"))
        post_fork(owner_client, url, turn=2, retry=1, **fields)
        wait_until(lambda count=request_count: len(mock_model.get_requests("chat")) > count, 120)
        assert "DEBUG = False" in get_last_request(mock_model)
        assert not find_fragments(get_last_request(mock_model))


def test_a_clean_fork_keeps_the_parents_draft_and_pinned_snapshot(
    cli, owner_client, create_log, workspace
):
    (workspace / "settings.py").write_text(f"DEBUG = False\nKEY = '{KEY}'\n")
    log = create_log().add_turn("U1", "A1")
    owner_client.post(f"{log.url}paste/", {"mention": "settings.py"})
    snapshot = Snapshot.objects.get()
    Snapshot.objects.update(pinned=True)
    cli("send", log.id, f"Check {tokens.format_token(snapshot.token, 'settings.py:1-2')}")
    user, session = snapshot.owner, discovery.get_visible_session(snapshot.owner, log.id)
    drafts.save_draft(user, session, DraftMessage(text=f"Rotate {KEY}"))

    preview = owner_client.post(f"{log.url}edit/stage/", {"secret": KEY}).text
    assert "<li>The draft</li><li>The snapshot settings.py:1-2</li>" in preview
    fork_id = post_fork(owner_client, log.url, turn=2, resend=1, staged=1)

    assert drafts.load_draft(user, session)[0].text == f"Rotate {KEY}"
    assert Snapshot.objects.get(pk=snapshot.pk).code == snapshot.code
    (new_id,) = drafts.load_draft(user, discovery.get_visible_session(user, fork_id))[
        0
    ].snapshot_ids
    assert Snapshot.objects.get(token=new_id).code == snapshot.code.replace(KEY, "")
    assert "The draft in the original session" in owner_client.get(f"/s/{fork_id}/").text


def test_a_key_that_was_read_with_line_numbers_is_removed(
    cli, owner_client, create_log, workspace, mock_model, home
):
    """Covers removal in a fork and in place."""
    (workspace / "id.pem").write_bytes(f"# deploy\n{PEM}\n".replace("\n", "\r\n").encode())
    log = create_log().add_turn("U1", "A1")
    calls = [
        {"name": "read", "arguments": {"file_path": "id.pem"}},
        {"name": "grep", "arguments": {"pattern": re.escape(PEM_LINES[1][:3])}},
    ]
    mock_model.enqueue_replies({"tool_calls": calls}, "Read.")
    cli("send", log.id, "Read the key")
    assert f"3: {PEM_LINES[0]}" in get_last_request(mock_model)

    fork_id = post_fork(owner_client, log.url, secret=PEM.replace("\n", "\r\n"))
    assert not find_fragments(read_log_bytes(home, fork_id))
    assert "The workspace file id.pem" in owner_client.get(f"/s/{fork_id}/").text

    assert owner_client.post(f"{log.url}edit/stage/", {"secret": PEM}).status_code == 200
    assert owner_client.post(f"{log.url}edit/apply/").status_code == 200
    cli("send", log.id, "U3")
    assert "1: # deploy" in get_last_request(mock_model) and not find_fragments(
        get_last_request(mock_model)
    )


def test_two_secrets_of_one_message_are_both_removed(cli, owner_client, create_log, home):
    """Both secrets are removed from the fork's log and from its title."""
    log = (
        create_log()
        .add_turn(f"{KEY} and {OTHER_KEY} are mine", "A1")
        .write_title(f"{KEY} and", "provider")
    )
    for secret in (KEY, OTHER_KEY):
        owner_client.post(f"{log.url}edit/stage/", {"secret": secret})
    fork_id = post_fork(owner_client, log.url, staged=1)
    assert not find_fragments(read_log_bytes(home, fork_id), KEY, OTHER_KEY)
    assert cli.get_context_texts(fork_id) == [" and  are mine", "A1"]


def test_attachment_with_secret_is_omitted(cli, owner_client, create_log, home):
    """Files match by name or by content in any encoding. An archive is retained and reported."""
    attachments = [
        store_file(home, "prod.env", f"KEY={KEY}\r\n".encode("utf-16")),
        store_file(home, f"{KEY}.txt", b"empty"),
        store_file(home, "notes.txt", b"notes"),
        store_file(home, "backup.zip", b"PK\3\4compressed"),
    ]
    log = create_log().add_turn([*build_text_blocks("See these"), *attachments], "A1")
    fork_id = post_fork(owner_client, log.url, secret=KEY)
    assert re.findall(rb'"name":"([^"]*)"', read_log_bytes(home, fork_id))[-2:] == [
        b"notes.txt",
        b"backup.zip",
    ]
    digest = attachments[0]["attachment"]["attachmentId"].encode()
    assert digest not in read_log_bytes(home, fork_id)
    page = owner_client.get(f"/s/{fork_id}/").text
    assert "The attachment prod.env, in DSH" in page and not find_fragments(page)
    assert "The attachment backup.zip, which cannot be searched" in page


def test_rewritten_thinking_replaces_the_providers_reasoning_item(
    cli, owner_client, create_log, home
):
    """The Responses API is sent `replayState` in place of the thinking's text."""
    with MockResponsesModel() as provider:
        vendor = {"api": "openai-responses", "baseURL": provider.url, "models": [{"id": "big"}]}
        providers = {"vendor": vendor | {"apiKeyEnv": "VENDOR_KEY"}}
        rows = [*dsh_runtime.OFFLINE_ROWS, {"id": "llm-pi-ai", "config": {"providers": providers}}]
        (home / "cordis.patch.yml").write_text(json.dumps(rows))
        credentials = {"version": 1, "refs": {"VENDOR_KEY": "mock-key"}}
        (home / ".credentials.yaml").write_text(json.dumps(credentials))
        log = create_log().add_turn("U1", "A1")
        provider.reasoning = f"Old thought about {KEY}"
        cli("send", log.id, "U2", "--model", "vendor/big")
        provider.reasoning = "Later thought"
        cli("send", log.id, "U3")
        assert KEY in provider.bodies[-1]

        fork_id = post_fork(owner_client, log.url, secret=KEY)
        assert not find_fragments(read_log_bytes(home, fork_id))
        assert b"encrypted-" not in read_log_bytes(home, fork_id)

        cli("edit", log.id, cli.find_item_id(log.id, "Old thought"), "--text", "New thought")
        cli("send", log.id, "U4")
        assert "New thought" in provider.bodies[-1] and "Old thought" not in provider.bodies[-1]
        assert provider.bodies[-1].count("encrypted-") == 1  # of the reply to U3

        cli("undo", log.id)
        cli("send", log.id, "U5")
        assert "Old thought" in provider.bodies[-1]


def test_fork_title_and_parent_link_omit_text_removed_from_first_prompt(
    cli, owner_client, create_log, home
):
    """Covers each title source, and a deleted, rewritten or resent prompt."""
    excerpt = f"My key is {KEY}"[:39]
    for source, title, change, expected_title in [
        ("fallback", excerpt, {"action": "delete-turn"}, "Second prompt"),
        ("fallback", excerpt, {"action": "rewrite", "text": "No key here"}, "No key here"),
        ("user", excerpt, {"action": "rewrite", "text": "No key here"}, "No key here"),
        ("provider", f"Using {KEY[:20]}", {"action": "delete-turn"}, "Second prompt"),
        ("provider", "Key rotation", {"action": "rewrite", "text": "My key is X"}, "My key is X"),
    ]:
        log = create_log().add_turn(f"My key is {KEY}", "A1").add_turn("Second prompt", "A2")
        log.write_title(title, source)
        owner_client.post(
            f"{log.url}edit/stage/", change | {"item": cli.find_item_id(log.id, "My key")}
        )
        fork_id = post_fork(owner_client, log.url, staged=1)
        assert cli.run_json("show", fork_id)["title"] == f"Turn 1 · {expected_title}"
        rows = owner_client.get(f"/s/{fork_id}/rows/", {"from": 0}).text
        assert "Fork of" in rows and not find_fragments(rows)
        assert not find_fragments(read_log_bytes(home, fork_id))
        assert not find_fragments(read_log_bytes(home, post_fork(owner_client, log.url, turn=1)))

    assert (
        "Key rotation</a>" in owner_client.get(f"/s/{cli('fork', log.id)}/rows/", {"from": 0}).text
    )


@pytest.mark.parametrize(
    "mistyped_secret",
    [KEY[:-1] + "X", KEY.replace("Rb4", "Rb5"), "Tr0ub4dor$3xyZ", f"{KEY}x", f"x{KEY}"],
)
def test_a_mistyped_secret_is_an_error_and_makes_no_fork(
    cli, owner_client, create_log, home, monkeypatch, mistyped_secret
):
    """Covers the fork view and the `redact` command."""
    log = create_log().add_turn(f"Use {KEY} or Tr0ub4dor$3xyz", f"Using {KEY[:12]}...")
    response = owner_client.post(f"{log.url}fork/", {"secret": mistyped_secret})
    assert response.status_code == 400 and "does not hold that text" in response.text
    for options in ([], ["--fork"]):
        pipe_input(monkeypatch, mistyped_secret.encode())
        with pytest.raises(SystemExit, match="does not hold that text"):
            cli("redact", log.id, *options)
    assert list(layout.iter_logs(home)) == [log.path]


def test_fork_that_fails_verification_is_not_created(cli, create_log, home, tmp_path, monkeypatch):
    log = create_log(cwd=tmp_path / KEY).add_turn(f"Use {KEY}", "A1")
    pipe_input(monkeypatch, KEY.encode())
    with pytest.raises(SystemExit, match=r"No fork was made.*workspace's path"):
        cli("redact", log.id, "--fork")
    assert list(layout.iter_logs(home)) == [log.path]


def test_redact_reads_stdin_and_can_be_undone(cli, create_log, mock_model, home, monkeypatch):
    write_call = ("write", {"file_path": "id.pem", "content": PEM}, "Created", {"diff": OTHER_KEY})
    log = (
        create_log()
        .add_turn(PEM, build_step("Saving", calls=[write_call]), "Saved")
        .add_turn("U2", "A2")
    )
    original_context = cli.get_context_texts(log.id)

    for content in (f"\ufeff{PEM}\n".replace("\n", "\r\n").encode(), f"{PEM}\n".encode("utf-16")):
        pipe_input(monkeypatch, content)
        assert "changing 2 items" in cli("redact", log.id)
        assert "Not removed from: This session's log" in cli.stderr
        assert cli.get_context_texts(log.id)[:3] == [
            "…",
            "Saving",
            'write {"file_path": "id.pem", "content": ""}',
        ]
        cli("undo", log.id)
        assert cli.get_context_texts(log.id) == original_context

    pipe_input(monkeypatch, OTHER_KEY.encode())
    with pytest.raises(SystemExit, match="add --fork"):
        cli("redact", log.id)

    for word in ("file_path", "write", "text"):  # also keys and constants of the log format
        short_log = create_log().add_turn(f"The {word} is", build_step(calls=[write_call]), "Saved")
        pipe_input(monkeypatch, word.encode())
        context = cli.get_context_texts(cli("redact", short_log.id, "--fork"))
        assert context == ["The  is", *cli.get_context_texts(short_log.id)[1:]]
