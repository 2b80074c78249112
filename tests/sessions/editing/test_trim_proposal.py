"""What a trim proposes. These tests need no runtime and no database."""

import json
from collections import Counter

import pytest

from sessions.editing.changes import Change
from sessions.editing.compactions import SummaryOptions, compute_source_checksum
from sessions.editing.composition import compose_changes
from sessions.editing.plan import build_plan
from sessions.editing.stale_reads import find_stale_reads
from sessions.editing.trim_proposal import MAX_LINES_PER_REASON, propose_trim
from sessions.log.fold import fold_log
from sessions.log.measure import TRIM_PHRASE
from sessions.log.reader import Log
from tests.support.logs import build_step
from tests.support.real_shares import REAL_SHARES, add_real_share_turns, build_listing

LINES = [f"line {number} of a source file" for number in range(200)]
LONG_TEXT = "\n".join(LINES)


def open_log(log_file):
    return Log(log_file.path, fold_log(log_file.path))


def build_call_step(name, arguments, result, reply_text=""):
    return build_step(reply_text, "Thinking. " * 100, [(name, arguments, result)])


def build_read(path, lines=LINES, first_line=1):
    return build_call_step("read", {"file_path": path}, build_listing("f", lines, first_line))


def build_command(command, output=LONG_TEXT):
    return build_call_step("bash", {"command": command}, output)


def add_latest_steps(log_file):
    steps = [build_command(f"latest {index}", f"{index}{LONG_TEXT}") for index in range(2)]
    return open_log(log_file.add_turn("Last prompt", *steps, "Last answer"))


def get_context_text(log, changes):
    versions = compose_changes(log, changes, []).versions
    return "\n".join(
        versions[item.id].text if item.id in versions else log.read_text(item)
        for item in log.outline.iter_context()
    )


@pytest.mark.parametrize(
    ("cwd", "other_spelling"), [("/work", "/work/src/../a.py"), ("C:\\Work", "c:/work/A.py")]
)
def test_classifies_duplicate_and_superseded_reads(create_log, cwd, other_spelling):
    steps = [
        build_read("a.py"),
        build_read(other_spelling),
        build_read("b.py", LINES[10:20], 11),
        build_read("b.py", LINES[:100]),
        build_read("b.py", LINES[50:], 51),  # overlaps the previous read, without covering it
        build_read("c.py"),
        build_call_step("edit", {"file_path": "c.py"}, "Updated"),
        build_read("d.py"),
        build_call_step("write", {"file_path": "./d.py"}, "Updated"),
        build_read("d.py", LINES[:5]),
        build_read("e.py"),
        build_call_step("read", {"file_path": "e.py"}, "Error: missing\n[exit code: 1]"),
        build_command("pytest", f"a{LONG_TEXT}"),
        build_command("pytest", f"b{LONG_TEXT}"),
    ]
    log = open_log(create_log(cwd=cwd).add_turn("U1", *steps, "A1"))
    stale_reads = {
        log.get_item(item_id).step: (read.reason, read.is_replaced, read.is_changed)
        for item_id, read in find_stale_reads(log).items()
    }
    assert stale_reads == {
        1: ("duplicate", True, False),
        3: ("superseded", True, False),
        6: ("superseded", False, True),
        8: ("superseded", True, True),
    }

    second_read = [item for item in log.outline.iter_context() if item.kind == "tool_result"][1]
    for action in ("delete", "trim"):
        versions = compose_changes(log, [Change(second_read.id, action)], []).versions
        assert len(find_stale_reads(log, versions)) == 3


def test_smaller_budgets_add_reasons_in_order_of_harm(create_log):
    log_file = create_log().add_turn(
        "U1",
        build_command("old"),
        build_command("broken", f"{LONG_TEXT}\n[exit code: 1]"),
        build_read("b.py", LINES[:100]),
        build_read("b.py"),
        build_read("a.py"),
        build_read("a.py"),
        build_call_step("write", {"file_path": "new.py", "content": LONG_TEXT}, "Created"),
        "A1",
    )
    log = add_latest_steps(log_file)
    smallest = propose_trim(log, 0)
    assert not smallest.is_within_budget
    assert not propose_trim(log, log.outline.context_tokens).lines
    reasons = {}
    for budget in [*range(log.outline.context_tokens - 1, smallest.tokens_after, -50)]:
        proposal = propose_trim(log, budget)
        reasons |= dict.fromkeys(line.reason for line in proposal.lines)
        plan = build_plan(log.outline, compose_changes(log, proposal.changes, []).versions)
        assert proposal.tokens_after == proposal.tokens_before - plan.saved_token_count <= budget
        assert bool(plan.replayed_messages) == any(
            line.reason == "arguments" for line in proposal.lines
        )
        assert all(TRIM_PHRASE in v.text for v in plan.targets.values() if v.blocks is not None)
    assert list(reasons) == ["duplicate", "superseded", "failed", "output", "arguments", "steps"]
    assert propose_trim(log, smallest.tokens_after).is_within_budget
    assert [change.text for change in smallest.changes] == [
        "[7 of your steps removed to save context.\nChanged: new.py\nRead: b.py, a.py\n"
        "Ran: `old`, `broken` (failed)\n"
        "To get details back, read the files or repeat calls that are safe.]"
    ]


def test_latest_duplicate_is_cut_first_to_keep_the_cached_prefix(create_log):
    steps = map(build_read, ["a.py", "a.py", "b.py", "b.py"])
    log = add_latest_steps(create_log().add_turn("U1", *steps, "A1"))
    (line,) = propose_trim(log, log.outline.context_tokens - 1).lines
    assert [(cut.subject, cut.item.step) for cut in line.cuts] == [("b.py", 3)]


def test_smallest_budget_retains_instructions_answers_and_latest_steps(create_log):
    log_file = create_log().add_turn(
        "U1",
        build_command("first", f"REMOVED {LONG_TEXT}"),
        build_call_step("skill", {"name": "deploy"}, f"{LONG_TEXT} KEPT"),
        build_call_step("ask_user_question", {"questions": []}, f"{LONG_TEXT} KEPT"),
        build_read("docs\\AGENTS.md", [*LINES, "KEPT", *LINES]),
        build_call_step("bash", {"command": "x"}, f"REMOVED {LONG_TEXT}", "Interrupted: KEPT"),
        context=[
            (f"{LONG_TEXT} KEPT {LONG_TEXT}", {"kind": "agent-instructions"}),
            (f"{LONG_TEXT} REMOVED {LONG_TEXT}", {"kind": "subagent-settled"}),
        ],
        ending={"kind": "interrupted"},
    )
    log = add_latest_steps(log_file)
    text = get_context_text(log, propose_trim(log, 0).changes)
    assert (text.count("KEPT"), text.count("REMOVED")) == (5, 0)
    assert f"0{LONG_TEXT}" in text and f"1{LONG_TEXT}" in text


def test_smallest_budget_removes_a_reply_that_stopped_while_thinking(create_log):
    log_file = create_log().add_turn(
        "U1", build_command("ls"), build_step(reasoning=f"REMOVED {LONG_TEXT}")
    )
    # This turn has no tool result to hold a digest.
    log = add_latest_steps(log_file.add_turn("U2", build_step(reasoning=f"KEPT {LONG_TEXT}")))
    text = get_context_text(log, propose_trim(log, 0).changes)
    assert (text.count("KEPT"), text.count("REMOVED")) == (1, 0)


def test_trimmed_arguments_remain_json_with_their_short_values(create_log):
    arguments = {"file_path": "说明.md", "edits": [{"text": LONG_TEXT, "count": 2}]}
    log_file = create_log().add_turn("U1", build_call_step("edit", arguments, "Done"), "A1")
    log = add_latest_steps(log_file)
    (change,) = propose_trim(log, log.outline.context_tokens - 1).changes
    trimmed_arguments = json.loads(change.text.removeprefix("edit "))
    assert trimmed_arguments["edits"][0].pop("text").startswith(f"[{len(LONG_TEXT)} characters")
    assert trimmed_arguments == {"file_path": "说明.md", "edits": [{"count": 2}]}


def test_digest_holds_no_part_of_a_secret(create_log):
    secret = "sk-" + "a1b2" * 10
    steps = [build_command(f"curl {'x ' * length}{secret}") for length in (0, 30)]
    log = add_latest_steps(create_log().add_turn("U1", *steps, "A1"))
    changes = propose_trim(log, 0).changes
    (digest,) = (v for v in compose_changes(log, changes, [secret]).versions.values() if v.blocks)
    assert digest.text_state == "digest"
    assert "curl" in digest.text and "sk-a1" not in digest.text


def test_citation_sources_keep_their_text(create_log):
    search = build_call_step("mcp__cited__cited_search", {"query": "q"}, LONG_TEXT)
    log = add_latest_steps(create_log().add_turn("U1", build_command("ls", "a.py"), search, "A1"))
    (change,) = propose_trim(log, log.outline.context_tokens - 1000).changes
    assert (change.action, log.get_item(change.item_id).name) == ("digest", "bash")


def test_proposal_builds_on_staged_changes(create_log):
    log_file = create_log()
    add_real_share_turns(log_file, 40_000, turn_count=4)
    log = open_log(log_file)
    turn_items = log.outline.get_turn_items(1, 1)
    options = SummaryOptions(source_checksum=compute_source_checksum(turn_items, {}))
    summary = Change(
        turn_items[0].id, "summarize", "Summary", turn_items[-1].id, options.model_dump_json()
    )
    first_proposal = propose_trim(log, 20_000, compose_changes(log, [summary], []))
    assert first_proposal.tokens_before < log.outline.context_tokens * 0.8
    assert all(cut.item.turn > 1 for line in first_proposal.lines for cut in line.cuts)

    staged = compose_changes(log, [summary, *first_proposal.changes], [])
    second_proposal = propose_trim(log, 0, staged)
    assert second_proposal.tokens_before == first_proposal.tokens_after
    staged = compose_changes(log, [*staged.changes, *second_proposal.changes], [])
    last_proposal = propose_trim(log, 0, staged)
    assert (last_proposal.tokens_before, last_proposal.lines) == (second_proposal.tokens_after, [])


def test_lines_are_bounded_and_disjoint(create_log):
    steps = [build_command(f"command {index}") for index in range(MAX_LINES_PER_REASON * 2)]
    log = add_latest_steps(create_log().add_turn("U1", *steps, "A1"))
    proposal = propose_trim(log, log.outline.context_tokens // 2)
    assert len(proposal.lines) == MAX_LINES_PER_REASON
    assert proposal.lines[-1].is_remainder
    assert len({change.item_id for change in proposal.changes}) == len(proposal.changes)


def test_generated_session_has_the_real_shares(create_log):
    log_file = create_log()
    add_real_share_turns(log_file, 250_000)
    token_counts = Counter()
    for item in fold_log(log_file.path).iter_context():
        token_counts[item.kind] += item.token_count
    shares = {kind: token_counts[kind] / 250_000 for kind in REAL_SHARES}
    assert shares == pytest.approx(REAL_SHARES, abs=0.01)
