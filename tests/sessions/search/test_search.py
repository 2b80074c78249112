import os
import random
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions.models import Session
from sessions.search import index, indexing
from sessions.search import queries as search
from tests.support.logs import build_step


def search_snippets(cli, query):
    return [hit["snippet"] for hit in cli.run_json("search", query)]


@pytest.fixture
def log(create_log):
    call = (
        "bash",
        {"command": "cat src/order_total.py"},
        "TypeError: getUserName() takes 0 arguments",
    )
    return (
        create_log()
        .add_turn(
            "下午开会讨论排期问题",
            build_step(reasoning="排，期 is not a word", calls=[call]),
            "用Redis做缓存, the quick brown fox",
        )
        .write_title("Planning")
    )


@pytest.mark.parametrize(
    ("query", "expected_count"),
    [
        ("排期", 1), ("排", 2), ("期排", 0), ("redis做", 1), ("做redis", 0), ("缓存 REDIS", 1), ("qui", 1),
        ('"quick brown"', 1), ("“brown quick”", 0), ('"qui"', 0), ("order_total", 1), ("order_tot", 1),
        ("src/order_total.py", 1), ("src\\order_total.py", 1), ("getusername", 1), ("UserName", 1), ("name", 1),
        ("TypeError: getUserName()", 1), ("planning", 1), ('" AND ( *', 0),
    ],
)  # fmt: skip
def test_query_hit_count(cli, log, query, expected_count):
    assert len(search_snippets(cli, query)) == expected_count


def test_search_matches_regex_scan(cli, create_log):
    rng, corpus = random.Random(7), {}

    def generate_word():
        letters = rng.choice(["abcde", "排期问题会"])
        return "".join(rng.choices(letters, k=rng.randint(1, 5)))

    for _ in range(40):
        text = "".join(generate_word() + rng.choice([" ", "，", "_", "\n", "."]) for _ in range(12))
        corpus[create_log().add_turn(text, "zzz").id] = text
    cli("index")
    for _ in range(300):
        query = generate_word()[:3]
        pattern = re.compile(f"(?<![a-z]){query}" if query.isascii() else query)
        hits = search.search_sessions(cli.user, query, search.SearchFilters(), 1000).hits
        assert {hit.session.dsh_id for hit in hits} == {
            session_id for session_id, text in corpus.items() if pattern.search(text)
        }, query


def test_any_input_is_a_valid_query(cli, owner_client, log):
    cli("index")

    @settings(derandomize=True, deadline=None, database=None)
    @given(st.text())
    def check_query(text):
        fields = dict.fromkeys(("q", "since", "limit", "tool", "workspace"), text)
        assert (
            owner_client.get("/search/", fields).status_code
            == owner_client.get("/search/", {"q": text}).status_code
            == 200
        )

    check_query()


def test_filters_narrow_the_results(cli, owner_client, log, create_log, workspace):
    create_log(cwd="/other").add_turn("cat", "A1")
    cli("index")
    for filters, expected_count in [
        ({}, 2), ({"workspace": workspace}, 1), ({"kind": "user"}, 1), ({"tool": "bash"}, 1),
        ({"model": "deepseek-flash"}, 2), ({"model": "other"}, 0), ({"since": "2020-01-01"}, 2), ({"until": "2020-01-01"}, 0),
    ]:  # fmt: skip
        assert (
            owner_client.get("/search/", {"q": "cat", **filters}).text.count("data-hit")
            == expected_count
        ), filters


def test_results_reflect_edits_and_deduplicate_inherited_text(cli, log):
    assert len(search_snippets(cli, "fox")) == 1
    cli("fork", cli("fork", log.id))
    assert [hit["session"] for hit in cli.run_json("search", "fox")] == [log.id]

    cli("edit", log.id, cli.find_item_id(log.id, "fox"), "--text", "a wolf")
    assert search_snippets(cli, "wolf") == ["a wolf"]
    assert log.id not in [hit["session"] for hit in cli.run_json("search", "fox")]
    cli("undo", log.id)
    assert search_snippets(cli, "wolf") == []


def test_a_deleted_or_corrupt_cache_is_rebuilt(server, log):
    def corrupt_all_files(cache):
        for file in filter(lambda path: path.is_file(), cache.rglob("*")):
            file.write_bytes(b"junk")

    def corrupt_segments(cache):
        for file in cache.rglob("*.store"):
            file.write_bytes(b"junk")

    for corrupt_cache in (shutil.rmtree, corrupt_all_files, corrupt_segments):
        assert len(server.run_json("search", "fox")) == 1
        corrupt_cache(server.data / "cache")
    assert len(server.run_json("search", "fox")) == 1


@pytest.mark.parametrize(
    ("path", "max_query_count"), [("/", 11), ("/sidebar/", 9), ("/search/?q=A1", 10)]
)
def test_list_query_count_is_constant(
    cli, owner_client, create_log, path, max_query_count, django_assert_max_num_queries
):
    for _ in range(30):
        create_log().add_turn("U1", "A1")
    cli("index")
    with django_assert_max_num_queries(max_query_count):
        assert owner_client.get(path).status_code == 200


def test_chunked_text_matches_once_at_any_offset(cli, create_log):
    create_log().add_turn("U1", "word " * 12_799 + "across the seam " + "word " * 30_000 + "ending")
    assert [
        len(search_snippets(cli, query)) for query in ('"across the seam"', "ending", "word")
    ] == [
        1,
        1,
        1,
    ]


@pytest.mark.parametrize("change", ["turn", "name"])
def test_a_change_during_an_index_batch_is_not_overwritten(
    cli, owner_client, create_log, monkeypatch, change
):
    log, apply_operations = create_log().add_turn("U1", "A1"), index.apply_operations
    indexing.scan_homes()

    def apply_and_change_session(*arguments):
        apply_operations(*arguments)
        monkeypatch.setattr(index, "apply_operations", apply_operations)
        if change == "turn":
            owner_client.get(log.add_turn("latecomer", "A2").url)
        else:
            owner_client.post(f"{log.url}organise/", {"name": "latecomer"})

    monkeypatch.setattr(index, "apply_operations", apply_and_change_session)
    for _round in range(2):
        list(indexing.index_stale_sessions())
    assert "data-hit" in owner_client.get("/search/?q=latecomer").text
    assert Session.objects.get().turn_count == 1 + (change == "turn")


def test_filtered_hits_do_not_count_toward_limit(cli, owner_client, create_log, tmp_path):
    excluded_log = create_log()
    for _ in range(130):
        excluded_log.add_turn("needle", "A")
    expected_log = create_log(cwd=tmp_path).add_turn("a needle in a longer text", "A")
    cli("index")
    page = owner_client.get("/search/", {"q": "needle", "workspace": tmp_path}).text
    assert page.count("data-hit") == 1 and expected_log.id in page


def test_worker_processes_index_all_sessions(server, create_log):
    logs = [
        create_log().add_turn(f"第{number}个 common only{number}z", "A1") for number in range(300)
    ]
    logs[0].path.write_bytes(b"not a log")
    os.utime(logs[0].path, (1, 1))  # the oldest log, so that a worker process parses it
    assert "300" in server.run_command("index").stdout
    hits = server.run_json("search", "个 common", "--limit", 1000)
    assert sorted(hit["session"] for hit in hits) == sorted(log.id for log in logs[1:])
    listed_rows = {row["id"]: row for row in server.run_json("list")}
    assert "damaged" in listed_rows[logs[0].id]["problem"]
    assert {listed_rows[log.id]["turns"] for log in logs[1:]} == {1}


def test_obsolete_segments_of_another_process_are_deleted(cli, create_log, monkeypatch):
    log = create_log().add_turn("First", "A1")
    directory = index._get_index_directory()
    index.open_index()
    with monkeypatch.context() as other_process:
        other_process.setattr(index, "_open_indexes", {})
        cli("index")
    (segment_path,) = directory.glob("*.store")

    create_log().add_turn("Second", "Another story").path.replace(log.path)
    assert search_snippets(cli, "story") == ["Another story"]
    assert not segment_path.exists()


def test_fallback_title_reflects_first_prompt_edits(cli, create_log):
    def get_titles(session_id):
        listed_row = next(row for row in cli.run_json("list") if row["id"] == session_id)
        return {listed_row["title"], cli.run_json("show", session_id)["title"]}

    log = (
        create_log()
        .add_turn("My cat is called Biscuit, by the way", "Noted")
        .add_turn("Feed her", "Done")
    )
    log.write_title("My cat is called Biscuit,", source="fallback")
    prompt = cli.find_item_id(log.id, "My cat")
    assert len(search_snippets(cli, "Biscuit")) == 2

    cli("edit", log.id, prompt, "--text", "My cat is called Pepper, by the way")
    assert get_titles(log.id) == {"My cat is called Pepper,"}
    assert search_snippets(cli, "Biscuit") == []
    assert get_titles(cli("fork", log.id)) == {"Turn 3 · My cat is called Pepper, by the way"}

    cli("undo", log.id)
    assert get_titles(log.id) == {"My cat is called Biscuit,"}

    for item in (cli.find_item_id(log.id, "Noted"), prompt):
        cli("edit", log.id, item, "--delete")
    assert get_titles(log.id) == {"Feed her"}


@pytest.mark.parametrize("source", ["user", "provider"])
def test_explicit_title_is_unchanged_by_edits(cli, create_log, source):
    log = (
        create_log()
        .add_turn("Cat names, please", "Biscuit")
        .write_title("Cat names", source=source)
    )
    cli("edit", log.id, cli.find_item_id(log.id, "Cat names"), "--text", "Dog names, please")
    assert cli.run_json("show", log.id)["title"] == "Cat names"
