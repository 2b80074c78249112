"""Find the line at which an `edit` call applied, from the earlier reads and writes in the log.

DSH logs no line number for an edit, but it refuses to edit a file that changed since it was read.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from sessions.log.outline import Item
from sessions.log.reader import Log
from sessions.markdown.read_results import NUMBERED_LINE
from sessions.markdown.tool_calls import parse_arguments
from sessions.transcript.row_headings import get_relative_path, get_result

MAX_REPLAYED_CALLS = 60
MAX_EXCERPTS_PER_FILE = 20
_TRACKED_TOOLS = ("read", "write", "edit")


class _Excerpt(NamedTuple):
    first_line: int
    text: str


def find_edit_line(log: Log, call: Item) -> int | None:
    """Return the first line of the text that the `edit` call replaced, or None if it is unknown."""
    outline, path = log.outline, _get_path(log, call)
    item_ids = outline.transcript_ids[: outline.get_item_index(call) + 1]
    latest_calls = (
        item
        for item in map(outline.items.__getitem__, reversed(item_ids))
        if _is_tracked_call(item) and _get_path(log, item) == path
    )
    calls = list(islice(latest_calls, MAX_REPLAYED_CALLS))
    return find_edit_lines(log, reversed(calls)).get(call.id)


def find_edit_lines(log: Log, items: Iterable[Item]) -> dict[str, int]:
    """Replay the file calls in `items`. Map the id of each located edit to its first line."""
    excerpts_by_path: dict[str, list[_Excerpt]] = defaultdict(list)  # newest first
    first_lines: dict[str, int] = {}
    for call in filter(_is_tracked_call, items):
        result, excerpts = get_result(log.outline, call), excerpts_by_path[_get_path(log, call)]
        if result is None or result.has_failed:
            continue
        if call.name == "read":
            if lines := NUMBERED_LINE.findall(log.read_text(result, result.original_location)):
                text = "".join([line.removesuffix("\r") + "\n" for _number, line in lines])
                excerpts.insert(0, _Excerpt(int(lines[0][0]), text))
                del excerpts[MAX_EXCERPTS_PER_FILE:]
            continue
        match call.name, _read_arguments(log, call):
            case "write", {"content": str(content)}:
                excerpts[:] = [_Excerpt(1, content)]
            case "edit", {"old_string": str(old_text), "new_string": str(new_text)} as arguments:
                is_global = bool(arguments.get("replace_all"))
                if line := _apply_edit(excerpts, old_text, new_text, is_global=is_global):
                    first_lines[call.id] = line
    return first_lines


def _apply_edit(
    excerpts: list[_Excerpt], old_text: str, new_text: str, *, is_global: bool
) -> int | None:
    """Update `excerpts` in place, dropping the uncertain ones. Return the line of `old_text`."""
    line_delta = new_text.count("\n") - old_text.count("\n")
    match = next((excerpt for excerpt in excerpts if old_text and old_text in excerpt.text), None)
    if match is None:
        if line_delta:
            excerpts.clear()
        return None
    line = match.first_line + match.text.count("\n", 0, match.text.index(old_text))
    last_line = line + old_text.count("\n")
    updated_excerpts = []
    for first_line, text in excerpts:
        if is_global and line_delta and first_line > 1:
            continue  # the number of matches before this excerpt is unknown
        if old_text in text:
            updated_excerpts.append(_Excerpt(first_line, text.replace(old_text, new_text)))
        elif first_line > last_line:
            updated_excerpts.append(_Excerpt(first_line + line_delta, text))
        elif first_line + text.count("\n") <= line:
            updated_excerpts.append(_Excerpt(first_line, text))
    excerpts[:] = updated_excerpts
    return line


def _is_tracked_call(item: Item) -> bool:
    return item.kind == "tool_call" and item.name in _TRACKED_TOOLS


def _get_path(log: Log, call: Item) -> str:
    path = get_relative_path(call.label, log.outline.settings.cwd)
    return path.replace("\\", "/").removeprefix("./")


def _read_arguments(log: Log, call: Item) -> dict[str, Any]:
    """Return the arguments with which `call` ran, with LF line breaks."""
    arguments = parse_arguments(log.read_text(call, call.original_location).partition(" ")[2])
    entries = arguments.items() if isinstance(arguments, dict) else ()
    return {
        key: value.replace("\r\n", "\n") if isinstance(value, str) else value
        for key, value in entries
    }
