"""Format tool calls and results for display as a diff, a command, a listing or a checklist."""

import re
from dataclasses import dataclass, field
from typing import Any

from django.utils.safestring import SafeString, mark_safe

from config.core.highlight import highlight_lines
from config.core.text import sanitize_text
from quotes.listings import CodeLine, build_code_lines
from sessions.markdown.diff import DiffLine, compute_line_diff
from sessions.markdown.diff_listing import render_diff_listing
from sessions.markdown.questions import Question
from sessions.markdown.read_results import NUMBERED_LINE as NUMBERED_LINE
from sessions.markdown.read_results import ReadPart, split_read_result
from sessions.markdown.render import render_markdown
from sessions.markdown.tool_calls import FILE_WRITING_TOOLS as FILE_WRITING_TOOLS
from sessions.markdown.tool_calls import SHELL_TOOLS as SHELL_TOOLS
from sessions.markdown.tool_calls import parse_arguments as parse_arguments
from sessions.markdown.tool_calls import split_arguments

EXIT_CODE = re.compile(r"\[exit code: (-?\d+)\]\s*\Z")
SUBAGENT_ID = re.compile(r"subagent ([\w-]{8,})")


@dataclass(slots=True)
class ToolCallDisplay:
    path: str = ""
    command: str = ""
    diff: list[DiffLine] = field(default_factory=list)
    todos: list[dict[str, Any]] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    script: str = ""
    plan: str = ""
    arguments: str = ""  # the arguments that no other field shows
    is_truncated: bool = False

    @property
    def diff_html(self) -> SafeString:
        return mark_safe(render_diff_listing(self.diff, self.path))

    @property
    def script_lines(self) -> list[CodeLine]:
        return build_code_lines(self.script, "script.js")

    @property
    def plan_html(self) -> SafeString:
        return mark_safe(render_markdown(sanitize_text(self.plan)))


@dataclass(slots=True)
class ReadSection:
    lines: list[CodeLine] = field(default_factory=list)
    note: ReadPart | None = None  # follows `lines`


def describe_call(
    name: str,
    arguments: Any,
    max_chars: int | None = None,
    *,
    replaced_text: str = "",
    first_line: int | None = None,
) -> ToolCallDisplay:
    """Return the display form of a call to tool `name`, with each value truncated to `max_chars`.

    No argument is omitted, since the user approves calls from this display.
    `replaced_text` is the content of the file that a `write` call overwrites. `first_line` is
    the line at which an `edit` call applied; without it, its diff has no line numbers.
    """
    fields = split_arguments(name, arguments)
    texts = (
        fields.path, fields.command, fields.old_text, fields.new_text, fields.script, fields.plan,
        fields.arguments,
    )  # fmt: skip
    path, command, old_text, new_text, script, plan, other_arguments = (
        text[:max_chars] for text in texts
    )
    diff = []
    if name == "edit":
        diff = compute_line_diff(old_text, new_text, 1000, first_line or 1)
        if first_line is None:
            diff = [DiffLine(line.sign, line.text, None, None) for line in diff]
    elif name == "write" and isinstance(arguments, dict):
        diff = compute_line_diff(replaced_text, new_text)
    is_truncated = max_chars is not None and max(map(len, texts)) > max_chars
    return ToolCallDisplay(
        path,
        command,
        diff,
        fields.todos,
        fields.questions,
        script,
        plan,
        other_arguments,
        is_truncated,
    )


def build_read_sections(result: str, filename: str) -> list[ReadSection]:
    """Return the sections of a `read` tool's `result`, or [] if it has no plain numbered lines."""
    parts = split_read_result(result) if "\x1b" not in result else []
    code = [part.text for part in parts if part.line_number is not None]
    if not code:
        return []
    highlighted_lines = iter(highlight_lines("\n".join(code), filename))
    sections = [ReadSection()]
    for part in parts:
        if sections[-1].note:
            sections.append(ReadSection())
        if part.line_number is None:
            sections[-1].note = part
        else:
            markup = mark_safe(next(highlighted_lines))
            sections[-1].lines.append(CodeLine(part.line_number, markup, part.offset))
    return sections
