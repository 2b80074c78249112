"""Extracts the subject and the counts that the outline stores for tool calls and results."""

import re
from typing import Any

lazy from rapidfuzz.distance import LCSseq

from config.core.json_codec import decode_json

type Counts = tuple[int, ...]

# The first of these arguments that has a text is the subject. Other tools use the default keys.
_SUBJECT_KEYS = frozendict(
    {
        "ask_user_question": ("questions",),
        "cordis_inspect_query": ("method", "provider"),
        "job_kill": ("job_id",),
        "run_code": ("description", "code"),
        "structured_output": ("summary",),
        "terminal_signal": ("signal",),
        "workflow": ("meta", "name", "script"),
    }
)
_DEFAULT_SUBJECT_KEYS = (
    "command", "file_path", "pattern", "query", "queries", "question", "url", "path", "name",
    "description", "objective", "plan", "message", "text", "content", "output",
)  # fmt: skip
_MAX_SUBJECT_DEPTH = 4
_FIRST_LINE_NUMBER = re.compile(r"<content>\n(\d{1,9}): ")
_LAST_LINE_NUMBER = re.compile(r".*\n(\d{1,9}): ", re.DOTALL)
_MATCH_COUNT = re.compile(r"Found (?:\d{1,9} of )?(\d{1,9}) match|No (?:matches|files)\b")


def extract_call_subject(tool_name: str, arguments_text: str) -> str:
    """Return the file, command, pattern or question of a call. Invalid JSON is returned as is."""
    arguments = _parse_object(arguments_text)
    if arguments is None:
        return arguments_text
    if tool_name == "todo_write" and (todos := _list_objects(arguments.get("todos"))):
        active_todos = (
            todo
            for status in ("in_progress", "pending")
            for todo in todos
            if todo.get("status") == status
        )
        return _find_text(next(active_todos, todos[-1]))
    subject = _find_text(arguments, _SUBJECT_KEYS.get(tool_name, ()))
    return subject.lstrip("# \n").partition("\n")[0] if tool_name == "exit_plan_mode" else subject


def extract_answer_label(result_text: str) -> str:
    """Return the answers in a result of `ask_user_question`, or `result_text` if it has none."""
    answers = _list_objects((_parse_object(result_text) or {}).get("answers"))
    values = (answer.get(key) for answer in answers for key in ("selected", "custom"))
    return ", ".join(filter(None, map(_find_text, values))) if answers else result_text


def compute_call_counts(tool_name: str, text: str) -> Counts:
    """Return (added, removed) lines for `edit` and `write`, (completed, total) for `todo_write`."""
    if tool_name not in ("edit", "write", "todo_write"):
        return ()
    match tool_name, _parse_object(text.partition(" ")[2]):
        case "edit", {"old_string": str(old_text), "new_string": str(new_text)}:
            return _count_changed_lines(old_text, new_text)
        case "write", {"content": str(content)}:
            return len(_split_lines(content)), 0
        case "todo_write", {"todos": list(values)}:
            todos = _list_objects(values)
            return sum(todo.get("status") == "completed" for todo in todos), len(todos)
    return ()


def compute_result_counts(tool_name: str, text: str, meta: Any) -> Counts:
    """Return the counts of a successful result, whose event has `meta`.

    They are (first line, last line) for `read`, (matches,) for `grep` and `glob`, and (added,
    removed) lines for `edit` and `write` if DSH logged the hunks.
    """
    match tool_name, meta:
        case "read", _:
            first, last = _FIRST_LINE_NUMBER.search(text, 0, 4096), _LAST_LINE_NUMBER.match(text)
            return (int(first[1]), int(last[1])) if first and last else ()
        case "grep" | "glob", {"total": int(match_count)}:
            return (match_count,)
        case "grep" | "glob", _:
            count_match = _MATCH_COUNT.match(text)
            return (int(count_match[1] or 0),) if count_match else ()
        case "edit" | "write", {"diffs": list(hunks)}:
            hunk_counts = [
                _count_changed_lines(str(hunk.get("oldText") or ""), str(hunk.get("newText") or ""))
                for hunk in _list_objects(hunks)
            ]
            return tuple(map(sum, zip(*hunk_counts, strict=True)))
    return ()


def _find_text(value: Any, preferred_keys: tuple[str, ...] = (), depth: int = 0) -> str:
    """Return the most descriptive text in the JSON `value`, or "" if it has none."""
    if isinstance(value, str):
        return value
    if depth > _MAX_SUBJECT_DEPTH or not isinstance(value, dict | list):
        return ""
    if isinstance(value, list):
        return ", ".join(filter(None, (_find_text(member, (), depth + 1) for member in value)))
    for key in (*preferred_keys, *_DEFAULT_SUBJECT_KEYS, *value):
        if key in value and (text := _find_text(value[key], (), depth + 1)):
            return text
    return ""


def _parse_object(text: str) -> dict[str, Any] | None:
    try:
        value = decode_json(text.encode(errors="surrogatepass"))
    except ValueError, RecursionError:
        return None
    return value if isinstance(value, dict) else None


def _list_objects(value: Any) -> list[dict[str, Any]]:
    members = value if isinstance(value, list) else ()
    return [member for member in members if isinstance(member, dict)]


def _split_lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _count_changed_lines(old_text: str, new_text: str) -> tuple[int, int]:
    old_lines, new_lines = _split_lines(old_text), _split_lines(new_text)
    unchanged_count = LCSseq.similarity(old_lines, new_lines)
    return len(new_lines) - unchanged_count, len(old_lines) - unchanged_count
