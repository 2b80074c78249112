"""Staged changes compose, and applying them has exactly the previewed result."""

import json
import re
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from django.db import connection

from config.core.errors import ConflictError
from sessions.catalog import discovery
from sessions.editing.trim_scope import MAX_LATEST_STEPS
from sessions.log.fold import fold_log
from sessions.projection import edits
from tests.support import dsh_runtime
from tests.support.edit_pane import EditPane, get_fork_id
from tests.support.logs import build_step
from tests.support.server import Server, wait_until
from tests.support.trims import stage_trim

SECRET = "sk-0123456789abcdef0123456789abcdef"
OTHER_SECRET = "correct horse battery staple 42"


def format_read_result(path, lines, offset=1, footer=None):
    numbered_text = "\n".join(f"{number}: {line}" for number, line in enumerate(lines, offset))
    footer = footer or f"(End of file - total {len(lines)} lines)"
    return f"<path>{path}</path>\n<type>file</type>\n<content>\n{numbered_text}\n\n{footer}\n</content>"


def build_read_call(path, lines):
    return "read", {"file_path": path}, format_read_result(path, lines)


def build_old_results(*results):
    """Return steps of which the first has `results`, and is old enough to be trimmed."""
    calls = [("bash", {"command": f"c{n}"}, text) for n, text in enumerate(results)]
    later_steps = [build_step(calls=[("bash", {"command": "true"}, "ok")])] * MAX_LATEST_STEPS
    return [build_step(calls=calls), *later_steps]


def dump_database(data_directory):
    return b"".join(file.read_bytes() for file in data_directory.glob("desk.sqlite3*"))


@pytest.fixture
def open_pane(owner_client):
    return lambda log: EditPane(owner_client, log.url)


@pytest.mark.parametrize("is_removal_first", [True, False])
def test_a_trim_neither_restores_nor_splits_a_removed_secret(
    cli, open_pane, create_log, home, is_removal_first
):
    """The first result has a secret in its head, and the second across the trim boundary."""
    padding = "line of output\n" * 300
    log = create_log().add_turn(
        "U1",
        *build_old_results(f"{SECRET}\n{padding}", f"{'x ' * 142}{OTHER_SECRET} {padding}"),
        "A1",
    )
    pane = open_pane(log)
    if not is_removal_first:
        stage_trim(pane, 600)
    for secret in (SECRET, OTHER_SECRET):
        pane.stage_change(secret=secret)
    if is_removal_first:
        stage_trim(pane, 600)
    if is_removal_first:
        pane.apply_in_place()
        session_id = log.id
    else:
        session_id = get_fork_id(pane.apply_in_fork())
    request = "\n".join(dsh_runtime.capture_context_texts(home, session_id))
    assert "sk-0123" not in request and "correct" not in request
    assert len(request) < 2000
    assert "data-preview" not in pane.load_page().page


def test_changes_to_one_item_compose(cli, open_pane, create_log, home):
    """No later change overwrites a rewrite, a delete or a removal."""
    padding = "line of output\n" * 300
    results = build_old_results(f"first\n{padding}", f"second\n{padding}", f"third\n{padding}")
    log = create_log().add_turn("U1", *results, "A1").add_turn(f"U2 {SECRET}", "A2")
    pane = open_pane(log)
    first_id, second_id, third_id, prompt = (
        cli.find_item_id(log.id, t) for t in ("first", "second", "third", "U2")
    )

    pane.stage_change(action="rewrite", item=first_id, text=f"typed\n{padding}")
    pane.stage_change(action="delete", item=second_id)
    pane.stage_change(action="rewrite", item=third_id, text="short")
    pane.stage_change(secret=SECRET)
    pane.stage_change(action="rewrite", item=prompt, text=f"U2 again {SECRET}")
    stage_trim(pane, 600)
    pane.stage_change(action="delete", item=third_id)
    pane.stage_change(action="restore", item=third_id)
    for action in ("rewrite", "trim", "revert"):
        pane.stage_change(409, action=action, item=second_id, text="My text")
        assert "staged for deletion" in pane.get_error()
    pane.load_page().apply_in_place()

    request = dsh_runtime.capture_context_texts(home, log.id)
    assert request[3].startswith("typed\n") and len(request[3]) < 700
    assert request[4] == "short" and "second" not in "".join(request)
    assert request[-2].startswith("U2 again") and SECRET not in request[-2]


def test_unstaging_last_change_restores_previous_rewrite(cli, open_pane, create_log):
    log = create_log().add_turn("U1", "A1").add_turn("U2", "A2")
    pane, item = open_pane(log), cli.find_item_id(log.id, "A2")
    pane.stage_change(action="rewrite", item=item, text="Typed")
    pane.stage_change(action="delete", item=item)
    pane.stage_change(discard_change=re.search(r'"discard_change" value="(\d+)"', pane.page)[1])
    assert "<ins>Typed</ins>" in pane.page


def test_a_stale_editor_does_not_overwrite_another_tabs_rewrite(cli, open_pane, create_log):
    """The submitted text is preserved, and is staged only after the conflict diff is shown."""
    log = create_log().add_turn("U1", "Line 1\r\nLine 2")
    item = cli.find_item_id(log.id, "Line 1")
    first_tab, second_tab = open_pane(log).open_editor(item), open_pane(log)
    second_tab.stage_change(action="rewrite", item=item, text="Theirs\r\nLine 2")

    rewrite = {"action": "rewrite", "item": item, "text": "Line 1\r\nMine"}
    first_tab.post_form("editor/", 409, **rewrite, **first_tab.get_fields("base"))
    assert "<del>Theirs" in first_tab.page and "Mine</textarea>" in first_tab.page
    first_tab.post_form("editor/", **rewrite, **first_tab.get_fields("base"))
    first_tab.load_page().apply_in_place()
    assert cli.get_context_texts(log.id) == ["U1", "Line 1\r\nMine"]


def test_two_secrets_in_one_message_are_both_removed(cli, open_pane, create_log, home):
    """A text without a match returns an error and preserves the input."""
    log = create_log().add_turn(f"Keys: {SECRET} and {OTHER_SECRET}", "A1")
    pane = open_pane(log)
    for path in ("edit/stage/", "fork/"):
        pane.post_form(path, 400, secret="sk-mistyped\r\nsecond line")
        assert pane.get_error() and re.search(r"sk-mistyped\r?\nsecond line</textarea>", pane.page)
    pane.stage_change(secret=SECRET)
    direct_fork = get_fork_id(open_pane(log).post_form("fork/", 302, secret=OTHER_SECRET))
    pane.stage_change(secret=OTHER_SECRET)
    # No field or URL holds a secret. Tooltips and labels repeat the message's visible text.
    assert not re.search(r'(?<! title)(?<! aria-label)="[^"]*(sk-0123456|battery)', pane.page)
    for fork_id in (direct_fork, get_fork_id(pane.apply_in_fork())):
        text = json.dumps(
            [dsh_runtime.capture_context_texts(home, fork_id), cli.run_json("show", fork_id)]
        )
        assert "sk-0123" not in text and "battery" not in text


def test_apply_lists_where_a_removed_text_remains(
    cli, owner_client, open_pane, create_log, workspace
):
    """A text that occurs only in the draft also counts as a match."""
    (workspace / "prod.env").write_text(f"KEY={SECRET}\n")
    log = create_log().add_turn("U1", f"A1 {SECRET}")
    owner_client.post(f"{log.url}draft/", {"text": f"Draft {OTHER_SECRET}"})
    pane = open_pane(log)
    pane.stage_change(secret=OTHER_SECRET)
    assert "Apply here" in pane.page
    pane.apply_in_place()
    assert "battery" not in owner_client.get(log.url).text
    pane.stage_change(secret=SECRET)
    pane.apply_in_place()
    assert "The workspace file prod.env" in pane.page


def test_resent_prompt_omits_staged_secret(cli, open_pane, create_log, mock_model):
    """The text in the editor can be older than the removal."""
    log = create_log().add_turn(f"U1 {SECRET}", "A1").add_turn(f"U2 {SECRET}", "A2")
    pane = open_pane(log)
    pane.stage_change(secret=SECRET)
    pane.post_form("fork/", 302, turn=2, retry=1, staged=1, text=f"U2 edited {SECRET}")
    wait_until(mock_model.get_requests)
    request = json.dumps(mock_model.get_requests()[-1]["body"])
    assert "U2 edited" in request and "sk-0123" not in request


@pytest.mark.parametrize("other_change", ["stage", "unstage", "removal"])
def test_a_stale_preview_applies_nothing(cli, open_pane, create_log, other_change):
    """Covers applying in place, applying in a fork, and discarding."""
    log = create_log().add_turn("U1", "A1").add_turn("U2", "A2 text").add_turn("U3", "A3")
    first_tab, second_tab, original_bytes = open_pane(log), open_pane(log), log.path.read_bytes()
    first_tab.stage_change(action="rewrite", item=cli.find_item_id(log.id, "U3"), text="X")
    first_tab.stage_change(action="rewrite", item=cli.find_item_id(log.id, "U1"), text="Y")
    fields = first_tab.get_fields("revision")
    second_tab.stage_change(
        **{
            "stage": {"action": "turns", "first": 2},
            "unstage": {"discard": cli.find_item_id(log.id, "U1")},
            "removal": {"secret": "A2 text"},
        }[other_change]
    )
    for path, button in [
        ("edit/apply/", {}),
        ("fork/", {"staged": 1}),
        ("fork/", {"staged": 1, "turn": 3}),
        ("edit/stage/", {"discard": ""}),
    ]:
        first_tab.post_form(path, 409, **fields, **button)
        assert "Review again" in first_tab.get_error()
    assert log.path.read_bytes() == original_bytes and len(cli.run_json("list")) == 1
    assert first_tab.get_fields("revision") == second_tab.get_fields("revision")


def test_preview_shows_changes_beyond_size_and_page_limits(cli, open_pane, create_log):
    """Covers a change after `DIFFED_CHARS`, and one after the first page of entries."""
    text = "word " * 50_000
    log = create_log().add_turn(f"{text}old", "A1")
    for turn in range(2, 17):
        log.add_turn(f"U{turn}", f"A{turn}")
    pane = open_pane(log)
    pane.stage_change(action="rewrite", item=cli.find_item_id(log.id, "word"), text=f"{text}new")
    assert "<ins>new</ins>" in pane.page
    pane.stage_change(action="turns", first=2, last=16)
    diff_count = re.search(r"diff_count=(\d+)", pane.page)[1]
    assert "<del>A16</del>" in pane.load_page(diff_count=diff_count).page


def test_residual_matches_are_whole_tokens_and_exclude_markup(cli, open_pane, create_log, home):
    """8080 does not match 18080, a JSON key or a line number. An unselected match is retained."""
    non_matching_text = "18080 80801 v8080 8080.5 a-8080 PORT_8080"
    arguments = {"8080": "a\n8080", "port": 8080, "other": 18080}
    listing_text = format_read_result(
        "a.py", ['{"8080": 1}', "PORT = 8080"], 8079, "(Showing lines 8079-8080)"
    )
    calls = [("serve", arguments, "ok"), ("read", {"file_path": "a.py"}, listing_text)]
    log = create_log().add_turn(
        "Use port 8080",
        build_step(calls=calls),
        f"{non_matching_text} localhost:8080/ 端口8080。Keep 8080.",
    )
    pane = open_pane(log)
    pane.stage_change(
        action="rewrite", item=cli.find_item_id(log.id, "Use port"), text="Use port 9090"
    )
    pane.stage_change(action="rewrite", item=cli.find_item_id(log.id, "ok"), text="typed 8080")
    _, match_ids = pane.get_residual_matches()
    pane.stage_change(action="leftovers", match=match_ids[:-1])
    pane.apply_in_place()

    request = dsh_runtime.capture_context_texts(home, log.id)
    assert request[-1] == f"{non_matching_text} localhost:9090/ 端口9090。Keep 8080."
    assert json.loads(request[1].removeprefix("serve ")) == {
        "8080": "a\n9090",
        "port": 9090,
        "other": 18080,
    }
    assert request[3:5] == ["typed 9090", listing_text.replace("= 8080", "= 9090")]
    pane.stage_change(409, action="leftovers", match=match_ids[-1:])


def test_removal_preserves_argument_keys(cli, open_pane, create_log):
    """Removing `path` does not turn `file_path` into `file_`."""
    log = create_log().add_turn(
        "The path is long", build_step(calls=[("read", {"file_path": "a"}, "ok")]), "A1"
    )
    pane = open_pane(log)
    pane.stage_change(secret="path")
    pane.apply_in_place()
    prompt, call, *_ = cli.get_context_texts(log.id)
    assert "path" not in prompt and "file_path" in call


def test_deleting_a_turn_offers_only_distinctive_text(cli, open_pane, create_log, home):
    """Keys and the user's sentence match; markup, source lines and boilerplate do not."""
    source = [
        "import collections.abc",
        "data = base64ToUint8Array(x)",
        "# Returns the total of a cart",
    ]
    boilerplate, sentence = "Let me read the file first.", "The launch is on the ninth of May."
    read = build_read_call("/tmp/x8f3k2j1a/cart.py", source)
    log = (
        create_log()
        .add_turn("U1", build_step(boilerplate, calls=[read]), "A1")
        .add_turn(
            f"{sentence}\nReturns the total of a cart\n密码是Hx7kP2mQ9z",
            build_step(boilerplate, calls=[read, build_read_call(".env", [f"KEY={SECRET}"])]),
            "A2",
        )
        .add_turn(
            "U3",
            build_step(boilerplate, calls=[read]),
            f"{sentence} Use {SECRET} or Hx7kP2mQ9z now",
        )
    )
    pane = open_pane(log)
    pane.stage_change(action="turns", first=2)
    texts, match_ids = pane.get_residual_matches()
    assert texts == [sentence, SECRET, "Hx7kP2mQ9z"] and len(match_ids) == 3
    pane.stage_change(action="leftovers", match=match_ids)
    pane.apply_in_place()
    request = dsh_runtime.capture_context_texts(home, log.id)
    assert request.count(read[2]) == 2 and request[-1].split() == ["Use", "or", "now"]


def test_one_edit_is_undone_once_from_two_tabs(cli, create_log, monkeypatch):
    """Both requests find the edit active before either acquires the lock."""
    log = create_log().add_turn("U1", "A1")
    item = cli.find_item_id(log.id, "U1")
    cli("edit", log.id, item, "--text", "First")
    cli("edit", log.id, item, "--text", "Second")
    user = cli.user
    session, find_edit = discovery.get_visible_session(user, log.id), edits.find_edit
    barrier, thread_state = threading.Barrier(2), threading.local()

    def find_edit_and_synchronize(*args, **kwargs):
        edit = find_edit(*args, **kwargs)
        if not vars(thread_state).setdefault("has_waited", False):
            thread_state.has_waited = True
            barrier.wait(60)
        return edit

    def undo_latest():
        with closing(connection):
            edits.undo_edit(user, session)

    monkeypatch.setattr(edits, "find_edit", find_edit_and_synchronize)
    with ThreadPoolExecutor(2) as pool:
        errors = [future.exception() for future in [pool.submit(undo_latest) for _ in range(2)]]
    assert [edit.action for edit in fold_log(log.path).edits] == ["edit", "edit", "undo"]
    assert [isinstance(error, ConflictError) for error in errors if error] == [True]
    assert cli.get_context_texts(log.id) == ["First", "A1"]


def test_edit_and_undo_commands_print_changed_items(cli, create_log):
    log = create_log().add_turn("U1", "A1").add_turn("U2", "A2")
    item = cli.find_item_id(log.id, "A2")
    assert cli("edit", log.id, item, "--delete").splitlines() == [
        f"Deleted {item} (assistant, turn 2)",
        f"To undo: dsh-desk undo {log.id}",
    ]
    assert cli("undo", log.id) == f"The edit is undone.\nRestored {item} (assistant, turn 2)"


def test_trimmed_read_result_reports_omitted_line_range(
    cli, open_pane, create_log, workspace, mock_model
):
    """The offset and limit in the trim marker return exactly the missing lines."""
    lines = [f"value_{number} = {number}" for number in range(1, 1438)]
    (workspace / "big.py").write_text("\n".join(lines) + "\n")
    log = create_log().add_turn("U1", "A1")

    def read_file(**arguments):
        call = {"name": "read", "arguments": {"file_path": "big.py", **arguments}}
        mock_model.enqueue_replies({"tool_calls": [call]}, "Done")
        cli("send", log.id, "Read")
        return [
            text
            for text in dsh_runtime.extract_request_texts(mock_model.get_requests()[-1]["body"])
            if "<path>" in text
        ]

    read_file()
    pane = open_pane(log)
    pane.stage_change(action="trim", item=cli.find_item_id(log.id, "<path>"))
    pane.apply_in_place()
    (trimmed_text,) = (text for text in cli.get_context_texts(log.id) if "<path>" in text)
    assert "End of file" not in trimmed_text
    offset, limit = map(int, re.search(r"offset=(\d+) and limit=(\d+)", trimmed_text).groups())
    sent_text, omitted_text = read_file(offset=offset, limit=limit)
    assert sent_text == trimmed_text and f"Lines {offset}-{offset + limit - 1} removed" in sent_text
    numbered_lines = re.findall(r"^(\d+): (.*)$", sent_text + "\n" + omitted_text, re.MULTILINE)
    assert sorted((int(number), text) for number, text in numbered_lines) == list(
        enumerate(lines, 1)
    )


PEM = "-----BEGIN PRIVATE KEY-----\n" + f"{'Qk' * 32}\n" * 8 + "-----END PRIVATE KEY-----\n"
PARTIAL_LISTING = format_read_result(
    "C:\\a.py", ["x" * 90] * 50, 101, "(Showing lines 101-150 of 900. Use offset=151 to continue.)"
)


def test_trim_reports_removed_range_and_splits_no_token(cli, open_pane, create_log):
    """Covers other tools, CRLF, one long line, a page of a file, and a message."""
    cases = {
        "".join(f"row {n:05}\r\n" for n in range(1, 401)) + "[exit code: 1]": r"row 00027\r\n\[Lines 28-388 of 401 removed.*`bash`.*\]\nrow 00389.*\[exit code: 1\]$",
        "a " * 140 + SECRET + " b" * 900 + f" {SECRET}" + " c" * 65: r"^(a )+\n\[Characters 281-\d+ of \d+ removed.*\]\n(c ?)+$",
        "中文" * 900: r"^(中文)+\n\[Characters 301-1651 of 1800 removed",
        f"head\n{PEM}{'text\n' * 200}{PEM}tail": r"^head\n\[Lines 2-221 of 222 removed.*\]\ntail$",
        PARTIAL_LISTING: r"103: x+\n\[Lines 104-149 removed.*\]\n150: x+\n\n\(.*900 lines\. Use offset=151 to continue\.\)",
    }  # fmt: skip
    calls = [("bash", {"command": str(n)}, text) for n, text in enumerate(cases)]
    log = create_log().add_turn("prompt line\n" * 100, build_step(calls=calls), "A1")
    pane, items = open_pane(log), cli.run_json("show", log.id)["items"]
    item_ids = [item["id"] for item in items if item["kind"] in ("user", "tool_result")]
    for item_id in item_ids:
        pane.stage_change(action="trim", item=item_id)
    pane.apply_in_place()
    context = [entry["text"] for entry in cli.run_json("context", log.id)]
    assert re.search(r"\[Lines 26-88 of 100 removed.*ask the user", context[0])
    for pattern, text in zip(cases.values(), context[-6:-1], strict=True):
        assert re.search(pattern, text, re.DOTALL), text
    for item_id in item_ids:
        pane.stage_change(400, action="trim", item=item_id)


def test_a_removal_staged_by_the_first_release_is_applied_and_then_erased(tmp_path):
    """Release 0.1 stored the secret in a rewrite's row, which a later change could overwrite."""
    data = shutil.copytree(Path(__file__).parents[2] / "data" / "release-0.1", tmp_path / "data")
    with closing(sqlite3.connect(data / "desk.sqlite3")) as database, database:
        database.executescript((data / "desk.sql").read_text(encoding="utf-8"))
        database.execute(
            "UPDATE agent_sessions_stagedchange SET text = ?, removed = ?",
            [f"Staged text {SECRET}", SECRET],
        )
    with Server(tmp_path / "home", data, DATABASE_URL="") as server:
        url = "/h/2/s/sample-en/edit/"
        assert server.http.post(f"{url}apply/").status_code == 200
        request = "\n".join(
            dsh_runtime.capture_context_texts(data / "homes" / "1-samples", "sample-en")
        )
        assert "Staged text" in request and SECRET not in request
        assert SECRET.encode() not in dump_database(data)

        discarded_text = "Staged text"
        server.http.post(f"{url}stage/", data={"secret": discarded_text}).raise_for_status()
        assert discarded_text.encode() in dump_database(data)
        server.http.post(f"{url}stage/", data={"discard": ""}).raise_for_status()
        assert discarded_text.encode() not in dump_database(data)
