"""Random edits, pins, trims, summaries, undos, forks and turns, verified against unmodified DSH.

RANDOM_EDIT_SEEDS=0:500 runs more of them.
"""

import base64
import html
import json
import os
import random
import re
import shutil

import pytest

from config.core.errors import DeskError
from sessions.catalog import discovery
from sessions.catalog.logs import open_log
from sessions.editing.changes import Change, build_message_deletes, build_turn_changes
from sessions.editing.compactions import get_uncompacted_ids, release_items
from sessions.editing.pin_messages import format_pin_message, locate_pins
from sessions.editing.plan import build_plan
from sessions.editing.redaction import redact_items
from sessions.editing.trim_proposal import propose_trim
from sessions.log import layout
from sessions.log.fold import fold_log
from sessions.log.frames import read_frames
from sessions.log.outline import MESSAGE_KINDS
from sessions.log.pins import get_all_pins, get_pins, is_pin_message
from sessions.log.reader import Log
from sessions.projection import (
    applying,
    edits,
    forks,
    pinning,
    redacting,
    staged_ranges,
    staging,
    summarizing,
)
from sessions.projection.staged_state import load_staged, lock_staged
from sessions.projection.trims import trim_session
from tests.support import dsh_runtime
from tests.support.compactions import compact_in_dsh, wait_for_summary
from tests.support.edit_pane import EditPane, get_fork_id
from tests.support.images import PNG
from tests.support.logs import build_step as build_step
from tests.support.trims import stage_trim

START_SEED, END_SEED = map(int, os.environ.get("RANDOM_EDIT_SEEDS", "0:6").split(":"))
STEP_COUNT = 9
SEEDS_PER_TEST = 10
READ_CALL = {"name": "read", "arguments": {"file_path": "cart.py"}}
GLOB_CALL = {"name": "glob", "arguments": {"pattern": "*.py"}}
IMAGE = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()}
SECRET = "sk-a1b2c3d4e5f6"
ACTIONS = [
    *["edit"] * 4, *["undo", "summarize", "uncompact", "turn"] * 2, "combine",
    "redo", "fork", "compact", "pin", "trim", "redact",
]  # fmt: skip
EDIT_ERRORS = "thinking|start with a reply|changes nothing|compaction has summarised"
SUMMARY_ERRORS = "nothing to summarize|There is no turn"
REVERSAL_ERRORS = (
    f"{EDIT_ERRORS}|no such edit|summary is deleted|summary was undone"
    "|changed since their summary|later compaction includes|Redo would not remove"
)
EXPECTED_ERRORS = {
    "edit": EDIT_ERRORS,
    "undo": REVERSAL_ERRORS,
    "redo": REVERSAL_ERRORS,
    "summarize": SUMMARY_ERRORS,
    "uncompact": "no compaction to undo|summary is deleted|start with a reply",
    "combine": f"{EDIT_ERRORS}|{SUMMARY_ERRORS}",
    "pin": "already pinned",
    "trim": "changes nothing",
}


@pytest.fixture(scope="module")
def recorded_session(tmp_path_factory):
    home, workspace = tmp_path_factory.mktemp("recorded"), tmp_path_factory.mktemp("workspace")
    (workspace / "cart.py").write_text("total = 0\n" * 150 + SECRET)
    return home, dsh_runtime.record_session(
        home, workspace,
        ("U1", {"reasoning": "Think 1", "text": "A1 " * 900}),
        ("U2", {"reasoning": "Think 2", "text": "Looking", "tool_calls": [READ_CALL, GLOB_CALL]}, {"tool_calls": [READ_CALL]}, "A2"),
        ([{"type": "text", "text": "U3"}, IMAGE], {"reasoning": "Think 3", "tool_calls": [GLOB_CALL]}, "A3"),
        ("U4 问题", {"reasoning": "Think 4", "tool_calls": [READ_CALL]}, {"tool_calls": [GLOB_CALL]}, f"A4 回答 {SECRET}"),
        ("U5", {"tool_calls": [GLOB_CALL]}, {"tool_calls": [GLOB_CALL]}, "A5"),  # a trim spares the latest steps
    )  # fmt: skip


def generate_changes(rng, log, label):
    changes = []
    for number in range(rng.choice([1, 1, 2, 3])):
        items = [
            i
            for i in log.outline.iter_transcript()
            if i.kind in MESSAGE_KINDS and not i.summary_id and not is_pin_message(i)
        ]
        if not items:
            break
        item = rng.choice(items)
        new_text = (
            json.dumps({"path": f"{label}.{number}"})
            if item.kind == "tool_call"
            else f"Think {label}.{number}"
        )
        changes += rng.choice([
            [Change(item.id, "rewrite", new_text)],
            [Change(item.id, "rewrite", new_text)],
            [Change(item.id, "restore" if item.is_deleted else "delete")],
            [Change(item.id, "revert")],
            build_message_deletes(log, item),
            build_turn_changes(log, item.turn, item.turn + rng.randrange(2)),
        ])  # fmt: skip
    return changes


def normalize_request(lines):
    """Drop DSH's image description lines, and join the three blocks of each summary."""
    text = "\0".join(line for line in lines if not line.startswith("Image "))
    text = text.replace("<compacted-summary>\0", "<compacted-summary>")
    text = text.replace("\0</compacted-summary>", "</compacted-summary>")
    return text.split("\0") if text else []


@pytest.mark.parametrize("first_seed", range(START_SEED, END_SEED, SEEDS_PER_TEST))
def test_dsh_request_matches_predicted_context(first_seed, cli, home, mock_model, recorded_session):
    source, session_id = recorded_session
    for seed in range(first_seed, min(first_seed + SEEDS_PER_TEST, END_SEED)):
        print("seed", seed)
        shutil.copytree(source, home, dirs_exist_ok=True)
        run_sequence(random.Random(seed), cli, home, mock_model, session_id)


def choose_turn_range(rng, log):
    first_turn = rng.randint(1, max(1, log.outline.turn_count))
    return first_turn, first_turn + rng.randrange(3)


def apply_combined_changes(rng, user, session, step):
    """Stage an uncompaction, item changes and a summary, and apply them as one edit."""
    try:
        if (
            staged_ranges.list_undoable_compactions(open_log(session).outline)
            and rng.random() < 0.7
        ):
            staged_ranges.stage_uncompaction(user, session, "")
        with lock_staged(user, session) as staged:
            uncompacted_ids = get_uncompacted_ids(staged.changes)
            log = Log(staged.log.path, release_items(staged.log.outline, uncompacted_ids))
            changes = generate_changes(rng, log, step)
            staging.add_changes(user, session, staged, changes)
        request = summarizing.prepare_summary(user, session, *choose_turn_range(rng, log))
        summarizing.start_summary(user, session, request)
        assert wait_for_summary(user, session) is None
        staged = load_staged(user, session, open_log(session))
        assert staged.rows[-1].action == "summarize"
        plan = build_plan(staged.log.outline, staged.versions, staged.range_changes)
        fork = forks.fork_session(user, session, forks.ForkOptions(changes=staged.changes))
        applying.apply_staged_changes(user, session, staged.digest)
    finally:
        staging.discard_staged(user, session)
    if not log.outline.pin_records:
        outline = open_log(session).outline
        # The plan counts the system prompt updates that a replay hides, since DSH logs them again.
        system_tokens = sum(i.token_count for i in plan.context_items if i.kind == "system")
        token_count = outline.live_tokens - outline.kind_tokens["system"] + system_tokens
        assert log.outline.live_tokens - token_count == plan.saved_token_count
        assert list_context_texts(open_log(fork)) == list_context_texts(open_log(session))


def list_context_texts(log):
    items = (item for item in log.outline.iter_context() if item.kind != "system")
    return [log.read_text(item, item.context_location) for item in items]


def change_context(rng, cli, session, action, step):
    user, log = cli.user, open_log(session)
    match action:
        case "edit":
            edits.apply_changes(user, session, generate_changes(rng, log, step))
        case "undo" | "redo":
            getattr(edits, f"{action}_edit")(user, session)
        case "summarize":
            change = summarizing.write_summary(user, session, *choose_turn_range(rng, log)).change
            edits.apply_versions(user, session, lambda log: {}, range_changes=[change])
        case "uncompact":
            summary_ids = [i.id for i in log.outline.items.values() if i.kind == "summary"]
            summary_ids = [i for i in summary_ids if not log.outline.items[i].is_undone_summary]
            staged_ranges.undo_compaction(user, session, rng.choice(summary_ids or [""]))
        case "combine":
            apply_combined_changes(rng, user, session, step)
        case "pin":
            prompts = [item for item in log.outline.iter_context() if item.kind == "user"]
            if prompts and rng.random() < 0.6:
                pinning.pin_items(user, session, [rng.choice(prompts).id])
            else:
                pinning.pin_note(user, session, f"Pinned note {step}")
        case "trim":
            trim_session(user, session, propose_trim(log, 1).tokens_after)
        case "redact" if redact_items(log, [SECRET], {}):
            redacting.redact_in_place(user, session, SECRET)


def assert_has_pins(request, outline):
    for pin in get_pins(outline):
        match_count = sum(pin.text in text for text in request)
        assert match_count == 1 if pin.kind == "note" else match_count, (pin, request)


def run_sequence(rng, cli, home, mock_model, session_id):
    unedited_context = cli.get_context_texts(session_id)
    is_secret_removed = False

    for step in range(STEP_COUNT):
        session, path = (
            discovery.get_visible_session(cli.user, session_id),
            layout.find_log(home, session_id),
        )
        previous_bytes, before = path.read_bytes(), cli.get_context_texts(session_id)
        action = rng.choice(ACTIONS)
        print("step", step, action)
        mock_model.enqueue_replies(
            *[{"text": f"Summary {step}", "purpose": "compaction"}]
            * (action in ("summarize", "combine"))
        )
        try:
            change_context(rng, cli, session, action, step)
        except DeskError as error:
            print(error)
            assert action in EXPECTED_ERRORS and re.search(EXPECTED_ERRORS[action], str(error)), (
                error
            )
            assert path.read_bytes() == previous_bytes
        # These can restore an original text or read the file again; no other action may.
        is_secret_removed &= action not in ("edit", "combine", "undo", "redo", "turn")
        is_secret_removed |= action == "redact"
        if action == "turn":
            mock_model.enqueue_replies(
                {"reasoning": f"Think {step}", "tool_calls": [READ_CALL]}, f"A-{step}"
            )
            has_missing_pin = not all(
                location.holder for location in locate_pins(open_log(session))
            )
            cli("send", session_id, f"U-{step}")
            request = dsh_runtime.extract_request_texts(mock_model.get_requests()[-2]["body"])
            assert has_missing_pin or normalize_request(request) == [*before, f"U-{step}"]
            assert_has_pins(request, fold_log(path))
            if unedited_context is not None:
                unedited_context += cli.get_context_texts(session_id)[len(before) :]
        elif action == "compact":
            compact_in_dsh(home, session_id)
            unedited_context = None
        elif action == "fork":
            turn = rng.choice([None, rng.randint(1, open_log(session).outline.turn_count + 1)])
            session_id = cli("fork", session_id, *(["--before-turn", turn] if turn else []))
            unedited_context = cli.get_context_texts(session_id)
            assert turn or unedited_context == before
        assert path.read_bytes().startswith(previous_bytes)
        if path.read_bytes() != previous_bytes or action == "fork":
            request = normalize_request(dsh_runtime.capture_context_texts(home, session_id))
            assert request == cli.get_context_texts(session_id), action
            assert not is_secret_removed or SECRET not in "".join(request)
            outline = fold_log(layout.find_log(home, session_id))
            # After DSH's compaction, and in a fork without turns, Desk's next turn restores the pins.
            if action != "compact" and outline.turn_count:
                assert_has_pins(request, outline)

    path = layout.find_log(home, session_id)
    log_bytes, partial_path = path.read_bytes(), home / path.name
    resumed_outline = None
    for frame in read_frames(path):
        partial_path.write_bytes(log_bytes[: frame.offset + frame.size])
        resumed_outline = fold_log(partial_path, resumed_outline)
    assert resumed_outline == fold_log(path)
    assert resumed_outline.corruption_warning is None

    if unedited_context is not None:
        for _ in resumed_outline.get_active_edits():
            cli("undo", session_id)
        # In a fork without turns, a pin's message is logged by the next turn, not by its edit.
        outline = fold_log(path)
        undone_pins = set(get_all_pins(outline).values()) - set(get_pins(outline))
        undone_texts = set(map(format_pin_message, undone_pins))
        unedited_context = [text for text in unedited_context if text not in undone_texts]
        assert cli.get_context_texts(session_id) == unedited_context
        assert (
            normalize_request(dsh_runtime.capture_context_texts(home, session_id))
            == unedited_context
        )


TAB_STEP_COUNT = 30
PREVIEW_ENTRY = re.compile(
    r'data-change="([^"]+)".*?(?:inline-diff">(.*?)</div>|no effect)', re.DOTALL
)


def build_overlapping_request(rng, items, secrets, label):
    """Return random staging fields. Most refer to one of `items`, so that requests overlap."""
    item = rng.choice(items)
    text = f"{label} port {rng.choice([8080, 9090])} {rng.choice(secrets)}"
    return rng.choice([
        {"action": "rewrite", "item": item, "text": text},
        {"action": "rewrite", "item": item, "text": text + "\nmore output" * 200},
        {"action": rng.choice(["delete", "restore", "revert", "trim"]), "item": item},
        {"action": rng.choice(["delete-turn", "restore-turn", "trim"]), "item": item},
        {"max_tokens": rng.choice([0, 500])},
        {"action": "leftovers"},
        {"secret": rng.choice(secrets)},
        {"discard": item},
    ])  # fmt: skip


def get_context_texts(cli, session_id):
    log = open_log(discovery.get_visible_session(cli.user, session_id))
    return {
        i.id: log.read_text(i, i.context_location)
        for i in log.outline.iter_context()
        if i.kind in MESSAGE_KINDS
    }


def build_diff_pattern(diff_html, omitted_tag):
    """Return a pattern for one side of a previewed diff, in which an ellipsis matches any text."""
    side_html = re.sub(f"<{omitted_tag}>.*?</{omitted_tag}>", "", diff_html, flags=re.DOTALL)
    parts = html.unescape(re.sub("<[^>]+>", "", side_html)).split("…")
    return re.compile(".*".join(map(re.escape, parts)), re.DOTALL)


def assert_matches_preview(page, before, after):
    diffs = {item_id: diff for item_id, diff in PREVIEW_ENTRY.findall(page) if diff}
    for digest_id, ids in re.findall(r'data-change="([^"]+)"\s+data-digested="([^"]+)"', page):
        before = {k: text for k, text in before.items() if k not in (digest_id, *ids.split())}
    for item_id in before.keys() | after.keys():
        old, new = before.get(item_id, ""), after.get(item_id, "")
        if item_id in diffs:
            assert build_diff_pattern(diffs[item_id], "ins").fullmatch(old)
            assert build_diff_pattern(diffs[item_id], "del").fullmatch(new)
        else:
            assert new == old


@pytest.mark.parametrize("seed", range(START_SEED, END_SEED, 2))
def test_apply_matches_preview_or_is_rejected_as_stale(seed, cli, owner_client, create_log, home):
    """Two tabs stage overlapping changes, and apply previews that may be stale."""
    rng, secrets = random.Random(seed), ["sk-a1b2c3d4e5f6a7b8c9d0", "ghp_Z9y8X7w6V5u4T3s2R1q0"]
    output = f"{secrets[0]} port 8080\n" + "output line\n" * 300 + secrets[1]
    calls = [("bash", {"command": f"run {n}"}, "ok" if n else output) for n in range(5)]
    log = create_log().add_turn("U1", "A1")
    log.add_turn(f"U2 port 8080 {' '.join(secrets)}", build_step(calls=calls), "A2 port 8080")
    for number in range(3, 9):  # so that turn 2 is old enough to be trimmed
        log.add_turn(f"U{number}", f"A{number}")
    items = [cli.find_item_id(log.id, text) for text in ("U2", "output line", "A2")]
    tabs = [EditPane(owner_client, log.url), EditPane(owner_client, log.url)]

    for number in range(TAB_STEP_COUNT):
        tab = rng.choice(tabs)
        if "Apply here" not in tab.page or rng.random() < 0.6:
            fields = build_overlapping_request(rng, items, secrets, f"T{number}")
            if fields.get("action") == "leftovers":
                fields["match"] = [m for m in tab.get_residual_matches()[1] if rng.random() < 0.7]
            if "max_tokens" in fields:
                response = stage_trim(tab, fields["max_tokens"], None)
            else:
                response = tab.stage_change(None, **fields)
            assert response.status_code in (200, 400, 409)
            tab.load_page()
            continue
        page, previous_bytes, before = (
            tab.page,
            log.path.read_bytes(),
            get_context_texts(cli, log.id),
        )
        is_current = EditPane(owner_client, log.url).load_page().get_fields(
            "revision"
        ) == tab.get_fields("revision")
        is_fork = rng.random() < 0.25
        response = tab.apply_in_fork(None) if is_fork else tab.apply_in_place(None)
        print(f"step {number}: {is_current=} {is_fork=}")
        assert (response.status_code != 409) == is_current, tab.get_error()
        if is_fork or not is_current:
            assert log.path.read_bytes() == previous_bytes
        if is_current:
            session_id = get_fork_id(response) if is_fork else log.id
            after = get_context_texts(cli, session_id)
            assert_matches_preview(page, before, after)
            request = dsh_runtime.capture_context_texts(home, session_id)
            assert request == cli.get_context_texts(session_id)
            removed_secrets = [s for s in secrets if f"<code>{s[:2]}" in page]
            assert not any(secret[:8] in "".join(request) for secret in removed_secrets)
            assert "data-preview" not in tab.load_page().page
