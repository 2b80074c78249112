"""Split a tool call's arguments into the texts that its row displays and the search index holds."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sessions.markdown.questions import Question, parse_questions

SHELL_TOOLS = ("bash", "pwsh")
FILE_WRITING_TOOLS = ("edit", "write")
_SCRIPT_KEYS = frozendict(run_code="code", workflow="script", cordis_mount="code")
_MAX_OUTLINE_DEPTH = 8


@dataclass(slots=True)
class CallFields:
    path: str = ""
    command: str = ""
    old_text: str = ""
    new_text: str = ""
    todos: list[dict[str, Any]] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    script: str = ""  # JavaScript
    plan: str = ""  # Markdown
    arguments: str = ""  # the arguments that no other field holds

    @property
    def text(self) -> str:
        """All displayed text but the plan, in display order."""
        todo_texts = (str(todo.get("content", "")) for todo in self.todos)
        question_texts = (text for question in self.questions for text in question.texts)
        texts = (
            self.path,
            self.command,
            self.old_text,
            self.new_text,
            *todo_texts,
            *question_texts,
        )
        return "\n".join(filter(None, (*texts, self.script, self.arguments)))


def parse_arguments(text: str) -> Any:
    """Return the JSON value of `text`, or `text` itself if it is not valid JSON."""
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text


def split_arguments(tool_name: str, arguments: Any) -> CallFields:
    if not isinstance(arguments, dict):
        return CallFields(arguments=str(arguments or ""))
    fields, remaining_arguments = CallFields(), dict(arguments)

    def pop_argument(key: str) -> str:
        is_text = isinstance(remaining_arguments.get(key), str)
        return str(remaining_arguments.pop(key)) if is_text else ""

    fields.path = pop_argument("file_path")
    if tool_name in SHELL_TOOLS:
        fields.command = pop_argument("command")
    elif tool_name == "edit":
        fields.old_text, fields.new_text = pop_argument("old_string"), pop_argument("new_string")
    elif tool_name == "write":
        fields.new_text = pop_argument("content")
    elif tool_name == "todo_write" and isinstance(remaining_arguments.get("todos"), list):
        fields.todos = [todo for todo in remaining_arguments.pop("todos") if isinstance(todo, dict)]
    elif tool_name == "ask_user_question" and (questions := parse_questions(arguments)):
        fields.questions = questions
        del remaining_arguments["questions"]
    elif tool_name == "exit_plan_mode":
        fields.plan = pop_argument("plan")
    elif tool_name in _SCRIPT_KEYS:
        fields.script = pop_argument(_SCRIPT_KEYS[tool_name]).strip("\n")
    fields.arguments = "\n".join(_iter_outline_lines(remaining_arguments))
    return fields


def _iter_outline_lines(container: dict[str, Any] | list[Any], depth: int = 0) -> Iterator[str]:
    """Yield `container` as an indented outline of "key: value" and "- value" lines."""
    entries = (
        [(f"{key}:", value) for key, value in container.items()]
        if isinstance(container, dict)
        else [("-", value) for value in container]
    )
    for prefix, value in entries:
        if value and isinstance(value, dict | list) and depth < _MAX_OUTLINE_DEPTH:
            yield f"{'  ' * depth}{prefix}"
            yield from _iter_outline_lines(value, depth + 1)
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield f"{'  ' * depth}{prefix} {text}"
