"""Tests for log records of DSH releases newer than the runtime, based on DSH's change records."""

import json

import pytest

from sessions.log import layout
from sessions.log.frames import read_frames
from tests.support import dsh_runtime
from tests.support.logs import build_text_blocks


def read_events(path):
    return [json.loads(row) for frame in read_frames(path) for row in frame.rows][1:]


def get_system_messages(path):
    return [
        event["data"]["message"] for event in read_events(path) if event["type"] == "system/message"
    ]


def write_sectioned_turn(log, prompt, reply, blocks, sections, **source):
    log.turn_count += 1
    position = {"turn": log.turn_count, "step": 1}
    log.buffer_event("turn/start", {"turn": log.turn_count})
    log.buffer_event("step/start", position)
    source |= {"kind": "system-prompt", "sections": sections}
    content = [block for value in blocks for block in build_text_blocks(value)]
    log.buffer_message("system/message", position, "system", source, content)
    log.buffer_user_message(prompt)
    log.buffer_reply(position, None, reply, "", ())
    log.buffer_event("step/end", position)
    log.write_event("turn/end", {"turn": log.turn_count, "reason": {"kind": "completed"}})


@pytest.fixture
def sectioned_log(create_log):
    """A log whose second turn rewrites one system prompt section and retires another."""

    def build_section(name, order, index):
        return {"name": name, "order": order, "state": "active", "contentIndex": index}

    log = create_log()
    sections = [build_section(name, index, index) for index, name in enumerate("abc")]
    write_sectioned_turn(log, "U1", "A1", ["Old a", "Old b", "Old c"], sections, reset=True)
    retired_section = {"name": "c", "state": "retired", "noticeIndex": [2]}
    sections = [build_section("a", 0, 1) | {"noticeIndex": [0]}, retired_section]
    write_sectioned_turn(log, "U2", "A2", ["Replaces a", "New a", "Drop c"], sections)
    return log


def test_fork_has_whole_sectioned_system_prompt(cli, home, sectioned_log):
    fork_id = cli("fork", sectioned_log.id)
    (message,) = get_system_messages(layout.find_log(home, fork_id))
    assert message["content"] == build_text_blocks("New a\n\nOld b")
    assert dsh_runtime.capture_context_texts(home, fork_id) == ["U1", "A1", "U2", "A2"]


def test_hidden_section_update_makes_dsh_rebuild_prompt(cli, home, sectioned_log):
    """A newer DSH rebuilds its prompt if the last system message has no `sections`."""
    log = sectioned_log
    cli("edit", log.id, cli.find_item_id(log.id, "U1"), "--text", "U1 edited")
    assert "sections" in get_system_messages(log.path)[-1]["source"]
    cli("edit", log.id, cli.find_item_id(log.id, "A1"), "--text", "A1 edited")
    assert "sections" not in get_system_messages(log.path)[-1]["source"]
    assert dsh_runtime.capture_context_texts(home, log.id) == ["U1 edited", "A1 edited", "U2", "A2"]
    cli("undo", log.id)
    assert dsh_runtime.capture_context_texts(home, log.id) == ["U1 edited", "A1", "U2", "A2"]
    assert {item["turn"] for item in cli.run_json("show", log.id)["items"]} == {1, 2}


def test_fork_starts_in_directory_of_fork_point(cli, home, create_log, workspace, tmp_path):
    """A worktree that the session entered later is not the directory of an earlier fork."""
    worktree = tmp_path / "worktree"
    worktree.mkdir()
    log = create_log().add_turn("U1", "A1").add_turn("U2", "A2")
    log.write_event("workspace-root/change", {"cwd": str(worktree)}).add_turn("U3", "A3")
    for turn, expected in [(2, workspace), (3, worktree)]:
        path = layout.find_log(home, cli("fork", log.id, "--before-turn", turn))
        assert json.loads(next(read_frames(path)).rows[0])["cwd"] == str(expected)


def test_subagent_is_named_by_relayed_task(cli, owner_client, create_log):
    log = create_log(origin="subagent", parentSession="parent")
    source = {"kind": "agent-message", "form": "relay", "senderSessionId": "parent"}
    log.buffer_user_message(
        build_text_blocks("Agent main sent a message: ") + build_text_blocks("Audit the stock"),
        source,
    )
    assert "Audit the stock" in owner_client.get(log.flush_rows().url).text.partition("</title>")[0]
