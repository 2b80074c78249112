import html
import re
from unittest.mock import patch

import pytest

from quotes import citations
from sessions.composer import quote_index
from sessions.models import Session
from tests.support.logs import LogFile

REPLY = "Take the **lock** first."


def build_quote(dsh_id, body="Why?"):
    passage = citations.Passage(1, 1, 9, 17, citations.build_anchor(1, 1), dsh_id, "**lock**")
    return citations.encode_message([passage], body, "en")


def list_marks(client, dsh_id, start=0, end=1000):
    """Return (quoting session id, range) for each mark in the session `dsh_id`."""
    text = client.get(f"/s/{dsh_id}/quote/", {"start": start, "end": end}).text
    return re.findall(r'href="/s/(.*?)/.*?data-range="(.*?)"', html.unescape(text), re.DOTALL)


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", REPLY)


def test_mark_follows_deletion_undo_and_rewrites(cli, owner_client, log):
    assert list_marks(owner_client, log.id) == []
    log.add_turn(build_quote(log.id), "Because.")
    assert list_marks(owner_client, log.id) == [(log.id, "9:17")]
    assert list_marks(owner_client, log.id, start=2) == []
    prompt_id, reply_id = (cli.find_item_id(log.id, text) for text in ("Why?", "Take the"))
    for item_id, arguments, expected_marks in [
        (prompt_id, ["--delete"], []),
        (prompt_id, ["--text", "No quote."], []),
        (reply_id, ["--text", "No such word."], []),
        (reply_id, ["--text", "A **lock**."], [(log.id, "2:10")]),
    ]:
        cli("edit", log.id, item_id, *arguments)
        assert list_marks(owner_client, log.id) == expected_marks
        cli("undo", log.id)
        assert list_marks(owner_client, log.id) == [(log.id, "9:17")]


def test_marks_cross_forks_and_sessions_without_duplicates(cli, owner_client, log, create_log):
    log.add_turn(build_quote(log.id), "Because.")
    fork_id = cli("fork", log.id)
    assert list_marks(owner_client, log.id) == [(log.id, "9:17")]
    assert list_marks(owner_client, fork_id) == [(fork_id, "9:17")]

    fork_log = LogFile.open_existing(Session.objects.get(dsh_id=fork_id).log_file)
    fork_log.add_turn(build_quote(fork_id), "Again.")
    # This one has an equal first turn, and quotes both its own and that of `log`.
    other_log = create_log().add_turn("U1", REPLY)
    other_log.add_turn(build_quote(other_log.id), "A").add_turn(build_quote(log.id), "A")
    cli("index")
    assert list_marks(owner_client, other_log.id) == [(other_log.id, "9:17")]
    assert [mark[0] for mark in list_marks(owner_client, log.id)] == [log.id, fork_id, other_log.id]

    other_log.path.unlink()
    assert [mark[0] for mark in list_marks(owner_client, log.id)] == [log.id, fork_id]


def test_only_new_and_quoting_prompts_are_read(owner_client, log):
    for turn in range(2, 100):
        log.add_turn(f"U{turn}", "A")
    list_marks(owner_client, log.id)
    log.add_turn(build_quote(log.id), "Because.")
    with patch.object(quote_index, "read_passages", wraps=quote_index.read_passages) as spy:
        assert list_marks(owner_client, log.id) == list_marks(owner_client, log.id) != []
    assert spy.call_count == 3  # once for the index, and once for each request


def test_quote_of_an_unknown_session_marks_only_matching_text(owner_client, create_log):
    for reply, mark_count in [(REPLY, 1), ("An unrelated reply.", 0)]:
        log = create_log().add_turn("U1", reply).add_turn(build_quote("session-unknown"), "A")
        assert len(list_marks(owner_client, log.id)) == mark_count
