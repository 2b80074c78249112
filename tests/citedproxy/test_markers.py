import html
import re

import pytest

from citedproxy.schemas import Passage
from citedproxy.sources import CitedResult
from sessions.markdown.render import render_markdown
from sessions.transcript.sources import render_marker
from tests.support.logs import build_step

PASSAGES = (
    Passage(n=1, document="shipping.md", excerpt="We ship daily. Shipping costs 8 <b>euros</b>."),
    Passage(n=2, document="returns.md", excerpt="Returns take 30 days. Keep the receipt.", lead=8),
)


def render_reply(source):
    results = [CitedResult("search", PASSAGES)]
    return render_markdown(source, marker=lambda marker: render_marker(marker, results))


def list_markers(source):
    matches = re.findall(r'class="marker( [^"]*)?"[^>]*>([^<]*)', render_reply(source))
    return [label + state for state, label in matches]


@pytest.mark.parametrize(
    ("source", "expected_markers"),
    [
        ("Yes [1, 9].", ["1", "9 unsupported"]),
        ("Yes [8-9], [1–2] and [2-3].", ["[8-9] unsupported", "[1–2]", "[2-3] mismatched"]),
        ("可以【1】［2］[1、9]。", ["【1】", "［2］", "1", "9 unsupported"]),
        ("Yes[1][9].", ["[1]", "[9] unsupported"]),
        ("Use items[0], then items[1].", []),
        ("Read sys.argv[1], my_list[2], grid[0][1] and rows[2].name.", []),
        ("Take items[5] next.", []),
        ("Take items[1] next [2].", ["[2]"]),
        ("In [0, 1], [404], [2020-2024], [1,000] or [9-1].", []),
    ],
)
def test_groups_are_checked_and_subscripts_are_text(source, expected_markers):
    """H11: each number of a group or range is resolved, and items[0] is not a citation."""
    assert list_markers(source) == expected_markers
    markup = re.sub("(?s)<template>.*?</template>", "", render_reply(source))
    assert html.unescape(re.sub("<[^>]*>", "", markup)) == source


@pytest.mark.parametrize(
    ("source", "expected_markers"),
    [
        ("It is **8** euros [1]. It is 9 euros [1].", ["[1]", "[1] mismatched"]),
        ("It is 9 euros. [1] It is 8 euros.[1]", ["[1] mismatched", "[1]"]),
        ("Step 7 is next. It is 8 euros [1] and takes 30 days [2].", ["[1]", "[2]"]),
        ("运费9欧元。[1]退货三十天[2]。", ["[1] mismatched", "[2]"]),
        ("# 2026\n\n7. It is 8 euros [1]\r\n8. 31 days [2]", ["[1]", "[2] mismatched"]),
        ("| a | b |\n|-|-|\n| 9 € | [1] |\n| 8 € | [1] |", ["[1] mismatched", "[1]"]),
        ("See https://example.com/77 for 8 euros [1].", ["[1]"]),
    ],
)
def test_marker_is_checked_against_its_own_sentence(source, expected_markers):
    assert list_markers(source) == expected_markers


def test_popover_highlights_the_best_sentence_and_escapes_text():
    markup = render_reply('Shipping is "<i>free" [1]. A return takes a month [2].')
    assert re.findall("<mark>(.*?)</mark>", markup) == [
        "Shipping costs 8 &lt;b&gt;euros&lt;/b&gt;.",
        "Returns ",
        "take 30 days.",
    ]
    assert "<b>&quot;&lt;i&gt;free&quot;</b>" in markup


def test_markers_are_checked_in_a_fork_and_linked_in_an_export(cli, owner_client, create_log):
    reply = {"passages": [passage.model_dump() for passage in PASSAGES]}
    call = ("cited_search", {"query": "q"}, "Passages", {"cited": reply})
    log = create_log().add_turn("U1", build_step(calls=[call]), "It is 9 euros [1, 2].")
    fork_id = cli("fork", log.id).strip()
    assert owner_client.get(f"/s/{fork_id}/").text.count("marker mismatched") == 2
    assert cli("export", log.id, "--format", "html").count('<a class="marker"') == 2


def test_query_error_is_rendered_beside_the_form(owner_client):
    """J9: a failed question returns its error as part of the form, and not as a toast."""
    response = owner_client.post("/cited/query/", {"q": "Why?"}, headers={"HX-Request": "true"})
    assert (response.status_code, response["Content-Type"][:9]) == (400, "text/html")
    assert "#cited-error" in response.text and "Cited is off" in response.text
