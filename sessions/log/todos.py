"""Reads the current to-do list from the model's own calls, so that it follows every edit."""

import json
from typing import NamedTuple

from sessions.log.events import SURROGATE_PATTERN
from sessions.log.outline import TodoWrite
from sessions.log.reader import Log

TODO_STATUSES = ("pending", "in_progress", "completed")


class Todo(NamedTuple):
    content: str
    status: str  # one of TODO_STATUSES


class TodoList(NamedTuple):
    todos: list[Todo]
    turn: int  # in which the model wrote it

    @property
    def completed_count(self) -> int:
        return sum(todo.status == "completed" for todo in self.todos)

    @property
    def active_todo(self) -> Todo | None:
        """The first task in progress, or else the first pending one."""
        in_progress = (todo for todo in self.todos if todo.status == "in_progress")
        pending = (todo for todo in self.todos if todo.status == "pending")
        return next(in_progress, None) or next(pending, None)


def read_todo_list(log: Log) -> TodoList | None:
    """Return the last list that is not deleted. A completed list expires with its turn."""
    outline = log.outline
    write = next((write for write in reversed(outline.todo_writes) if _is_valid(log, write)), None)
    if write is None:
        return None
    todo_list = TodoList(_read_todos(log, write), outline.items[write.item_id].turn)
    if todo_list.active_todo:
        return todo_list
    is_current_turn = not any(
        not item.is_deleted and item.kind in ("user", "assistant")
        for item in map(outline.items.__getitem__, _get_later_ids(log, todo_list.turn))
    )
    return todo_list if todo_list.todos and is_current_turn else None


def _get_later_ids(log: Log, turn: int) -> list[str]:
    return log.outline.transcript_ids[log.outline.get_turn_start_index(turn + 1) :]


def _is_valid(log: Log, write: TodoWrite) -> bool:
    item = log.outline.items[write.item_id]
    if item.is_deleted:
        return False
    if write.event_location:  # no edit changes the event, which may hold text that was removed
        return not item.is_edited
    result = log.outline.items.get(item.paired_item_id)
    return result is not None and not result.has_failed


def _read_todos(log: Log, write: TodoWrite) -> list[Todo]:
    try:
        data = (
            log.read_event(write.event_location).data
            if write.event_location
            else json.loads(log.read_text(log.outline.items[write.item_id]).partition(" ")[2])
        )
        return [
            Todo(SURROGATE_PATTERN.sub("\ufffd", str(todo["content"])), todo["status"])
            for todo in data["todos"]
            if todo["status"] in TODO_STATUSES
        ]
    except ValueError, LookupError, TypeError, RecursionError:  # an edit can write any arguments
        return []
