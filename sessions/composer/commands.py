"""The built-in `/` commands, and the syntax of a message that starts with one."""

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from config.core.errors import gettext_noop
from sessions.composer.chips import DraftMessage
from sessions.composer.planning_results import GOAL_ERRORS, format_goal_result, format_plan_result

IDEOGRAPHIC_COMMA = "\u3001"
SLASHES = f"/\uff0f{IDEOGRAPHIC_COMMA}"  # a Chinese input method types the last two for that key
_COMMAND_LINE_PATTERN = re.compile(rf"\s*([{SLASHES}])(\S+)\s*(.*)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Command:
    """`description` and `argument_hint` are untranslated. With no hint, it takes no arguments."""

    name: str
    description: str
    argument_hint: str = ""
    icon: str = "terminal"
    _: KW_ONLY
    # Where it runs: in DSH's runtime, in a use case of Desk, or only in the page.
    kind: Literal["runtime", "desk", "page"] = "runtime"
    # Whether these arguments are a prompt, which is sent after the command has run without them.
    is_prompt: Callable[[str], bool] = lambda arguments: False
    # Returns the text that the user sees, given the arguments and the runtime's result.
    format_result: Callable[[str, str], str] = lambda arguments, text: text
    # The start of an error text of the runtime -> the untranslated message that replaces it.
    error_messages: Mapping[str, str] = frozendict()
    # An argument in lower case -> the argument that it stands for.
    argument_aliases: Mapping[str, str] = frozendict()
    control_selector: str = ""  # of the element that the page clicks, if there are no arguments
    subcommand: str = ""  # of `dsh-desk`, which `send` runs in place of a page command


# The allowlist. No other command reaches the runtime.
RUNTIME_COMMANDS = (
    Command(
        "plan",
        gettext_noop("Plan before changing anything"),
        gettext_noop("[message | off]"),
        "list-checks",
        is_prompt=lambda arguments: arguments not in ("", "off"),
        format_result=format_plan_result,
        argument_aliases=frozendict(on="", off="off"),
    ),
    Command(
        "goal",
        gettext_noop("Keep working until an objective is met"),
        gettext_noop("[objective | pause | resume | clear]"),
        "target",
        format_result=format_goal_result,
        error_messages=GOAL_ERRORS,
    ),
)

# The runtime's commands that Desk refuses, with the reason. `/permission` can disable the sandbox.
BLOCKED_COMMANDS = frozendict(
    permission=gettext_noop("Desk does not run /permission. Set the permission mode with /model."),
    feedback=gettext_noop("Desk does not run /feedback, which can upload the session."),
)


def _define_page_command(
    name: str, description: str, icon: str, control_selector: str, subcommand: str = ""
) -> Command:
    return Command(
        name,
        description,
        icon=icon,
        kind="page",
        control_selector=control_selector,
        subcommand=subcommand,
    )


DESK_COMMANDS = (
    Command(
        "compact",
        gettext_noop("Summarize the conversation so far"),
        gettext_noop("[instructions]"),
        "fold-vertical",
        kind="desk",
    ),
    _define_page_command(
        "context", gettext_noop("Show what the model reads"), "layers", "#meter", "context"
    ),
    _define_page_command(
        "trim",
        gettext_noop("Fit the context into fewer tokens"),
        "scissors",
        'header [hx-get$="?tool=trim"]',
        "trim",
    ),
    _define_page_command(
        "summarize",
        gettext_noop("Replace some turns with a summary"),
        "fold-vertical",
        'header [hx-get$="?tool=summarize"]',
        "summarize",
    ),
    Command(
        "pin",
        gettext_noop("Pin a note to the context"),
        gettext_noop("[note]"),
        "pin",
        kind="desk",
        control_selector="#composer [data-open-pins]",
    ),
    _define_page_command(
        "undo",
        gettext_noop("Choose a context edit to undo"),
        "undo-2",
        'header [hx-get$="?tool=history"]',
        "undo",
    ),
    _define_page_command(
        "changes",
        gettext_noop("Review or rewind the changed files"),
        "file-diff",
        'header [hx-get$="/review/"]',
        "changes",
    ),
    _define_page_command(
        "requests",
        gettext_noop("List the requests sent to the model"),
        "scan-text",
        '#session-menu [href$="/requests/"]',
        "requests",
    ),
    _define_page_command(
        "model", gettext_noop("Choose the model and what the agent may do"), "bot", "#route"
    ),
    Command("new", gettext_noop("Start a new session in this workspace"), icon="plus", kind="desk"),
    Command("fork", gettext_noop("Continue in a fork"), icon="git-fork", kind="desk"),
    Command(
        "rename",
        gettext_noop("Rename this session"),
        gettext_noop("[title]"),
        "pencil",
        kind="desk",
        control_selector='#session-menu [hx-get$="?section=name"]',
    ),
    _define_page_command(
        "export",
        gettext_noop("Export this session"),
        "download",
        '#session-menu [hx-get$="?section=export"]',
        "export",
    ),
    _define_page_command(
        "settings",
        gettext_noop("Open the settings and saved prompts"),
        "settings",
        '#sidebar [data-command][href$="/settings/"]',
    ),
    _define_page_command(
        "help", gettext_noop("Show the keyboard shortcuts"), "keyboard", '[data-opens="help"]'
    ),
)

COMMANDS = frozendict({command.name: command for command in (*RUNTIME_COMMANDS, *DESK_COMMANDS)})


@dataclass(frozen=True, slots=True)
class CommandLine:
    """The parts of a text that starts with a slash. `name` need not be that of a command."""

    slash: str
    name: str
    arguments: str

    def __str__(self) -> str:
        return f"/{self.name} {self.arguments}".rstrip()


def parse_command_line(text: str) -> CommandLine | None:
    match = _COMMAND_LINE_PATTERN.fullmatch(text)
    return CommandLine(match[1], match[2], match[3].rstrip()) if match else None


def split_command_prefix(message: DraftMessage) -> tuple[str, DraftMessage]:
    """Split `/plan PROMPT` into the command to run first and the prompt. The command may be ""."""
    line = parse_command_line(message.text)
    if line and line.name in COMMANDS and COMMANDS[line.name].is_prompt(line.arguments):
        return f"/{line.name}", DraftMessage(text=line.arguments, chips=message.chips)
    return "", message
