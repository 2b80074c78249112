import json
import time
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from config.core.errors import DeskError
from quotes import anchors, citations, pastes, snapshot_message, tokens
from quotes.blockquotes import split_blockquotes
from quotes.citations import Passage
from quotes.plugin_store import read_snapshots
from quotes.snapshot_message import CodeSnippet
from quotes.tokens import SnapshotToken

VECTORS = json.loads((Path(__file__).parents[1] / "data/vectors.json").read_text("utf-8"))
SNAPSHOT_ID = "qmgx3k2p1a7f0"
HEADER = "我引用了以下 1 条回复内容："
CITATION = '\n<citation turn="1" step="1" range="0:1" anchor="a" session="s">\n<quote>'

deterministic = settings(derandomize=True, deadline=None, database=None)
languages = st.sampled_from(["zh", "en"])
markup = [HEADER, CITATION, "</quote>\n</citation>", "\\", "u003c", "\r\n", "```", "\n\n---\n\n"]
text_with_markup = st.lists(st.text() | st.sampled_from([*markup, "[Code snapshot · a]\n"])).map(
    "".join
)


def parametrize_vectors(group):
    cases = VECTORS["groups"][group]
    return pytest.mark.parametrize(
        ("value", "expected"),
        [pytest.param(case["input"], case["expected"], id=case["name"]) for case in cases],
    )


def build_passage(text, turn=1):
    return Passage(turn, 2, 0, len(text), "any <anchor>", "session-1", text)


@parametrize_vectors("citation_encode")
def test_citations_are_encoded(value, expected):
    passages = [Passage(**quote) for quote in value["quotes"]]
    limit = value.get("limit", 20_000)
    assert citations.encode_message(passages, value["body"], value["lang"], limit) == expected


@parametrize_vectors("citation_parse")
def test_citations_are_parsed(value, expected):
    parsed = citations.parse_message(value)
    quotes = [
        {"turn": passage.turn, "start": passage.start, "end": passage.end, "text": passage.text}
        for passage in parsed.passages
    ]
    assert {"quotes": quotes, "body": parsed.body} == expected


@parametrize_vectors("paste")
def test_only_code_under_a_header_is_parsed_as_a_paste(value, expected):
    paste = pastes.parse_paste(value)
    assert (paste and asdict(paste)) == expected


@parametrize_vectors("token_scan")
def test_tokens_are_found(value, expected):
    snapshot_tokens = tokens.deduplicate_tokens(tokens.find_tokens(value))
    assert [{"id": token.id, "header": token.header} for token in snapshot_tokens] == expected


@parametrize_vectors("snapshot_context")
def test_snapshot_message_is_formatted_and_parsed(value, expected):
    snapshot_tokens = [SnapshotToken(**token, start=0, end=0) for token in value["tokens"]]
    snapshots = {
        snapshot_id: CodeSnippet(**code) for snapshot_id, code in value["snapshots"].items()
    }
    assert (
        snapshot_message.format_snapshot_message(snapshot_tokens, snapshots, value["lang"])
        == expected
    )
    assert snapshot_message.parse_snapshot_message(expected or "") == (
        snapshots if snapshot_tokens else {}
    )


@deterministic
@given(st.lists(text_with_markup, min_size=1, max_size=5), st.text().map(str.strip), languages)
def test_any_quoted_text_survives_a_round_trip(texts, body, language):
    passages = tuple(build_passage(text, turn) for turn, text in enumerate(texts))
    message = citations.encode_message(passages, body, language)
    assert citations.parse_message(message) == citations.ParsedMessage(passages, body)


@deterministic
@given(st.lists(text_with_markup, min_size=1, max_size=3), languages)
def test_any_code_round_trips_through_the_snapshot_message(codes, language):
    snapshots = {
        f"{SNAPSHOT_ID}{n}": CodeSnippet("app/[id]/a.py:1", code) for n, code in enumerate(codes)
    }
    snapshot_tokens = [SnapshotToken(snapshot_id, "", 0, 0) for snapshot_id in snapshots]
    assert (
        snapshot_message.parse_snapshot_message(
            snapshot_message.format_snapshot_message(snapshot_tokens, snapshots, language)
        )
        == snapshots
    )


def test_duplicate_quotes_are_merged_and_a_sixth_is_rejected():
    assert citations.encode_message([build_passage("a")] * 6, "", "en").count("<quote>") == 1
    with pytest.raises(DeskError, match="at most 5"):
        citations.encode_message([build_passage(text) for text in "abcdef"], "", "en")


def test_only_a_reply_anchor_names_a_turn_and_step():
    assert anchors.parse_anchor(citations.build_anchor(7, 3)) == anchors.Anchor("reply", 7, 3)
    assert anchors.parse_anchor("tool:7") is None


def test_legacy_message_with_its_fence_in_the_code_is_parsed():
    code = "````\n\n---\n\nmore"
    text = f"【代码引用快照 · a.md:1】\n用户消息中的 ⟦代码引用#{SNAPSHOT_ID}⟧ 是：\n\n````\n{code}\n````"
    assert snapshot_message.parse_snapshot_message(text) == {
        SNAPSHOT_ID: CodeSnippet("a.md:1", code)
    }


def test_stored_header_determines_the_token_end():
    snapshot_id, header = tokens.generate_snapshot_id(), "https://example.com:8443/a.py:7"
    text = f"see {tokens.format_token(snapshot_id, header)} now"
    assert tokens.find_tokens(text, {snapshot_id: header}.get) == [
        SnapshotToken(snapshot_id, header, 4, len(text) - 4)
    ]


def test_unusual_path_is_accepted_if_the_file_exists():
    text = "my notes:1-2\nthe first line\nthe second line"
    assert pastes.parse_paste(text) is None
    assert (
        pastes.parse_paste(text, file_exists=lambda path: path == "my notes").header
        == "my notes:1-2"
    )


@pytest.mark.parametrize(
    ("header", "label", "parts"),
    [
        ("src/cart.py:7-8", "cart.py:7-8", ("src/cart.py", 7, 8)),
        ("C:\\a\\b.cs:4:17", "b.cs:4:17", ("C:\\a\\b.cs", 4, 4)),
        ("notes", "notes", ("notes", 1, 1)),
    ],
)
def test_header_is_parsed_into_label_and_line_range(header, label, parts):
    assert (pastes.format_label(header), pastes.split_header(header)) == (label, parts)


@pytest.mark.parametrize(
    ("body", "quotes", "remainder"),
    [
        ("> a\r\n>\r\n>  b\r\n\r\nWhy?", ["a\n\n b"], "Why?"),
        ("> a\n\n   > b\n\nOne\n\n> c", ["a", "b"], "One\n\n> c"),
        ("````\n```\n> code\n````", [], "````\n```\n> code\n````"),
        (">\n> \nblank\n    > indented\n", [], ">\n> \nblank\n    > indented\n"),
    ],
)
def test_leading_blockquotes_are_split_off(body, quotes, remainder):
    assert split_blockquotes(body) == (quotes, remainder)


def test_valid_plugin_store_entries_are_read(tmp_path):
    entries = {
        SNAPSHOT_ID: {"header": "a.py:1", "code": "a\r\nb\ud83d"},
        "x": {"header": 1},
        "y": None,
    }
    file = tmp_path / "snapshots.json"
    assert read_snapshots(file) == {}
    file.write_text(json.dumps({"version": 1, "entries": entries}), "utf-8-sig")
    assert read_snapshots(file) == {SNAPSHOT_ID: CodeSnippet("a.py:1", "a\nb\ufffd")}


@pytest.mark.parametrize("content", [b"{", b"[]", b"\xff", b'{"entries": 1}'])
def test_invalid_plugin_store_is_empty(tmp_path, content):
    (tmp_path / "snapshots.json").write_bytes(content)
    assert read_snapshots(tmp_path / "snapshots.json") == {}


@pytest.mark.parametrize(
    "unit",
    [
        HEADER + CITATION,
        f"⟦代码引用#{SNAPSHOT_ID}|",
        f"@⟦代码引用#{SNAPSHOT_ID}⟧a",
        "`",
        " ",
        "1",
        ":1",
    ],
)
def test_repetitive_text_is_read_in_linear_time(unit):
    text = unit * (300_000 // len(unit))
    start_time = time.process_time()
    for parse in (
        citations.parse_message,
        split_blockquotes,
        tokens.find_tokens,
        snapshot_message.parse_snapshot_message,
    ):
        parse(text)
    pastes.parse_paste(f"a.py:1\nat {text}x")
    pastes.split_header(text)
    assert time.process_time() - start_time < 2
