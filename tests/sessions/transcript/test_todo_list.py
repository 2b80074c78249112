import io
import json
import re

from sessions.log.fold import fold_log
from sessions.log.reader import Log
from sessions.log.todos import Todo, read_todo_list
from tests.support.logs import build_step


def build_todo_step(**status_by_task):
    todos = [{"content": task, "status": status} for task, status in status_by_task.items()]
    return build_step(calls=[("todo_write", {"todos": todos}, "Updated")])


def read_todos(log):
    todo_list = read_todo_list(Log(log.path, fold_log(log.path)))
    return todo_list and todo_list.todos


def test_list_follows_edits_rewinds_undo_and_forks(cli, owner_client, create_log, monkeypatch):
    log = create_log().add_turn("U1", build_todo_step(first="pending"), "A1")
    log.add_turn("U2", build_todo_step(first="completed", secret4711="in_progress"), "A2")
    log.add_turn("U3", "A3")

    def list_tasks(session_id=log.id):
        page = owner_client.get(f"/s/{session_id}/").text
        entries = re.findall(r'<li data-todo-status="(\w+)">.*?</span>\s*(.*?)\s*</li>', page, re.S)
        return {task: status for status, task in entries}

    latest_tasks = {"first": "completed", "secret4711": "in_progress"}
    assert list_tasks() == latest_tasks == list_tasks(cli("fork", log.id))
    assert list_tasks(cli("fork", log.id, "--before-turn", 2)) == {"first": "pending"}
    cli("rewind", log.id, "--before-turn", 2, "--only", "conversation")
    assert list_tasks() == {"first": "pending"}
    cli("undo", log.id)
    assert list_tasks() == latest_tasks

    cli("edit", log.id, cli.find_item_id(log.id, "A1"), "--text", "Copies the later calls")
    assert list_tasks() == latest_tasks
    call_id = cli.find_item_id(log.id, "secret4711")
    monkeypatch.setattr("sys.stdin", io.StringIO("secret4711"))
    cli("redact", log.id)
    redacted_tasks = list_tasks()
    assert len(redacted_tasks) == 2 and "secret4711" not in redacted_tasks
    assert list_tasks(cli("fork", log.id)) == redacted_tasks
    arguments = json.dumps({"todos": [{"content": "<b>", "status": "pending"}]})
    cli("edit", log.id, call_id, "--text", arguments)
    assert list_tasks() == {"&lt;b&gt;": "pending"}
    cli("edit", log.id, call_id, "--delete")
    assert list_tasks() == {"first": "pending"}


def test_completed_list_expires_with_its_turn(create_log):
    log = create_log().add_turn("U1", build_todo_step(first="completed"), "A1")
    assert read_todos(log) == [Todo("first", "completed")]
    assert read_todos(log.add_turn("U2", "A2")) is None


def test_list_that_a_script_wrote_is_read_from_its_event(create_log):
    log = create_log().add_turn("U1", "A1")
    log.write_event("todo/write", {"todos": [{"content": "first", "status": "pending"}]})
    assert read_todos(log) == [Todo("first", "pending")]
    for todos in ([], None, [1]):
        assert read_todos(log.write_event("todo/write", {"todos": todos})) is None
