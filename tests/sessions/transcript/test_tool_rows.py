"""Headings, groups, diffs and context states of the transcript's rows."""

import html
import json
import random
import re

import msgspec
import pytest

from sessions.catalog.logs import open_log
from sessions.catalog.outline_cache import read_log
from sessions.log.fold import fold_log
from sessions.log.measure import build_label
from sessions.log.tool_labels import compute_call_counts, compute_result_counts
from sessions.markdown.tool_calls import split_arguments
from sessions.models import Session
from sessions.projection import applying
from sessions.projection.staged_state import load_staged
from sessions.transcript import row_headings
from sessions.transcript.edit_lines import find_edit_line
from tests.support.logs import build_step
from tests.support.tool_rows import add_story_turn, build_edit_call, build_read_call

ROW_PATTERN = re.compile(
    r'<div\s+class="item-row[^"]*"\s+data-row="([^"]+)"(.*?)(?=<div\s+class="(?:item-row|sentinel))',
    re.S,
)


def extract_text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def list_headings(markup):
    pattern = r'<summary[^>]*>(.*?)</summary>|class="group-toggle"[^>]*>(.*?)</button>'
    rows_markup = markup.partition('id="rows"')[2].partition('id="live"')[0]
    return [extract_text(step or group) for step, group in re.findall(pattern, rows_markup, re.S)]


def find_item(log, **fields):
    items = fold_log(log.path).iter_transcript()
    return next(item for item in items if fields.items() <= msgspec.structs.asdict(item).items())


@pytest.fixture
def story_log(create_log, workspace):
    return add_story_turn(create_log(), workspace)


def test_headings_name_each_call_and_group(owner_client, story_log):
    headings = list_headings(owner_client.get(story_log.url).text)
    assert [re.sub(r" [\d.]+k$", " Nk", heading) for heading in headings] == [
        "Instructions AGENTS.md",
        "Thinking Start with the cart.",
        "Read 5 files · 1 search module_0.py, module_1.py, module_2.py, module_3.py, TAX_RATE, cart.py Nk",
        "Read src/module_0.py L1",
        "Read src/module_1.py L1",
        "Thinking Now the rest.",
        "Read src/module_2.py L1",
        "Read src/module_3.py L1",
        "grep TAX_RATE 3 matches",
        "Read src/cart.py L40–399 Nk",
        "To-do list Fix the rate 1/2",
        "Question Which rate applies? → 21%, 含税",
        "Edit src/cart.py +2 −1",
        "bash pytest -q failed",
    ]


def test_bodies_have_no_json_and_search_finds_their_text(cli, owner_client, story_log):
    def get_body(tool_name):
        item = find_item(story_log, kind="tool_call", name=tool_name)
        return owner_client.get(f"{story_log.url}body/", {"item": item.id}).text

    question = get_body("ask_user_question")
    assert extract_text(question) == "Which rate applies? 9% Reduced 21% Answer 21% 含税"
    assert question.count('class="selected') == 1
    diff = get_body("edit")
    assert re.findall(r'data-gutter="([^"]*)"', diff) == ["42    -", "   42 +", "   43 +"]
    assert '<span class="k">if</span>' in diff
    for query, hit_count in {"Reduced": 1, "含税": 1, "needle_2": 1, "selected": 0}.items():
        assert len(cli.run_json("search", query)) == hit_count, query


def test_exports_read_like_the_rows(cli, story_log):
    markdown = cli("export", story_log.id, "--format", "md")
    for text in ("**Edit · src/cart.py · +2 −1**", "@@ -42,1 +42,2 @@", "- [x] Read the cart"):
        assert text in markdown
    page = cli("export", story_log.id, "--format", "html")
    assert "Instructions · AGENTS.md" in page and 'data-gutter="42    -"' in page
    assert not re.search(r'"(selected|options|todos)":', html.unescape(markdown + page))


@pytest.mark.parametrize(
    ("tool_name", "arguments", "expected"),
    [
        ("grep", {"path": "/shop", "pattern": "VAT"}, "VAT"),
        ("write", {"content": "x" * 9000, "file_path": "a.py"}, "a.py"),
        ("subagent", {"prompt": "Audit it all.", "description": "Audit"}, "Audit"),
        ("workflow", {"script": "run()", "meta": {"name": "flow"}}, "flow"),
        ("exit_plan_mode", {"plan": "# Add a flag\n\n- Step"}, "Add a flag"),
        ("web_search", {"queries": ["vat", "税率"]}, "vat, 税率"),
        ("deploy", {"is_dry": True, "target": "prod"}, "prod"),
        ("todo_write", {"todos": [1, None]}, ""),
        ("bash", {"command": "ls \ud83d"}, "ls \ufffd"),
    ],
)
def test_subject_is_the_argument_that_identifies_the_call(tool_name, arguments, expected):
    assert build_label("tool_call", f"{tool_name} {json.dumps(arguments)}", tool_name) == expected


def test_counts_come_from_the_logged_hunks_and_ignore_malformed_values():
    hunks = [{"oldText": "a\nb", "newText": "a\nc\nd"}, {"oldText": None, "newText": "e"}, 7]
    assert compute_result_counts("edit", "", {"diffs": hunks}) == (3, 1)
    assert compute_result_counts("write", "", {"diffs": []}) == ()
    assert compute_call_counts("write", 'write {"content": "a\\r\\nb\\r\\n"}') == (2, 0)
    assert compute_call_counts("edit", 'edit {"old_string": 1') == ()


def test_nested_arguments_are_an_outline():
    fields = split_arguments("deploy", {"hosts": ["a", {"port": 1}], "tags": []})
    assert fields.arguments == "hosts:\n  - a\n  -\n    port: 1\ntags: []"


def test_windows_path_is_relative_to_the_workspace():
    assert row_headings.get_relative_path("d:/shop\\src\\a.py", "D:\\Shop") == "src\\a.py"
    assert row_headings.get_relative_path("/shop-2/a.py", "/shop") == "/shop-2/a.py"


def test_duration_starts_when_the_call_is_dispatched(create_log):
    log = create_log().add_turn("U1", "A1")
    log.buffer_reply({"turn": 1, "step": 2}, None, "", "", [("bash", {"command": "make"}, "ok")])
    log.rows[-2]["time"] += 5000
    log.rows[-1]["time"] += 70_000
    outline = fold_log(log.flush_rows().path)
    heading = row_headings.build_heading(outline, find_item(log, kind="tool_call"))
    assert heading.duration == "1m 5s"


@pytest.mark.parametrize("seed", range(5))
def test_edit_line_is_true_or_absent(create_log, seed):
    """Random partial reads and edits of one CRLF file, compared with the file itself."""
    generator, lines = random.Random(seed), [f"line_{number}_" for number in range(60)]
    calls, expected_lines = [], []
    for number in range(40):
        index = generator.randrange(len(lines) - 2)
        if number % 4 == 0:
            excerpt = [f"{line}\r" for line in lines[index : index + 30]]
            calls.append(build_read_call("src\\a.py", excerpt, index + 1))
            continue
        new_lines = [f"new_{number}_{n}_" for n in range(generator.randint(1, 4))]
        old_text = "\n".join(lines[index : index + 2])
        calls.append(build_edit_call("src/a.py", old_text, "\n".join(new_lines)))
        lines[index : index + 2] = new_lines
        expected_lines.append(index + 1)
    log = read_log(create_log().add_turn("U1", build_step(calls=calls)).path)
    items = log.outline.iter_transcript()
    edits = [item for item in items if (item.kind, item.name) == ("tool_call", "edit")]
    pairs = zip((find_edit_line(log, edit) for edit in edits), expected_lines, strict=True)
    located_pairs = [pair for pair in pairs if pair[0]]
    assert len(located_pairs) >= 3
    assert all(line == expected for line, expected in located_pairs)


@pytest.mark.parametrize("seed", range(3))
def test_live_updates_equal_a_fresh_page(owner_client, create_log, seed):
    """However events are batched, groups and footers are the same as after a reload."""
    generator, log = random.Random(seed), create_log().add_turn("U1", "A1")
    flush_rows, log.flush_rows = log.flush_rows, lambda: log
    for _turn in range(2):
        steps = [
            build_step(
                reasoning=generator.choice(["", "Think"]),
                calls=[build_read_call(f"{n}.py") if n != 6 else ("bash", {"command": "ls"}, "")],
            )
            for n in range(generator.randint(4, 12))
        ]
        log.add_turn("U", *steps)
    pending_events, log.rows = log.rows, []

    def fetch_changes(revision, end):
        query = {"revision": revision, "start": 0, "end": end, "follow": ""}
        markup = owner_client.get(f"{log.url}changes/", query).text
        changed, _, added = markup.partition('id="added-rows"')
        row_pairs = ROW_PATTERN.findall(f'{changed}<div class="sentinel') + ROW_PATTERN.findall(
            added
        )
        return (
            {row_id: re.sub(r"(\s*</div>)*\s*(<div\s*)?$", "", row) for row_id, row in row_pairs},
            re.search(r'data-revision="([^"]*)"', markup)[1],
            re.findall(r'data-position="(\d+)"', added)[-1],
        )

    rows, revision, end = fetch_changes("0-0", 0)
    while pending_events:
        batch_size = generator.randint(1, 9)
        log.rows, pending_events = pending_events[:batch_size], pending_events[batch_size:]
        flush_rows()
        changed_rows, revision, end = fetch_changes(revision, end)
        rows |= changed_rows
        assert rows == fetch_changes("0-0", 0)[0]
    assert any("group-toggle" in row for row in rows.values())


def test_items_have_their_context_state(cli, owner_client, create_log):
    log = create_log().add_turn("U1 " * 3000, "A1").add_turn("U2", "A2")
    log.add_turn("U3", build_step(calls=[build_read_call("a.py", ["x = 1"] * 2000)]), "A3")
    result, reply = find_item(log, kind="tool_result"), find_item(log, label="A3")
    for item, action in ((result, "trim"), (reply, "delete")):
        response = owner_client.post(f"{log.url}editor/", {"item": item.id, "action": action})
        assert "desk:staged" in response["HX-Trigger"]
    marks = owner_client.get(f"{log.url}rows/staged/").text
    assert re.findall(r'data-item-ids="([^"]*)"', marks) == [result.id, reply.id]
    apply_staged_changes(cli.user, Session.objects.get())
    outline = fold_log(log.path)
    seqs = [node.seq for node in outline.iter_surface()][1:5]
    operation = {"op": "replace", "startSeq": seqs[0], "endSeq": seqs[-1]}
    log.seq = outline.fold_state.next_seq
    log.buffer_user_message("Short.", {"kind": "compact-checkpoint"}, surfaceOp=operation)
    log.flush_rows()
    markup = owner_client.get(f"{log.url}rows/", {"from": 1}).text
    assert re.findall(r'data-kind="(\w+)"[^>]*data-context-state="(\w+)"', markup) == [
        ("assistant", "summarized"),
        ("user", "summarized"),
        ("assistant", "summarized"),
        ("user", "sent"),
        ("tool_call", "sent"),
        ("tool_result", "trimmed"),
        ("assistant", "deleted"),
        ("summary", "sent"),
    ]
    assert re.findall(r'data-actions="([^"]+)"', markup) == [
        "copy edit pin request",
        "copy edit pin",
        "copy edit pin request",
        "copy edit pin delete",
        "copy edit pin delete request",
        "copy edit pin restore request",
        "copy edit pin delete",
    ]
    assert re.search(r"Turns 1–2 summarized, 2\.\d+k → \d+", extract_text(markup))


def test_cached_heading_follows_a_display_edit(owner_client, create_log):
    log = create_log().add_turn("U1", build_step(calls=[build_read_call("a.py")]), "A1")
    fields = {"item": find_item(log, kind="tool_call").id, "text": "", "hidden": "on"}
    for action, expected in (("display", "Hidden"), ("reset-display", "Read a.py L1")) * 2:
        owner_client.post(f"{log.url}editor/", {**fields, "action": action})
        assert list_headings(owner_client.get(log.url).text) == [expected]


def apply_staged_changes(user, session):
    digest = load_staged(user, session, open_log(session)).digest
    applying.apply_staged_changes(user, session, digest)


def test_removing_a_group_leaves_the_other_calls_and_text(cli, owner_client, create_log):
    reads = [build_read_call(f"{number}.py") for number in range(5)]
    log = create_log().add_turn(
        "U1",
        build_step("Looking.", "Think 1", reads[:2]),
        build_step(reasoning="Think 2", calls=reads[2:4]),
        build_step(reasoning="Think 3", calls=[reads[4], ("bash", {"command": "ls"}, "out")]),
        "A1",
    )
    item = find_item(log, kind="tool_call")
    owner_client.post(f"{log.url}editor/", {"item": item.id, "action": "delete-group"})
    apply_staged_changes(cli.user, Session.objects.get())
    labels = [item.label for item in fold_log(log.path).iter_context()][1:]
    assert labels == ["U1", "Think 1", "Looking.", "Think 3", "ls", "out", "A1"]


def test_rejected_editor_keeps_its_text(owner_client, create_log):
    log = create_log().add_turn("U1", "A1")
    url, fields = f"{log.url}editor/", {"item": find_item(log, kind="user").id, "action": "rewrite"}
    base = re.search(r'name="base" value="(\w+)"', owner_client.get(url, fields).text)[1]
    assert owner_client.post(url, fields | {"text": "Tab 1", "base": base}).status_code == 200
    response = owner_client.post(url, fields | {"text": "Tab <2>", "base": base})
    assert response.status_code == 409
    assert "Tab &lt;2&gt;</textarea>" in response.text and "data-conflict" in response.text
    for invalid_fields in ({"item": "missing"}, {"action": "explode"}, {"item": ""}):
        assert owner_client.post(url, fields | invalid_fields).status_code == 400


def test_bare_steps_render_as_other_rows_do(owner_client, create_log, tmp_path, monkeypatch):
    log = create_log()
    add_story_turn(log, tmp_path)
    cached_markup = owner_client.get(f"{log.url}rows/").text
    assert 'class="step-row"' in cached_markup
    monkeypatch.setattr("sessions.transcript.rows.Row.is_bare_step", False)
    assert owner_client.get(f"{log.url}rows/").text.split() == cached_markup.split()
