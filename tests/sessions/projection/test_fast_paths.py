"""Each optimized path of an edit has the result, and the checks, of the general one."""

import pytest

from config.core.errors import DeskError
from sessions.agent.errors import StalePlanError
from sessions.agent.run_manager import run_manager
from sessions.editing import plan as planning
from sessions.editing.changes import Change, build_turn_changes, resolve_changes
from sessions.log.fold import fold_log
from sessions.log.reader import Log
from sessions.projection import runtime_preloading
from tests.support.logs import build_step


def read_log(log):
    return Log(log.path, fold_log(log.path))


def build_rewrite_events(log, text):
    opened_log = read_log(log)
    change = Change(opened_log.outline.first_prompt.id, "rewrite", text)
    plan = planning.build_plan(opened_log.outline, resolve_changes(opened_log, [change]))
    return planning.build_plan_events(opened_log, plan, "owner")


def test_validated_and_preloaded_edits(cli, home, create_log, monkeypatch):
    log = create_log()
    for turn in range(1, 5):
        log.add_turn(f"U{turn}", build_step(calls=[("bash", {}, f"R{turn}")]), f"A{turn}")
    with run_manager.get_runtime_pool(home).lease_runtime() as runtime:
        bridge, events = runtime.bridge, build_rewrite_events(log, "cut \ud83d")
        edit_id, content = events[0]["data"]["id"], log.path.read_bytes()
        assert not bridge.append_validated_events(log.id, edit_id)
        with pytest.raises(DeskError):
            bridge.validate_events(log.id, [events[0], events[1] | {"type": "unknown/event"}])
        assert not bridge.append_validated_events(log.id, edit_id)
        with pytest.raises(DeskError, match="losslessly"):
            bridge.append_events(log.id, [events[0] | {"data": {"id": "x", "count": -0.0}}])

        bridge.validate_events(log.id, events)
        assert not bridge.append_validated_events(log.id, "another edit")
        assert not bridge.append_validated_events("another session", edit_id)
        assert log.path.read_bytes() == content
        log.add_turn("U5", "A5")
        with pytest.raises(StalePlanError):
            bridge.append_validated_events(log.id, edit_id)

        events = build_rewrite_events(log, "New")
        bridge.validate_events(log.id, events)
        assert bridge.append_validated_events(log.id, events[0]["data"]["id"])
        assert not bridge.append_validated_events(log.id, events[0]["data"]["id"])

        discarded_events = build_rewrite_events(log, "Discarded")
        bridge.validate_events(log.id, discarded_events)
        opened_log = read_log(log)
        deletes = resolve_changes(opened_log, build_turn_changes(opened_log, 2, 2))
        plan = planning.build_plan(opened_log.outline, deletes)
        bridge.append_events(log.id, planning.build_plan_events(opened_log, plan, "owner"))
        assert not bridge.append_validated_events(log.id, discarded_events[0]["data"]["id"])
        bridge.check_log(log.id)

    monkeypatch.setattr(runtime_preloading, "MIN_ITEM_COUNT", 0)
    cli("edit", log.id, cli.find_item_id(log.id, "A3"), "--text", "Replayed")
    texts = cli.get_context_texts(log.id)
    assert {"New", "Replayed"} <= set(texts)
    assert cli.get_context_texts(cli("fork", log.id).strip()) == texts

    opened_log = read_log(log)
    items = [i for i in opened_log.outline.iter_context() if i.kind in ("user", "tool_result")]
    for start in range(len(items)):
        changes = [Change(item.id, "rewrite", "Other") for item in reversed(items[start::3])]
        targets = resolve_changes(opened_log, changes)
        plan = planning.build_plan(opened_log.outline, targets)
        with monkeypatch.context() as patch:
            patch.setattr(planning, "_is_replacement", lambda *_: False)
            assert plan == planning.build_plan(opened_log.outline, targets)
