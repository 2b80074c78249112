"""Invariant G, on the server: the index holds the words that rows display, and only those."""

import re
from html.parser import HTMLParser

from config.accounts.models import User
from sessions.catalog.logs import open_log
from sessions.log.fold import fold_log
from sessions.models import Session
from sessions.search import index, queries
from sessions.transcript import display
from sessions.transcript.pagination import has_row
from tests.support.search_samples import EXPECTED_MATCHES, add_sample_turns

INLINE_TAGS = {"span", "a", "em", "strong", "del", "code", "mi", "mo", "msup", "mrow"}
VOID_TAGS = {"br", "hr", "input", "img"}


class RowTextParser(HTMLParser):
    """Collects the text of a row's HTML, without controls and labels."""

    def __init__(self):
        super().__init__()
        self.text, self.skip_stack = "", [False]

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        is_label = {"turn", "badge"} & set((attributes.get("class") or "").split())
        is_control = tag in ("button", "summary") or "data-chrome" in attributes
        self.text += "" if tag in INLINE_TAGS else " "
        if tag not in VOID_TAGS:
            self.skip_stack.append(self.skip_stack[-1] or is_control or bool(is_label))

    def handle_endtag(self, tag):
        self.text += "" if tag in INLINE_TAGS else " "
        self.skip_stack.pop()

    def handle_data(self, data):
        self.text += "" if self.skip_stack[-1] else data


def search_hits(cli, query):
    return queries.search_sessions(cli.user, query, queries.SearchFilters(), 1000).hits


def test_every_displayed_word_is_found_in_its_row(cli, owner_client, create_log):
    """G1: each word and identifier in the HTML of a row has a hit in that row, which marks it."""
    log = add_sample_turns(create_log())
    cli("index")
    items = [item for item in fold_log(log.path).iter_transcript() if item.kind != "ending"]
    word_count = 0
    for item in filter(has_row, items):
        parser = RowTextParser()
        fragment = "row" if item.kind in ("user", "assistant") else "body"
        parser.feed(owner_client.get(f"{log.url}{fragment}/", {"item": item.id, "whole": ""}).text)
        for word in set(re.findall(r"[^\W_]+(?:_[^\W_]+)*", parser.text)):
            hits = search_hits(cli, f'"{word}"')
            row_hits = [hit for hit in hits if hit.item_id in (item.id, item.paired_item_id)]
            assert row_hits, (word, item.label)
            assert word.lower() in "".join(row_hits[0].snippet_parts[1::2]).lower()
            word_count += 1
    assert word_count > 100


def test_snippets_mark_exactly_the_match(cli, create_log):
    """G3: an identifier, a phrase or an accented word is marked whole, and its parts are not."""
    add_sample_turns(create_log())
    cli("index")
    for query, expected_text in EXPECTED_MATCHES.items():
        (hit,) = search_hits(cli, query)
        assert hit.snippet_parts[1::2] == [" ".join(expected_text.split())], query


def test_text_that_no_row_displays_is_not_indexed(cli, create_log):
    """G1: neither hits nor snippets contain JSON escapes, colour codes or markup."""
    add_sample_turns(create_log())
    cli("index")
    for query in ("nMAX_RETRIES", "31mFAILED", "file_path", "hiddenhost", "eacute", "qabcdefgh"):
        assert search_hits(cli, query) == [], query
    assert search_hits(cli, "MAX_RETRIES")[0].snippet == (
        "write src/settings.py import os MAX_RETRIES = 5"
    )
    assert search_hits(cli, "FAILED_CASE")[0].snippet == "1 FAILED_CASE in checkout"


def test_display_edit_is_found_by_its_author_while_it_is_displayed(cli, create_log):
    log_file = create_log().add_turn("U1", "A1")
    cli("index")
    session = Session.objects.get()
    log = open_log(session)
    item = log.outline.first_prompt
    for user, text in ((cli.user, "My wording"), (User.objects.create(username="bo"), "Private")):
        display.set_override(user, session, log, item, display.DisplayOverride(text))
    assert [hit.snippet_parts for hit in search_hits(cli, "in:prompt word")] == [
        ["My ", "word", "ing"]
    ]
    assert search_hits(cli, "in:reply word") == search_hits(cli, "Private") == []
    cli("edit", log_file.id, item.id, "--text", "U2")
    assert cli.run_json("search", "wording") == []


def test_index_of_an_older_format_is_replaced(cli, create_log, settings):
    create_log().add_turn("needle", "A1")
    cli("index")
    old_directory = settings.CACHE_DIR / "search-1"
    index._open_indexes.clear()
    (settings.CACHE_DIR / index.DIRECTORY).rename(old_directory)
    assert len(cli.run_json("search", "needle")) == 1
    assert not old_directory.exists()


def test_lone_surrogate_in_arguments_is_indexed(cli, create_log):
    log = create_log().add_turn("U1", "A1")
    block = {
        "type": "tool-call",
        "id": "c",
        "name": "bash",
        "arguments": '{"command": "ls \\ud83d"}',
    }
    log.buffer_message("assistant/message", {"turn": 1, "step": 2}, "assistant", {}, [block])
    log.flush_rows()
    assert [hit["snippet"] for hit in cli.run_json("search", "ls")] == ["bash ls \ufffd"]
