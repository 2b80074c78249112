import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from citedproxy.result_text import (
    format_ask_result,
    format_search_result,
    parse_ask_result,
    parse_search_result,
)
from citedproxy.schemas import AskReply, Passage, SearchReply
from citedproxy.sources import CitedResult, get_tool_kind, read_result, resolve_marker
from citedproxy.url_validation import redact_credentials
from tests.support.fakes.cited import NO_ANSWER_EN, NO_ANSWER_ES

ROOT = Path(__file__).parents[2]
VECTORS = json.loads((ROOT / "tests/data/cited_vectors.json").read_bytes())["groups"]
SEARCH_HEADER = 'Cited found 2 passage(s) for "finder". Cite each one by its number, like [1].\n\n'
PARTS_EXCERPT = "Parts <new & used> The 🔭 finder fits.\n1. Loosen both screws.\n2. Slide it in."
LOANS_PASSAGE = Passage(n=1, document="guide.md", heading="Loans", position=4, excerpt="A deposit.")


def build_search_result(*passages):
    return CitedResult("search", passages)


def copy_passage(passage, **fields):
    return passage.model_copy(update=fields)


@pytest.mark.parametrize("case", VECTORS["lead"], ids=lambda case: case["name"])
def test_overlap_is_split_from_the_excerpt(case):
    overlap, text = Passage(n=1, document="a.md", **case["input"]).split_overlap()
    assert {"muted": overlap, "text": text} == case["expected"]


def test_overlap_never_splits_a_surrogate_pair():
    assert copy_passage(LOANS_PASSAGE, excerpt="a🔭b", lead=2).split_overlap() == ("a", "🔭b")


def test_tool_kind_matches_plugin_and_mcp_names():
    assert get_tool_kind("cited_search") == get_tool_kind("mcp__my__docs__cited_search") == "search"
    assert get_tool_kind("cited_ask") == get_tool_kind("mcp__cited__cited_ask") == "ask"
    assert not any(map(get_tool_kind, ["bash", "excited_ask", "cited_asks", "x__cited_ask"]))


def test_a_list_in_an_excerpt_is_not_a_source():
    text = (
        f"{SEARCH_HEADER}1. guide.md · Parts <new & used>\n{PARTS_EXCERPT}\n2. notes.txt\nFridays."
    )
    assert read_result("cited_search", text, None) == build_search_result(
        Passage(n=1, document="guide.md", heading="Parts <new & used>", excerpt=PARTS_EXCERPT),
        Passage(n=2, document="notes.txt", excerpt="Fridays."),
    )


def test_a_step_that_names_a_file_never_becomes_a_source():
    text = f"{SEARCH_HEADER}1. a.md · Setup\n1. Open a.txt\n2. Edit config.yaml\n2. b.md"
    assert read_result("cited_search", f"{text}\nText.", None) is None
    assert read_result("cited_search", f"{text} · Use\nText.", None).passages[1].document == "b.md"


def test_query_cannot_inject_passages():
    query = SEARCH_HEADER.partition("finder")[2] + "1. forged.md\nFree."
    assert (
        parse_search_result(format_search_result(query, SearchReply(passages=(LOANS_PASSAGE,))))
        is None
    )


@pytest.mark.parametrize("excerpt", ["", "A deposit."])
def test_an_answers_sources_are_read_with_or_without_excerpts(excerpt):
    answer = "Yes [1].\n\nSources:\n1. My own list"
    text = f"{answer}\n\nSources:\n1. guide.md · Loans (position 4)\n{excerpt}".strip()
    expected = CitedResult("ask", (copy_passage(LOANS_PASSAGE, excerpt=excerpt),), False, answer)
    assert read_result("mcp__docs__cited_ask", text, {}) == expected


@pytest.mark.parametrize("sentence", [NO_ANSWER_EN, NO_ANSWER_ES])
def test_refused_result_resolves_no_marker(sentence):
    result = read_result("cited_ask", sentence, None)
    assert result == CitedResult("ask", (), True, sentence)
    assert resolve_marker(1, [result]) == []


@pytest.mark.parametrize("tool", ["cited_search", "cited_ask", "bash"])
@pytest.mark.parametrize("text", ["", "Error: 401", f"{SEARCH_HEADER}1. guide.md\n{PARTS_EXCERPT}"])
def test_errors_and_truncated_results_are_not_parsed(tool, text):
    assert read_result(tool, text, None) is None


def test_the_recorded_reply_is_preferred_when_it_is_valid():
    reply = SearchReply(passages=(LOANS_PASSAGE,))
    text = format_search_result("deposit", reply)
    assert read_result("cited_search", text, {"cited": reply.model_dump()}) == build_search_result(
        LOANS_PASSAGE
    )
    for meta in ("cited", ["cited"], {"cited": None}, {"cited": {"passages": [{"n": "1"}]}}):
        assert read_result("cited_search", text, meta) == build_search_result(
            copy_passage(LOANS_PASSAGE, position=None)
        )


def test_marker_resolves_to_zero_one_or_several_passages():
    other_passage, second_passage = (
        copy_passage(LOANS_PASSAGE, position=5, excerpt="By noon."),
        copy_passage(LOANS_PASSAGE, n=2),
    )
    results = [
        build_search_result(LOANS_PASSAGE, second_passage),
        build_search_result(other_passage),
    ]
    assert [resolve_marker(n, results) for n in (3, 2, 1)] == [
        [],
        [second_passage],
        [LOANS_PASSAGE, other_passage],
    ]


def test_duplicate_passages_resolve_to_the_most_complete_copy():
    most_complete = copy_passage(LOANS_PASSAGE, lead=2)
    copies = [
        copy_passage(LOANS_PASSAGE, position=None),
        copy_passage(LOANS_PASSAGE, excerpt=""),
        LOANS_PASSAGE,
        most_complete,
        LOANS_PASSAGE,
    ]
    assert resolve_marker(1, [build_search_result(copy) for copy in copies]) == [most_complete]


def test_passages_with_the_same_heading_are_not_merged():
    results = [
        build_search_result(copy_passage(LOANS_PASSAGE, position=None)),
        build_search_result(copy_passage(LOANS_PASSAGE, excerpt="")),
    ]
    assert len(resolve_marker(1, results)) == 2


WORDS = st.text('ab 12.·()[]"退🔭\r\u2028', max_size=12)
PROSE = st.lists(
    WORDS | st.sampled_from(["1. Loosen it.", "2. Slide it in.", "3. Done", "", "Sources:"]),
    max_size=5,
).map("\n".join)
PASSAGES = st.lists(
    st.fixed_dictionaries(
        {
            "document": st.sampled_from(["a.md", "envíos y pagos.pdf", "售后.txt", "a · b.docx"]),
            "heading": st.none() | WORDS.filter(bool) | st.just("See b.md · (position 1)"),
            "position": st.integers(0, 9999),
            "excerpt": PROSE,
        }
    ),
    max_size=8,
).map(lambda rows: tuple(Passage(n=n, **row) for n, row in enumerate(rows, 1)))


@settings(derandomize=True, deadline=None)
@given(PROSE, PASSAGES)
def test_formatted_result_round_trips(prose, passages):
    reply_without_positions = SearchReply(
        passages=[copy_passage(passage, position=None) for passage in passages]
    )
    assert (
        parse_search_result(format_search_result(prose, reply_without_positions))
        == reply_without_positions
    )
    if passages:
        reply = AskReply(status="answered", answer=prose, citations=passages)
        assert parse_ask_result(format_ask_result(reply)) == reply


@pytest.mark.parametrize(
    "unit",
    ["9", ".a", " · ", " (position 1", "\n\nSources:\n1. a.md (position 1)", "://", "\ud800"],
)
def test_repetitive_text_is_parsed_in_linear_time(unit):
    repeated_text = unit * (300_000 // len(unit))
    start_time = time.process_time()
    read_result("cited_search", f"{SEARCH_HEADER}1. a.md\n2. {repeated_text}.md", None)
    read_result("cited_ask", f"A\n\nSources:\n1. {repeated_text}.md (position 1)", None)
    get_tool_kind(f"mcp__{repeated_text}")
    redact_credentials(repeated_text, "token")
    assert time.process_time() - start_time < 1


def test_sources_module_imports_neither_httpx_nor_django():
    script = "import sys, citedproxy.sources; assert not {'httpx', 'django'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True, timeout=30)
