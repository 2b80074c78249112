"""Build the one-line heading of a collapsed row, or of a group of rows."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

from django.utils.functional import Promise
from django.utils.translation import gettext, ngettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from quotes import snapshot_message
from sessions.formatting import KIND_DISPLAYS, ItemKindDisplay, format_count
from sessions.log.outline import Item, Outline, is_cited_tool
from sessions.log.pin_records import PIN_SOURCE
from sessions.transcript.row_groups import READ_TOOLS, RowGroup

MAX_GROUP_SUBJECTS = 12
MIN_DISPLAYED_TOKENS = 1000
MIN_DISPLAYED_DURATION_MS = 100
FILE_TOOLS = frozenset({*READ_TOOLS, "edit", "write", "lsp"})
_CODE_SUBJECT_TOOLS = frozenset({*FILE_TOOLS, "bash", "pwsh", "grep", "glob", "terminal_send"})

# (title, icon name) by tool name, or by its first word. Without a title, a row shows the tool name.
_TOOL_DISPLAYS: frozendict[str, tuple[Promise | None, str]] = frozendict(
    read=(pgettext_lazy("tool", "Read"), "file-text"),
    read_image=(pgettext_lazy("tool", "Read"), "image"),
    edit=(_("Edit"), "file-pen"),
    write=(pgettext_lazy("tool", "Write"), "file-plus"),
    grep=(None, "file-search"),
    glob=(None, "folder-search"),
    lsp=(None, "file-code"),
    bash=(None, "terminal"),
    pwsh=(None, "terminal"),
    terminal_=(None, "terminal"),
    job_=(None, "clock"),
    todo_write=(_("To-do list"), "list-todo"),
    ask_user_question=(_("Question"), "circle-question-mark"),
    exit_plan_mode=(_("Plan"), "list-checks"),
    skill=(_("Skill"), "sparkles"),
    subagent=(_("Subagent"), "bot"),
    subagent_=(None, "bot"),
    workflow=(_("Workflow"), "git-branch"),
    send_message=(_("Send message"), "send"),
    report=(_("Report"), "send"),
    structured_output=(_("Report"), "send"),
    web_search=(_("Web search"), "globe"),
    web_fetch=(_("Fetch"), "globe"),
    run_code=(_("Run code"), "play"),
    cordis_=(None, "settings"),
)
_RUNTIME_CONTEXT = ItemKindDisplay(_("Runtime context"), "settings")
_SKILL_CATALOG = ItemKindDisplay(_("Available skills"), "sparkles")
# The label of a goal's round or closing message. A long objective is cut before its closing quote.
_GOAL_LABEL_PATTERN = re.compile(r'<goal_\w+> Objective: "((?:[^"\\]|\\.)*)')
# By source kind without "plugin:", or by its first word.
_CONTEXT_DISPLAYS = frozendict(
    {
        "agent-instructions": ItemKindDisplay(_("Instructions"), "book-open"),
        "skill-invocation": ItemKindDisplay(_("Skill"), "sparkles"),
        "skill-catalog": _SKILL_CATALOG,
        "dsh-tool-skill": _SKILL_CATALOG,
        "runtime-context": _RUNTIME_CONTEXT,
        "@deepseek-ai/dsh-system-prompt": _RUNTIME_CONTEXT,
        "subagent-": ItemKindDisplay(_("Subagent"), "bot"),
        "coordinator": ItemKindDisplay(_("Parent agent"), "bot"),
        "tool-jobs": ItemKindDisplay(_("Background job"), "clock"),
        "hooks-": ItemKindDisplay(_("Hook output"), "wrench"),
        "repeat-tool-reminder": ItemKindDisplay(_("Reminder"), "circle-alert"),
        "goal": ItemKindDisplay(_("Goal"), "target"),
        "digest": ItemKindDisplay(_("Digest"), "scissors"),
        "dsh-desk/pin": ItemKindDisplay(_("Pinned context"), "pin"),
        "dsh-desk/rewind": ItemKindDisplay(_("Files restored"), "rewind"),
        "dsh-desk/handoff": ItemKindDisplay(
            _("From the previous session"), "square-arrow-out-up-right"
        ),
        snapshot_message.SOURCE_KIND.removeprefix("plugin:"): ItemKindDisplay(
            _("Code snapshots"), "file-code"
        ),
    }
)


@dataclass(slots=True, unsafe_hash=True)  # it is not mutated once its row is built
class RowHeading:
    icon_name: str
    title: str
    subject: str = ""
    is_code: bool = False  # `subject` is a path, a pattern or a command
    detail: str = ""  # a line range, a match count, an answer or an unknown source
    added_line_count: int = 0
    removed_line_count: int = 0
    duration: str = ""

    @property
    def line_counts(self) -> str:
        counts = (("+", self.added_line_count), ("−", self.removed_line_count))
        return " ".join(f"{sign}{count}" for sign, count in counts if count)


@dataclass(frozen=True, slots=True)
class GroupHeading:
    title: str
    subject: str
    token_count: int
    failure_count: int
    context_state: str  # that all calls share, else ""
    partial_states: list[tuple[str, int]]  # (context state, call count), if the calls differ


def get_result(outline: Outline, item: Item) -> Item | None:
    """Return the result that the row of `item` shows. A digest has its own row."""
    result = outline.items.get(item.paired_item_id)
    return result if result and result.kind == "tool_result" else None


def get_row_state(item: Item, result: Item | None) -> str:
    """Return the context state of `item`, or that of its `result` if `item` is sent whole."""
    state = item.context_state
    return result.context_state if result and state == "sent" else state


def count_displayed_tokens(outline: Outline, items: Sequence[Item | None]) -> int:
    """Return the tokens that `items` have in the context, or 0 below `MIN_DISPLAYED_TOKENS`."""
    estimate = sum(item.token_count for item in items if item and item.is_in_context)
    token_count = outline.calibrate_tokens(estimate)
    return token_count if token_count >= MIN_DISPLAYED_TOKENS else 0


def build_heading(outline: Outline, item: Item) -> RowHeading:
    if item.kind == "summary" and (title := _format_compaction(outline, item)):
        return RowHeading("fold-vertical", title)
    heading = describe_item(item.kind, item.name, item.label)
    if item.kind == "tool_call":
        result = get_result(outline, item)
        if item.name in FILE_TOOLS:
            heading.subject = get_relative_path(item.label, outline.settings.cwd)
        if result and item.name == "ask_user_question" and not result.has_failed:
            heading.detail = f"→ {result.label}"
        add_call_details(
            heading, item.name, get_call_counts(item, result), result.duration if result else 0
        )
    return heading


def describe_item(kind: str, name: str, label: str) -> RowHeading:
    """Return the heading of an item of `kind`. `name` is its tool or its source."""
    if kind == "tool_call":
        title, icon_name = _TOOL_DISPLAYS.get(name) or _TOOL_DISPLAYS.get(
            f"{name.partition('_')[0]}_", (None, "book-open" if is_cited_tool(name) else "wrench")
        )
        return RowHeading(icon_name, str(title or name), label, name in _CODE_SUBJECT_TOOLS)
    if kind == "context":
        source = name.removeprefix("plugin:")
        if goal_match := _GOAL_LABEL_PATTERN.match(label):
            source, label = "goal", goal_match[1].replace("\\n", " ").replace('\\"', '"')
        display = _CONTEXT_DISPLAYS.get(source) or _CONTEXT_DISPLAYS.get(
            f"{source.partition('-')[0]}-"
        )
        if display is None:
            return RowHeading("info", str(KIND_DISPLAYS[kind].label), label, detail=source)
        if name == PIN_SOURCE:  # its first line is a heading for the model
            label = label.partition("): ")[2] or label
        has_fixed_preamble = display is _RUNTIME_CONTEXT or display is _SKILL_CATALOG
        return RowHeading(
            display.icon_name, str(display.label), "" if has_fixed_preamble else label
        )
    display = KIND_DISPLAYS[kind]
    return RowHeading(display.icon_name, name if kind == "event" else str(display.label), label)


def get_call_counts(call: Item, result: Item | None) -> tuple[int, ...]:
    """Return the counts of `result`, else those of `call`. A failed call changed nothing."""
    if result is None:
        return call.counts
    return () if result.has_failed else result.counts or call.counts


def add_call_details(
    heading: RowHeading, tool_name: str, counts: tuple[int, ...], duration_ms: float
) -> None:
    match tool_name, counts:
        case "read", (first_line, last_line):
            heading.detail = f"L{first_line}" + f"–{last_line}" * (last_line != first_line)
        case "edit" | "write", (added_count, removed_count):
            heading.added_line_count, heading.removed_line_count = added_count, removed_count
        case "todo_write", (completed_count, total_count):
            heading.detail = f"{completed_count}/{total_count}"
        case _, (count,):
            heading.detail = ngettext("%(count)d match", "%(count)d matches", count) % {
                "count": count
            }
    if duration_ms >= MIN_DISPLAYED_DURATION_MS:
        heading.duration = format_duration(duration_ms)


def build_group_heading(
    outline: Outline, group: RowGroup, overridden_ids: Container[str]
) -> GroupHeading:
    """Return the heading of `group`. Its subject omits the calls with a display edit."""
    calls = [(call, get_result(outline, call)) for call in group.calls]
    paths = dict.fromkeys(
        get_relative_path(call.label, outline.settings.cwd).replace("\\", "/")
        for call, _result in calls
        if call.name in READ_TOOLS
    )
    patterns = [call.label for call, _result in calls if call.name not in READ_TOOLS]
    names = dict.fromkeys(
        PureWindowsPath(call.label).name if call.name in FILE_TOOLS else call.label
        for call, _result in calls[:MAX_GROUP_SUBJECTS]
        if call.id not in overridden_ids
    )
    titles = (
        ngettext("Read %(count)d file", "Read %(count)d files", len(paths)),
        ngettext("%(count)d search", "%(count)d searches", len(patterns)),
    )
    state_counts = Counter(get_row_state(call, result) for call, result in calls)
    is_uniform = len(state_counts) == 1
    return GroupHeading(
        title=" · ".join(
            title % {"count": count}
            for title, count in zip(titles, (len(paths), len(patterns)), strict=True)
            if count
        ),
        subject=", ".join(names),
        token_count=count_displayed_tokens(outline, [*group.items, *(pair[1] for pair in calls)]),
        failure_count=sum(bool(result and result.has_failed) for _call, result in calls),
        context_state=next(iter(state_counts)) if is_uniform else "",
        partial_states=[
            entry for entry in state_counts.items() if entry[0] != "sent" and not is_uniform
        ],
    )


def get_relative_path(path: str, cwd: str | None) -> str:
    """Return `path` relative to `cwd` if it is inside. A Windows path ignores case and slashes."""
    if not cwd:
        return path
    prefix = cwd.replace("\\", "/").rstrip("/") + "/"
    path_prefix = path[: len(prefix)].replace("\\", "/")
    is_inside = path_prefix == prefix or (cwd[1:2] == ":" and path_prefix.lower() == prefix.lower())
    return (path[len(prefix) :] or path) if is_inside else path


def format_duration(millis: float) -> str:
    if millis < 9950:
        return f"{millis / 1000:.1f}s"
    minutes, seconds = divmod(round(millis / 1000), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60}m"
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def _format_compaction(outline: Outline, summary: Item) -> str:
    """Return the divider's text, or "" if this log lacks the turns that `summary` replaced."""
    compaction = outline.compactions.get(summary.id)
    if compaction is None:
        return ""
    template = (
        gettext("Turn %(first)s summarized, %(before)s → %(after)s")
        if compaction.first_turn == compaction.last_turn
        else gettext("Turns %(first)s–%(last)s summarized, %(before)s → %(after)s")
    )
    return template % {
        "first": compaction.first_turn,
        "last": compaction.last_turn,
        "before": format_count(outline.calibrate_tokens(compaction.replaced_token_count)),
        "after": format_count(outline.calibrate_tokens(summary.token_count)),
    }
