"""Summaries of a range of turns, and undoing a compaction, verified against unmodified DSH."""

import html
import io
import json
import re
from pathlib import Path

import pytest

from config.core.errors import ConflictError
from sessions.log.fold import fold_log
from sessions.log.frames import read_frames
from sessions.models import Session, StagedChange
from sessions.projection import edits
from tests.support.compactions import compact_in_dsh, wait_for_summary
from tests.support.dsh_runtime import capture_context_texts, capture_next_request, record_session
from tests.support.edit_pane import EditPane, get_fork_id
from tests.support.logs import build_step
from tests.support.server import wait_until

SECRET = "correct horse battery"
OLD_RECORDS = Path(__file__).parents[2] / "data" / "records-725c8a1"


@pytest.fixture
def log(create_log):
    step = build_step("Looking", "Think 2", [("bash", {"command": "cat .env"}, f"R2 {SECRET}")])
    return (
        create_log()
        .add_turn("U1", "A1")
        .add_turn("U2 fix cart.py", step, "A2 MAX_RETRIES is 17. " + "long " * 900)
        .add_turn("U3 问题\r\n第二行", "A3 回答")
        .add_turn("U4", "A4")
    )


def enqueue_summary(mock_model, text="", **fields):
    mock_model.enqueue_replies({"text": text, "purpose": "compaction", **fields})


def get_summary_prompt(mock_model):
    return json.dumps(mock_model.get_requests("compaction")[-1]["body"], ensure_ascii=False)


def capture_context(home, session_id):
    return "\n".join(capture_context_texts(home, session_id))


def request_summary(cli, pane, path="summarize/", **fields):
    """Post the form, wait for the call, and load the pane."""
    pane.post_form(path, **fields)
    wait_for_summary(cli.user, Session.objects.get(dsh_id=pane.url.split("/")[-2]))
    return pane.load_page()


def remove_secret(cli, monkeypatch, session_id):
    monkeypatch.setattr("sys.stdin", io.StringIO(SECRET))
    cli("redact", session_id)


def test_command_applies_a_native_compaction_and_undo_restores_the_request(
    cli, log, home, mock_model
):
    original_context = capture_context_texts(home, log.id)
    enqueue_summary(mock_model, "Fixed cart.py.")
    output = cli("summarize", log.id, "--turns", "2-3", "--instructions", "保留 decisions")
    assert "Not in the summary: U2, A2, MAX_RETRIES" in output and "Summarized turns 2–3" in output
    prompt = get_summary_prompt(mock_model)
    assert all(text in prompt for text in ("U2", "R2", "A3 回答", "保留 decisions"))
    assert "U1" not in prompt and "U4" not in prompt

    context = capture_context_texts(home, log.id)
    assert context[:2] + context[3:4] + context[5:] == ["U1", "A1", "Fixed cart.py.", "U4", "A4"]
    types = [json.loads(row)["type"] for frame in read_frames(log.path) for row in frame.rows]
    assert types[-4:] == [
        "compaction/start",
        "compaction/summary",
        "user/message",
        "compaction/end",
    ]
    outline = fold_log(log.path)
    assert outline.turn_count == 4
    assert {item.context_state for item in outline.get_turn_items(2, 3)} == {"summarized"}

    # Retrying the last turn keeps a summary of earlier turns, also in a fork of the fork.
    fork_id = cli("fork", cli("fork", log.id), "--before-turn", 4)
    assert capture_context_texts(home, fork_id) == context[:-2]
    assert (
        capture_context_texts(home, cli("fork", log.id, "--before-turn", 3))
        == original_context[:-4]
    )

    assert "Restored turns 2–3" in cli("undo", log.id)
    assert capture_context_texts(home, log.id) == original_context
    cli("undo", log.id, "--redo")
    assert capture_context_texts(home, log.id) == context


def test_invalid_or_failed_summary_changes_nothing(cli, owner_client, log, mock_model):
    log_bytes = log.path.read_bytes()
    for arguments, reply, message in [
        (["--turns", "9"], None, "There is no turn 9"),
        (["--turns", "3-2"], None, "first turn is after the last"),
        (["--turns", "x"], None, "Invalid turns “x”"),
        (["--turns", "1", "--model", "none/m"], None, "Invalid model “none/m”"),
        (["--undo"], None, "no compaction to undo"),
        (["--turns", "1-2"], {"status": 400, "error": "Refused"}, "Refused"),
        (["--turns", "1-2"], {"text": "Half", "stop_reason": "max_tokens"}, "output limit"),
        (["--turns", "1-2"], {"text": "word " * 50, "cut_after": 3}, "did not answer"),
        (["--turns", "1-2"], {"text": " "}, "empty|did not answer"),
    ]:
        if reply:
            enqueue_summary(mock_model, **reply)
        with pytest.raises(SystemExit, match=message):
            cli("summarize", log.id, *arguments)

    pane = EditPane(owner_client, log.url)
    enqueue_summary(mock_model, status=400, error="Refused")
    request_summary(cli, pane, first=1, last=2, instructions="Be brief")
    assert "Refused" in pane.get_error() and 'value="Be brief"' in pane.page

    enqueue_summary(mock_model, "Partial " * 500, delay=0.05)
    pane.post_form("summarize/", first=1, last=2)
    wait_until(lambda: "Partial" in owner_client.get(f"{log.url}summarize/call/").text)
    pane.post_form("summarize/call/")
    assert "data-summary-call" not in pane.page and not StagedChange.objects.exists()
    assert log.path.read_bytes() == log_bytes


def test_summary_is_written_from_staged_changes_and_is_editable(
    cli, owner_client, log, home, mock_model
):
    original_context = capture_context_texts(home, log.id)
    pane, prompt_id = EditPane(owner_client, log.url), cli.find_item_id(log.id, "U2")
    cli("edit", log.id, cli.find_item_id(log.id, "A1"), "--delete")
    pane.stage_change(action="rewrite", item=prompt_id, text="U2 fix tax.py")
    pane.stage_change(secret=SECRET)
    enqueue_summary(mock_model, f"Draft {SECRET} MAX_RETRIES")
    request_summary(cli, pane, first=1, last=2, model="deepseek-official/deepseek-v4-pro")
    prompt = get_summary_prompt(mock_model)
    assert "tax.py" in prompt and "deepseek-v4-pro" in prompt
    assert not any(text in prompt for text in ("A1", "cart.py", SECRET))
    terms = [html.unescape(term) for term in re.findall("data-term>(.*?)<", pane.page)]
    assert {"tax.py", "17"} <= set(terms) and "MAX_RETRIES" not in terms

    pane.stage_change(409, action="delete", item=prompt_id)
    assert "A staged summary replaces that message" in pane.get_error()
    other_tab = EditPane(owner_client, log.url).load_page()
    change_pk = StagedChange.objects.get(action="summarize").pk
    pane.post_form(
        "summarize/text/", change=change_pk, text="Edited 17", **pane.get_fields("revision")
    )
    other_tab.apply_in_place(409)
    pane.apply_in_place()
    assert capture_context_texts(home, log.id)[1:2] == ["Edited 17"]

    cli("summarize", log.id, "--undo")
    context = capture_context(home, log.id)
    assert "U2 fix tax.py" in context and "A1" not in context and SECRET not in context
    for _ in range(3):
        cli("undo", log.id)
    assert capture_context_texts(home, log.id) == original_context


def test_summary_of_changed_turns_is_never_applied(cli, owner_client, log, mock_model):
    pane = request_summary(cli, EditPane(owner_client, log.url), first=1, last=2)
    cli("edit", log.id, cli.find_item_id(log.id, "A1"), "--delete")
    assert "have changed since their summary" in pane.load_page().page
    pane.apply_in_place(409)
    pane.load_page().apply_in_fork(409)
    pane.stage_change(discard="")

    cli("summarize", log.id, "--turns", "1-2")
    cli("undo", log.id)
    summary_edit_id = fold_log(log.path).edits[-1].target_edit_id
    cli("edit", log.id, cli.find_item_id(log.id, "U2"), "--text", "U2 corrected")
    pane.post_form("edit/undo/", 409, edit=summary_edit_id, redo="")
    assert "have changed since their summary" in pane.get_error()


@pytest.mark.parametrize("is_fork", [False, True])
def test_undoing_a_dsh_compaction_restores_no_deleted_or_removed_text(
    cli, owner_client, log, home, monkeypatch, is_fork
):
    cli("edit", log.id, cli.find_item_id(log.id, "A3"), "--delete")
    expected_context = [text.replace(SECRET, "") for text in capture_context_texts(home, log.id)]
    assert compact_in_dsh(home, log.id)
    remove_secret(cli, monkeypatch, log.id)  # only a compacted result has it

    assert SECRET not in cli("export", log.id, "--format", "md") + owner_client.get(log.url).text

    pane = EditPane(owner_client, log.url).load_page()
    pane.post_form("uncompact/", summary=re.search('name="summary" value="(.*?)"', pane.page)[1])
    assert "Undo the compaction of turns 1–4" in pane.page
    session_id = get_fork_id(pane.apply_in_fork()) if is_fork else pane.apply_in_place() and log.id
    assert capture_context_texts(home, session_id) == expected_context
    cli("edit", session_id, cli.find_item_id(session_id, "U2"), "--text", "U2 again")
    assert "U2 again" in capture_context_texts(home, session_id)


def test_nested_summaries_with_a_pin_are_undone_step_by_step(cli, log, home, mock_model):
    cli("pin", log.id, cli.find_item_id(log.id, "U1"))
    contexts = [cli.get_context_texts(log.id)]
    for turns in ("1", "1-2", "1-4"):
        enqueue_summary(mock_model, f"Summary {turns}.")
        cli("summarize", log.id, "--turns", turns)
        contexts.append(cli.get_context_texts(log.id))
    compactions = fold_log(log.path).compactions
    cli("summarize", log.id, "--undo", next(iter(compactions)))
    assert cli.get_context_texts(log.id) == contexts[0]
    for context in reversed(contexts):
        cli("undo", log.id)
        assert cli.get_context_texts(log.id) == context
    assert capture_context_texts(home, log.id) == contexts[0]


def test_undone_summary_never_returns_a_removed_text(cli, log, mock_model, monkeypatch):
    enqueue_summary(mock_model, f"Use {SECRET}.")
    cli("summarize", log.id, "--turns", "1")  # only turn 2 has the secret too
    cli("summarize", log.id, "--undo")
    uncompaction = fold_log(log.path).edits[-1]
    remove_secret(cli, monkeypatch, log.id)
    session = Session.objects.get(dsh_id=log.id)
    with pytest.raises(ConflictError, match="may still hold it"):
        edits.undo_edit(cli.user, session, uncompaction.id)

    # The reverse order: the removal has changed the summary, and can be undone without it.
    cli("undo", log.id)
    cli("undo", log.id)
    remove_secret(cli, monkeypatch, log.id)
    removal = fold_log(log.path).edits[-1]
    cli("summarize", log.id, "--undo")
    edits.undo_edit(cli.user, session, removal.id)
    assert f"R2 {SECRET}" in cli.get_context_texts(log.id)


def test_fork_keeps_a_later_compaction_that_is_nested_in_a_summary(cli, log, home):
    seqs = [item.seq for item in fold_log(log.path).get_turn_items(1, 1)]
    source = {"kind": "plugin:other", "standsFor": "summary"}
    operation = {"op": "replace", "startSeq": seqs[0], "endSeq": seqs[-1]}
    log.buffer_user_message("Compacted.", source, surfaceOp=operation, sourceEventSeqs=seqs)
    log.flush_rows()
    cli("summarize", log.id, "--turns", "1-2")
    fork_id = cli("fork", log.id, "--before-turn", 4)
    assert cli.get_context_texts(fork_id) == cli.get_context_texts(log.id)[:-2]


def test_compact_keeps_pins_and_a_short_last_turn(cli, log, home, mock_model):
    cli("pin", log.id, cli.find_item_id(log.id, "U2"))
    enqueue_summary(mock_model, "Short.")
    assert cli("send", log.id, "/compact keep the\nfile names") == "Short."
    assert "keep the\\nfile names" in get_summary_prompt(mock_model)
    request = json.dumps(capture_next_request(home, log.id))
    assert request.count("U2 fix cart.py") == 1 and "A4" in request and "long long" not in request
    cli("undo", log.id)
    assert json.dumps(capture_next_request(home, log.id)).count("U2 fix cart.py") == 1


def test_summary_leaves_a_valid_request_with_the_loaded_instructions(cli, home, workspace):
    (workspace / "AGENTS.md").write_text("Indent with tabs.")
    session_id = record_session(home, workspace, ("U1", "A1"), ("U2", "A2"))
    cli("summarize", session_id, "--turns", "1")
    assert json.dumps(capture_next_request(home, session_id)).count("Indent with tabs.") == 1


def test_summary_of_a_crashed_turn_includes_the_result_of_its_repair(cli, log, home):
    log.add_turn("U5", build_step(calls=[("bash", {"command": "sleep 9"}, "R5")]))
    rows = [json.loads(row) for frame in read_frames(log.path) for row in frame.rows]
    log.path.unlink()
    log.rows = rows[:1]
    log.flush_rows().rows = rows[1:-3]  # without the result, and the ends of its step and turn
    log.flush_rows()
    cli("summarize", log.id, "--turns", "5")
    assert capture_context_texts(home, log.id)[-1] == "</compacted-summary>"


def create_old_log(create_log, name):
    """Return a log with the events that commit 725c8a1 wrote."""
    log = create_log()
    log.rows = list(map(json.loads, (OLD_RECORDS / f"{name}.jsonl").read_bytes().splitlines()))
    return log.flush_rows()


def test_records_of_725c8a1_fold_and_undo(cli, create_log, home):
    log = create_old_log(create_log, "edits")
    *earlier_contexts, context = json.loads((OLD_RECORDS / "contexts.json").read_bytes())
    assert cli.get_context_texts(log.id) == capture_context_texts(home, log.id) == context
    cli("summarize", log.id, "--turns", "1-2")
    for expected_context in (context, *reversed(earlier_contexts)):
        cli("undo", log.id)
        assert capture_context_texts(home, log.id) == expected_context

    log = create_old_log(create_log, "removal-after-compaction")
    cli("summarize", log.id, "--undo")
    assert capture_context_texts(home, log.id)[0] == "U1 key  here"
