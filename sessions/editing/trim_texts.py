"""Builds the texts that replace what a trim removes. Each says what is missing and how to get it."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sessions.editing.stale_reads import READ_TOOLS, WRITE_TOOLS
from sessions.editing.trimming import MIN_TRIMMED_CHARS, SEPARATOR
from sessions.log.measure import LABEL_CHARS, TRIM_PHRASE
from sessions.log.outline import Item

SHELL_TOOLS = frozenset(["bash", "pwsh"])
REPEATABLE_TOOLS = READ_TOOLS | {"grep", "glob", "lsp", "web_fetch", "web_search"}
MAX_DIGEST_PATHS = 40  # in each of the two lists
MAX_DIGEST_COMMANDS = 10
MAX_COMMAND_CHARS = 80

_OMISSION_CAUSES = frozendict(
    {
        "duplicate": ": a later call returned the same",
        "superseded": ": the file was read again or changed later",
    }
)


class DigestCall(NamedTuple):
    tool_name: str
    subject: str
    has_failed: bool


def build_omission_text(result: Item, reason: str) -> str:
    """Return the text that replaces all of `result`, which a trim removes for `reason`."""
    content = (
        "Output with an image"
        if result.images
        else "Error output"
        if result.has_failed
        else "Output"
    )
    recovery_hint = "repeat the call"
    if result.name not in REPEATABLE_TOOLS:
        recovery_hint += " if that is safe, or ask the user"
    cause = _OMISSION_CAUSES.get(reason, "")
    return f"[{content} {TRIM_PHRASE}{cause}. To get it back, {recovery_hint}.]"


def trim_arguments(call: Item, text: str) -> str:
    """Return `text`, the name and arguments of `call`, with a marker for each long string."""
    recovery_hint = "read the file" if call.name in WRITE_TOOLS else "ask the user"

    def trim_value(value: Any) -> Any:
        match value:
            case str() if len(value) > MIN_TRIMMED_CHARS:
                return (
                    f"[{len(value)} characters {TRIM_PHRASE} after this call, which had the full "
                    f"text. Never pass this note to a tool. To get the text back, {recovery_hint}.]"
                )
            case list():
                return [trim_value(member) for member in value]
            case dict():
                return {key: trim_value(member) for key, member in value.items()}
        return value

    try:
        arguments = json.loads(text.removeprefix(f"{call.name} "))
        trimmed_arguments = trim_value(arguments)
    except ValueError, RecursionError:
        return text
    if not isinstance(arguments, dict) or trimmed_arguments == arguments:
        return text
    return f"{call.name} {json.dumps(trimmed_arguments, ensure_ascii=False)}"


def build_digest_text(step_count: int, calls: Sequence[DigestCall]) -> str:
    """Return the text that replaces `step_count` steps, which made `calls`."""
    file_calls = [call for call in calls if not call.has_failed]
    changed_paths = _list_subjects(call for call in file_calls if call.tool_name in WRITE_TOOLS)
    read_paths = _list_subjects(call for call in file_calls if call.tool_name in READ_TOOLS)
    outcomes: dict[str, bool] = {}  # ordered by each command's last run
    for call in calls:
        if call.tool_name in SHELL_TOOLS:
            command = _truncate_subject(call.subject, MAX_COMMAND_CHARS)
            outcomes.pop(command, None)
            outcomes[command] = call.has_failed
    commands = [
        f"`{command}` (failed)" if has_failed else f"`{command}`"
        for command, has_failed in outcomes.items()
    ]
    listed_tools = READ_TOOLS | WRITE_TOOLS | SHELL_TOOLS
    other_tools = [
        f"{call.tool_name} (failed)" if call.has_failed else call.tool_name
        for call in calls
        if call.tool_name not in (SHELL_TOOLS if call.has_failed else listed_tools)
    ]
    sections = [
        _format_section("Changed", changed_paths, MAX_DIGEST_PATHS),
        _format_section("Read", read_paths, MAX_DIGEST_PATHS),
        _format_section("Ran", commands, MAX_DIGEST_COMMANDS),
        _format_section("Called", list(dict.fromkeys(other_tools)), MAX_DIGEST_COMMANDS),
    ]
    return (
        f"[{step_count} of your steps {TRIM_PHRASE}.{''.join(sections)}\n"
        "To get details back, read the files or repeat calls that are safe.]"
    )


def _list_subjects(calls: Iterable[DigestCall]) -> list[str]:
    return list(dict.fromkeys(_truncate_subject(call.subject, LABEL_CHARS - 1) for call in calls))


def _truncate_subject(subject: str, max_chars: int) -> str:
    """Truncate `subject` at a separator. A part of a secret would escape its later removal."""
    if len(subject) <= max_chars:
        return subject
    end = max((match.start() for match in SEPARATOR.finditer(subject, 0, max_chars)), default=0)
    return f"{subject[:end]}…"


def _format_section(title: str, entries: Sequence[str], max_count: int) -> str:
    """Return a line with the last `max_count` of `entries`, or "" if there are none."""
    unlisted_count = len(entries) - max_count
    suffix = f", and {unlisted_count} earlier" if unlisted_count > 0 else ""
    return f"\n{title}: {', '.join(entries[-max_count:])}{suffix}" if entries else ""
