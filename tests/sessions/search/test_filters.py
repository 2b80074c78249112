"""The filters in the search box, and match counts."""

import html
import re

import pytest

from sessions.search.syntax import parse_query
from tests.support.logs import build_step


def get_match_counts(response):
    return [int(count) for count in re.findall(r"data-match-count>(\d+) match", response.text)]


@pytest.mark.parametrize(
    "text",
    [
        "http://x", "std::vector", "tool::run", "in:foo", "Files changed: 3", "D:\\shop", "login:prompt",
        '"tool:bash"', "workspace:*", 'changed:""', "错误：超时",
    ],
)  # fmt: skip
def test_ordinary_text_is_not_a_filter(text):
    query = parse_query(text)
    assert query.phrases and not query.has_filters


def test_filters_select_sessions_and_items(cli, create_log):
    def build_write(path, result="Written"):
        return build_step(calls=[("write", {"file_path": path, "content": "x"}, result)])

    shop = create_log(cwd="D:\\Work\\Shop", id="shop")
    shop.add_turn("retry it", build_write("src\\Core.py"), build_write("my notes.md"), "retry done")
    old = create_log(cwd="/srv/shop-old", id="old")
    old.add_turn("retry", build_write("hardcore.py"), build_write("core.py", "[exit code: 1]"))
    calls = [
        ("bash", {"command": "retry core.py"}, "retry ok"),
        ("read", {"file_path": "core.py"}, "x"),
        ("mcp__docs__findPage", {}, "x"),
    ]
    create_log(cwd="/srv/data pipeline/项目", id="data").add_turn("go", build_step(calls=calls))
    for query, expected_sessions in {
        "changed:core.py": "shop",
        "CHANGED：CORE.PY": "shop",
        "changed:./src/core.py": "shop",
        "changed:d:\\work\\shop\\src\\core.py": "shop",
        "changed:src/": "shop",
        "changed:lib/core.py": "",
        'changed:"my notes.md"': "shop",
        "changed:“my notes.md” changed:core.py": "shop shop",
        "changed:core.py changed:hardcore.py": "",
        "retry changed:core.py": "shop shop",
        "changed:core.py in:prompt": "shop",
        "tool:bash": "data",
        "Tool:BASH retry": "data data",
        "tool:bash in:result retry": "data",
        "tool:bash tool:read": "data data",
        "tool:findpage": "data",
        "tool:missing retry": "",
        "in:prompt": "data old shop",
        "in：Prompt\u3000retry": "old shop",
        "in:reply retry": "shop",
        "workspace:shop": "shop",
        "workspace:sho": "old shop",
        "workspace:d:/work/shop/ retry": "shop shop",
        'workspace:"D:\\Work\\Shop\\" in:prompt': "shop",
        'workspace:"data pipe': "data",
        "workspace:项目 workspace:shop-old": "data old",
        "workspace:missing retry": "",
    }.items():
        sessions = sorted(hit["session"] for hit in cli.run_json("search", query))
        assert sessions == expected_sessions.split(), query

    shop.add_turn("more", build_write("late.py"))
    assert [hit["turn"] for hit in cli.run_json("search", "changed:late.py")] == [2]


def test_find_counts_numbers_and_pages_its_hits(cli, owner_client, create_log):
    """G4: 36 matching prompts give a count, turn numbers in order, and Show more."""
    log = create_log()
    for turn in range(1, 37):
        log.add_turn("needle " * turn, "A")
    cli("index")
    response = owner_client.get(f"{log.url}find/", {"q": "needle"})
    assert re.findall(r"Turn (\d+)", response.text) == [str(turn) for turn in range(1, 31)]
    assert "36 matches" in response.text
    url = html.unescape(re.search(r'hx-get="([^"]*limit=[^"]*)"', response.text)[1])
    response = owner_client.get(url, headers={"HX-Request": "true", "HX-Target": "search-results"})
    assert response.text.count("data-hit") == 36 and "Show more" not in response.text


def test_chunks_of_a_long_item_count_as_one_hit(cli, owner_client, create_log):
    """G4: an item with a match in each of its chunks displaces no other hit, nor "Show more"."""
    log = create_log().add_turn("U1", ("needle " + "filler " * 5000) * 8)
    for number in range(35):
        log.add_turn(f"needle {number}", "A1")
    cli("index")
    response = owner_client.get(f"{log.url}find/", {"q": "needle"})
    assert response.text.count("data-hit") == 30 and "Show more" in response.text
    assert get_match_counts(response) == [36]


def test_each_session_shows_the_count_that_its_find_pane_lists(cli, owner_client, create_log):
    log = create_log()
    for _ in range(5):
        log.add_turn("needle", "needle")
    log.add_turn("needle " * 30_000, "A")  # one item, in four documents
    create_log().add_turn("a needle", "A")
    cli("index")
    assert sorted(get_match_counts(owner_client.get("/search/?q=needle"))) == [1, 11]

    response = owner_client.get("/search/?q=needle&kind=assistant&until=2999-01-01")
    parameters = html.unescape(re.search(r'\?pane=find&amp;([^"]*)"', response.text)[1])
    find_response = owner_client.get(f"{log.url}find/?{parameters}")
    assert get_match_counts(response) == get_match_counts(find_response) == [5]
