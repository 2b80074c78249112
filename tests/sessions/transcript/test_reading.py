import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from config import limits
from sessions.log import layout
from sessions.log.fold import fold_log
from sessions.log.frames import read_frames
from tests.support import dsh_runtime
from tests.support.logs import build_step

RECORDED_LOGS = Path(__file__).parents[2] / "data" / "recorded"


def get_item_texts(cli, session_id):
    return [item["text"] for item in cli.run_json("show", session_id)["items"]]


def install_recorded_log(home, name):
    expected = json.loads((RECORDED_LOGS / name / "truth.json").read_bytes())
    shutil.copytree(
        RECORDED_LOGS / name, home / "sessions" / "--home-dev-orders-api--" / expected["id"]
    )
    return expected


@pytest.mark.parametrize("name", ["compacted", "pruned", "format-3", "format-0"])
def test_recorded_log_and_its_fork_match_recorded_transcript_and_context(name, cli, home):
    expected = install_recorded_log(home, name)
    items = cli.run_json("show", expected["id"])["items"]
    assert [{k: v for k, v in item.items() if k != "id"} for item in items] == expected[
        "transcript"
    ]
    assert cli.run_json("context", expected["id"]) == expected["model_context"]

    fork = cli("fork", expected["id"])
    assert cli.run_json("context", fork) == expected["model_context"]
    assert "".join(dsh_runtime.capture_context_texts(home, fork)) == "".join(
        dsh_runtime.extract_context_texts(expected["model_context"])
    )
    assert [(i["id"], i["kind"]) for i in cli.run_json("show", fork)["items"]] == [
        (i["id"], i["kind"]) for i in items
    ]


def test_a_fork_from_before_a_compaction_sends_the_messages_again(cli, home):
    expected = install_recorded_log(home, "compacted")
    first_turn = [entry["text"] for entry in expected["transcript"] if entry["turn"] == 1]
    assert [
        e["text"] for e in cli.run_json("context", cli("fork", expected["id"], "--before-turn", 2))
    ] == first_turn
    with pytest.raises(SystemExit, match="compaction has summarised"):
        cli("edit", expected["id"], cli.find_item_id(expected["id"], first_turn[0]), "--text", "X")


def test_older_format_rejects_edits_and_forks_into_current_directory(
    cli, home, workspace, mock_model, monkeypatch
):
    expected = install_recorded_log(home, "format-3")
    monkeypatch.chdir(workspace)
    with pytest.raises(SystemExit, match="format 3"):
        cli("edit", expected["id"], cli.find_item_id(expected["id"], "TODO"), "--text", "X")
    assert cli("send", expected["id"], "Go on", "--fork") == "echo: Go on"
    turn_count = expected["turns"] + 1
    assert cli.run_json("list")[0] | {"id": "", "updated": ""} == {
        "id": "", "updated": "", "title": f"Turn {turn_count} · Go on", "cwd": str(workspace),
        "parent": expected["id"], "turns": turn_count,
    }  # fmt: skip


@pytest.mark.parametrize("plain", [False, True])
def test_log_truncated_at_any_offset_shows_preceding_items(plain, create_log):
    log = create_log(plain=plain).add_turn("U1", "A1")
    start = log.path.stat().st_size
    full_content = log.add_turn("U2", "A2").path.read_bytes()
    for size in range(start, len(full_content), 7):
        log.path.write_bytes(full_content[:size])
        torn_outline = fold_log(log.path)
        assert torn_outline.corruption_warning is None and [
            item.label for item in torn_outline.iter_transcript()
        ][:2] == [
            "U1",
            "A1",
        ]
        log.path.write_bytes(full_content)
        assert fold_log(log.path, torn_outline) == fold_log(log.path)


def test_invalid_logs_are_listed_with_error_and_readable_items(cli, owner_client, create_log):
    create_log("good").add_turn("U1", "A1")
    create_log("empty").path.write_bytes(b"")
    create_log("junk").path.write_bytes(b"not zstd at all")
    create_log("newer", version=5).add_turn("U1", "A1")
    duplicate_log = create_log("repeated").add_turn("U1", "A1")
    duplicate_log.seq -= 3
    duplicate_log.add_turn("U2", "A2")
    corrupt_log = create_log("damaged").add_turn("U1", "A1")
    with corrupt_log.path.open("ab") as file:
        file.write(b"\0" * 50)
    corrupt_log.add_turn("U2", "A2")

    errors_by_id = {row["id"]: row.get("problem", "") for row in cli.run_json("list")}

    for name, expected_text in [
        ("empty", "empty"),
        ("junk", "damaged"),
        ("newer", "format 5"),
        ("repeated", "repeat"),
        ("damaged", "damaged at byte"),
    ]:
        assert (
            expected_text in errors_by_id[name]
            and expected_text in owner_client.get(f"/s/{name}/").text
            and expected_text in owner_client.get("/").text
        )
    assert errors_by_id["good"] == ""
    assert get_item_texts(cli, "repeated") == ["U1", "A1", "U2", "A2"]
    assert get_item_texts(cli, "damaged") == get_item_texts(cli, "newer") == ["U1", "A1"]


def test_uncompressed_log_with_bom_and_crlf_is_read(cli, create_log):
    log = create_log(plain=True).add_turn("U1\u2028still", "A1")
    log.path.write_bytes(b"\xef\xbb\xbf" + log.path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert get_item_texts(cli, log.id) == ["U1\u2028still", "A1"]


def test_lone_surrogate_and_nul_are_read_indexed_and_copied(cli, owner_client, create_log, home):
    log = (
        create_log()
        .add_turn("cut \ud83d\0", build_step(calls=[("read", {}, "R", {"cut": "\ud83d"})]), "A1")
        .write_title("cut \ud83d\0")
    )
    assert get_item_texts(cli, log.id)[0] == "cut \ufffd\0"
    assert len(cli.run_json("search", "cut")) == 2
    assert owner_client.get(log.url).status_code == 200
    cli("edit", log.id, cli.find_item_id(log.id, "R"), "--text", "R2")
    assert dsh_runtime.capture_context_texts(home, log.id)[2] == "R2"


def test_unknown_event_is_shown_and_sending_requires_fork(cli, owner_client, create_log):
    log = (
        create_log()
        .add_turn("U1", "A1")
        .write_event("workspace-root/change", {"cwd": "/elsewhere"})
    )
    assert 'data-kind="event"' in owner_client.get(log.url).text
    with pytest.raises(SystemExit, match=r"workspace-root/change.*--fork"):
        cli("send", log.id, "U2")
    assert cli("send", log.id, "U2", "--fork") == "echo: U2"


def test_highest_format_version_is_read_and_removed_log_keeps_its_database_row(cli, create_log):
    log = create_log().add_turn("New", "A1")
    shutil.copyfile(
        RECORDED_LOGS / "format-0" / "session.jsonl.zstd", log.path.with_name("session.jsonl.zstd")
    )
    assert get_item_texts(cli, log.id) == ["New", "A1"]
    cli("edit", log.id, cli.find_item_id(log.id, "A1"), "--text", "Mine", "--display")

    moved_directory = log.path.parent.rename(log.path.parents[3] / "away")
    assert cli.run_json("list") == cli.run_json("search", "New") == []
    moved_directory.rename(log.path.parent)
    assert get_item_texts(cli, log.id) == ["New", "Mine"]


def test_parent_missing_from_header_is_inferred_from_inherited_events(cli, create_log):
    parent = create_log(createdAt=1).add_turn("U1", "A1")
    inherited_bytes = parent.path.read_bytes()[next(read_frames(parent.path)).size :]
    fork = create_log(isSeeded=True)
    fork.path.write_bytes(fork.path.read_bytes() + inherited_bytes)
    fork.seq = parent.seq
    fork.write_event("session/end-seed", {"inherited": True})
    assert {row["id"]: row["parent"] for row in cli.run_json("list")} == {
        parent.id: None,
        fork.id: parent.id,
    }


def test_unsupported_sqlite_store_is_reported(owner_client, home):
    (home / "sessions" / ".segments").mkdir(parents=True)
    (home / "sessions" / ".segments" / "sessions.sqlite").touch()
    assert "SQLite store" in owner_client.get("/").text


def test_page_size_is_bounded_for_long_turns_and_results(owner_client, create_log):
    steps = [build_step("Next", calls=[("read", {}, "x")]) for _ in range(2000)]
    log = create_log().add_turn(
        "U1", *steps, build_step(calls=[("bash", {}, "y" * 5_000_000)]), "z " * 500_000
    )
    for query in ("", "?turn=1"):
        assert len(owner_client.get(log.url + query).content) < 150_000
    call = fold_log(log.path).transcript_ids[-3]
    assert len(owner_client.get(f"{log.url}body/", {"item": call}).content) < 30_000


@pytest.mark.parametrize("limit", ["MAX_LOG_BYTES", "MAX_FRAME_BYTES", "MAX_ROW_BYTES"])
def test_log_exceeding_limit_shows_preceding_items(limit, create_log, monkeypatch):
    log = create_log().add_turn("U1", "A1").add_turn("U2", "x" * 20_000)
    monkeypatch.setattr(limits, limit, 30_000)
    assert fold_log(log.path).corruption_warning is None
    monkeypatch.setattr(limits, limit, 10_000)
    outline = fold_log(log.path)
    assert outline.corruption_warning and [item.label for item in outline.iter_transcript()][
        :2
    ] == ["U1", "A1"]


JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=3),
    lambda children: (
        st.lists(children, max_size=2) | st.dictionaries(st.text(max_size=3), children, max_size=2)
    ),
    max_leaves=3,
)


def test_any_value_in_any_field_of_a_log_leaves_its_page_readable(owner_client, create_log):
    log = create_log(plain=True).add_turn(
        "U1",
        build_step("A", "T", [("read", {"file_path": "a"}, "R")]),
        "A1",
        usage={"inputTokens": 1},
    )
    log.write_event(
        "plugin:chat-editor-plus/rewrite",
        {"targets": [{"seq": 3, "op": "edit", "text": "X"}]},
        ignorable=True,
    )
    log.add_turn(
        "U2", ending={"kind": "error", "error": {"message": "m", "code": "AUTH", "status": 401}}
    )
    original = log.path.read_text()

    @settings(derandomize=True, deadline=None, max_examples=150, database=None)
    @given(st.randoms(use_true_random=False), JSON_VALUES)
    def check_page_renders(rng, value):
        rows = [json.loads(row) for row in original.splitlines()]
        container, key = rows, rng.randrange(len(rows))
        while container[key] and isinstance(container[key], dict | list) and rng.random() < 0.9:
            container = container[key]
            key = rng.choice(
                list(container) if isinstance(container, dict) else range(len(container))
            )
        container[key] = value
        log.path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        assert owner_client.get(log.url).status_code == 200

    check_page_renders()


@settings(derandomize=True, database=None)
@given(st.text(min_size=1))
def test_any_id_has_a_safe_directory_name(session_id):
    name = layout.encode_id(session_id)
    assert layout.decode_id(name) == session_id
    assert name.isascii() and "/" not in name and name not in (".", "..")


def test_unterminated_last_line_is_ignored_with_warning(cli, create_log):
    log = create_log(plain=True).add_turn("U1", "A1").write_title("Last line")
    log.path.write_bytes(log.path.read_bytes().rstrip())
    os.utime(log.path, (0, 0))
    assert cli.run_json("show", log.id)["title"] is None
    assert "unfinished write" in cli.stderr
