"""The Context pane's groups, marks, chart and preview table, and the bar of unapplied changes."""

import html
import os
import re
import time

import pytest

from sessions.agent.run_manager import run_manager
from sessions.log.fold import fold_log
from sessions.transcript import context_list, request_chart
from sessions.transcript.context_groups import extract_program_name
from tests.support.context_samples import add_sample_turns, build_read_call, build_source
from tests.support.edit_pane import EditPane
from tests.support.logs import build_step


@pytest.fixture
def log(create_log, workspace):
    (workspace / "util.py").write_text("\n".join(build_source("util")))
    return add_sample_turns(create_log())


def list_lines(client, log, **query):
    """Return the text of each line of the list, without its token count."""
    page = client.get(f"{log.url}context/", {"fragment": "list", **query}).text
    lines = re.findall(r'class="line-item"[^>]*>(.*?)<span class="token-count"', page, re.DOTALL)
    return [" ".join(html.unescape(re.sub("<[^>]+>", " ", line)).split()) for line in lines]


def test_context_is_grouped_and_marked(owner_client, log, workspace):
    lines = list_lines(owner_client, log)
    assert lines[:4] == [
        "core.py ×2 · src/ stale Turns 1–2",
        "util.py ×2 duplicate Turns 1–2",
        "pytest ×2 Turns 1–2",
        "bash git diff Turn 3",
    ]
    assert list_lines(owner_client, log, group=f"file:{workspace}/util.py") == [
        "Read L1–60 duplicate Turn 1",
        "Read L1–60 Turn 2",
    ]
    assert list_lines(owner_client, log, filter="stale") == ["Read core.py L1–120 stale Turn 1"]
    assert list_lines(owner_client, log, search="显示") == ["You 显示差异 Turn 3"]
    assert list_lines(owner_client, log, filter="order")[1].startswith("You Why")


def test_pane_without_staged_changes_starts_no_runtime(owner_client, log, monkeypatch):
    homes = []
    monkeypatch.setattr(run_manager, "get_runtime_pool", homes.append)
    for query in ({}, {"tool": "trim"}, {"tool": "history"}, {"fragment": "staged"}):
        assert owner_client.get(f"{log.url}context/", query).status_code == 200
    assert homes == []


def test_windows_spellings_of_a_path_share_a_group(owner_client, create_log):
    paths = ["C:\\项目\\src\\Core.py", "src/core.py", "c:/项目/src/core.py"]
    calls = [build_read_call(path, ["x = 1"]) for path in paths]
    log = create_log(cwd="C:\\项目").add_turn("U1", build_step(calls=calls), "A1")
    assert list_lines(owner_client, log)[0] == "core.py ×3 · src/ superseded Turn 1"


def test_read_is_stale_once_its_file_differs_or_is_deleted(owner_client, create_log, workspace):
    """A newer file with the same lines, here in CRLF with a BOM, is not stale."""
    lines, file = build_source("a", 5), workspace / "a.py"
    log = create_log().add_turn("U1", build_step(calls=[build_read_call("a.py", lines, 1, 3)]))
    for offset, (content, is_stale) in enumerate(
        [(lines, False), (["changed", *lines[1:]], True), ([*lines, "added"], True), (lines, False)]
    ):
        file.write_bytes("".join(f"{line}\r\n" for line in content).encode("utf-8-sig"))
        os.utime(file, (time.time() + 10 + offset,) * 2)
        assert bool(list_lines(owner_client, log, filter="stale")) == is_stale, content

    file.unlink()
    outside_path = str(workspace.parent / "absent.py")
    log.add_turn("U2", build_step(calls=[build_read_call(outside_path, lines)]))
    assert list_lines(owner_client, log, filter="stale") == ["Read a.py L1–3 stale Turn 1"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd 'my dir' && FOO=1 uv run pytest -q", "pytest"),
        ("python -m pytest tests", "pytest"),
        ("git diff --stat | head", "git diff"),
        ("git -C x log", "git"),
        ('& "C:\\Program Files\\node\\npm.exe" test', "npm test"),
        ("$env:A='1'; .\\.venv\\Scripts\\ruff.exe check", "ruff"),
        ("", ""),
    ],
)
def test_extract_program_name(command, expected):
    assert extract_program_name(command) == expected


def test_chart_marks_edits_compactions_and_cache_misses(cli, owner_client, log):
    cli("edit", log.id, cli.find_item_id(log.id, "Fix it"), "--text", "Repair it")
    log = log.open_existing(log.path).add_turn("U4", "A4")
    outline = fold_log(log.path)
    outline.requests[3:] = [r._replace(compaction_count=1) for r in outline.requests[3:]]
    chart = request_chart.build_request_chart(outline)
    assert [bar.marks for bar in chart.bars] == ["", "", "", "compaction", "cache-miss", "", "edit"]
    heights = re.findall(r"M41 [\d.]+h8v([\d.]+)", "".join(chart.paths_by_kind.values()))
    assert sum(map(float, heights)) == pytest.approx(100 * 4200 / chart.max_token_count, abs=0.2)


def test_size_of_the_pane_is_bounded_and_pages_cover_every_group(owner_client, create_log):
    log = create_log()
    for turn in range(150):
        log.add_turn(f"U{turn}", build_step(calls=[build_read_call(f"{turn}.py", ["x"])]), "A")
    page = owner_client.get(f"{log.url}context/").text
    assert page.count("data-bar=") == request_chart.MAX_BAR_COUNT
    assert len(re.findall('class="context-(?:row|group)', page)) == context_list.PAGE_SIZE
    pages = (list_lines(owner_client, log, start=n) for n in range(0, 175, context_list.PAGE_SIZE))
    assert len({line for lines in pages for line in lines if line.startswith("Read")}) == 150
    for until, expected_range in [(1, ("1", "40")), (100, ("61", "100")), (999, ("261", "300"))]:
        chart = owner_client.get(f"{log.url}context/", {"fragment": "chart", "until": until}).text
        numbers = re.findall(r'requests/(\d+)/"', chart)
        assert (numbers[0], numbers[-1]) == expected_range


def test_table_sizes_add_up_to_the_saving_and_to_the_applied_change(owner_client, log, workspace):
    pane, old_token_count = EditPane(owner_client, log.url), fold_log(log.path).context_tokens
    for fields, cause in [
        ({"action": "delete-selected", "groups": ["kind:system", "absent"]}, "at least one row"),
        ({"action": "delete-selected", "rows": "absent"}, "no item absent"),
        ({"action": "delete-selected", "groups": "kind:reasoning"}, "without its thinking"),
        ({"action": "trim-selected", "groups": "kind:user"}, "too short"),
    ]:
        assert cause in pane.stage_change(400, **fields).text
    pane.stage_change(action="delete-selected", groups="command:pytest")
    pane.stage_change(
        action="trim-selected", groups=["command:pytest", f"file:{workspace}/util.py"]
    )
    assert re.search(r"<ins>\[Lines \d+-\d+ removed to save context\.[^<]*\]\n</ins>", pane.page)
    old_sizes, new_sizes, [saving] = (
        list(map(int, re.findall(rf'data-{name}="(\d+)"', pane.page)))
        for name in ("tokens-before", "tokens-after", "saving")
    )
    assert len(old_sizes) == 6 and sum(old_sizes) - sum(new_sizes) == pytest.approx(saving, abs=6)
    assert 'data-staged="4"' in owner_client.get(log.url).text
    pane.apply_in_place()
    assert old_token_count - fold_log(log.path).context_tokens == pytest.approx(saving, abs=1)
    assert "data-staged=" not in owner_client.get(log.url).text
