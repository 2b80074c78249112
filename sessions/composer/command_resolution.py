"""Decides what a submitted message is: a command, a saved prompt, a mistyped command or chat."""

import difflib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from sessions import permissions
from sessions.composer import commands, saved_prompts, skills
from sessions.composer.chips import DraftMessage
from sessions.composer.commands import Command, CommandLine
from sessions.models import Session

MAX_NAME_CHARS = 64
# Chinese puts no space after a name, so an ASCII name ends at the first other character.
_NAME_PREFIX_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_-]*|[^\W\d_][\w-]*")
_PATH_SUFFIX_PATTERN = re.compile(r"[/\\]|\.\w|:[/\\]")
# They count as paths on every system, because a message may be about another machine.
_ROOT_DIRECTORY_NAMES = frozenset(
    {"bin", "boot", "dev", "etc", "home", "lib", "media", "mnt", "opt", "proc", "root", "run"}
    | {"sbin", "srv", "sys", "tmp", "usr", "var", "Applications", "Library", "Users", "Volumes"}
)
# The names that other agents use for Desk's commands.
_SYNONYMS = frozendict(
    clear="new", diff="changes", history="undo", permissions="model", rewind="changes"
)


class InvalidCommandError(DeskError):
    """The message looks like a command, but cannot run. The user may send it as chat instead.

    If a valid `/name` is near, `values` has it as `suggestion`, and in `replaced_length` the number
    of characters after the slash that it replaces.
    """


@dataclass(frozen=True, slots=True)
class Invocation:
    """A command that runs at once, and that is not sent as a message."""

    command: Command
    line: CommandLine


def resolve_message(
    user: User,
    session: Session,
    message: DraftMessage,
    *,
    allow_text: bool = False,
    allow_options: bool = False,
) -> DraftMessage | Invocation:
    """Return the command that `message` invokes, or else the message to send.

    An invalid command raises InvalidCommandError, or is returned as a message if `allow_text`.
    If `allow_options`, a page command may have the options of its `subcommand`.
    """
    line = commands.parse_command_line(message.text)
    if line and (prompt := saved_prompts.list_prompts(user).filter(name=line.name).first()):
        text = saved_prompts.expand_prompt(prompt, line.arguments)
        message, line = (
            DraftMessage(text=text, chips=message.chips),
            commands.parse_command_line(text),
        )
        message.check_limits()
    if line is None:
        return message
    try:
        if command := commands.COMMANDS.get(line.name):
            if allow_options and command.subcommand and line.arguments.startswith("-"):
                return Invocation(command, line)
            return _resolve_command(command, line, message)
        return message if allow_text else _resolve_other_name(user, session, line, message)
    except InvalidCommandError:
        if allow_text:
            return message
        raise


def _resolve_command(
    command: Command, line: CommandLine, message: DraftMessage
) -> DraftMessage | Invocation:
    arguments = command.argument_aliases.get(line.arguments.lower(), line.arguments)
    line = replace(line, arguments=arguments)
    if command.is_prompt(line.arguments):
        return DraftMessage(text=str(line), chips=message.chips)
    if line.arguments and not command.argument_hint:
        raise InvalidCommandError(
            gettext_noop("/%(name)s takes no text after it."), name=command.name
        )
    if message.chips:
        raise InvalidCommandError(
            gettext_noop("/%(name)s cannot be used with quotes or attachments. Remove them first."),
            name=command.name,
        )
    # `/compact` goes through the outbox, where it waits for a running turn to end.
    return DraftMessage(text=str(line)) if command.name == "compact" else Invocation(command, line)


def _resolve_other_name(
    user: User, session: Session, line: CommandLine, message: DraftMessage
) -> DraftMessage:
    """Return the message if it starts with a path or a skill, or with no name at all."""
    prefix = _NAME_PREFIX_PATTERN.match(line.name)
    if not prefix or _PATH_SUFFIX_PATTERN.match(line.name, prefix.end()):
        return message
    name = prefix[0][:MAX_NAME_CHARS]
    if reason := commands.BLOCKED_COMMANDS.get(name.lower()):
        raise InvalidCommandError(reason)
    if name not in commands.COMMANDS and _is_directory_name(user, session, name):
        return message
    catalog = skills.read_command_catalog(user, session)
    skill_names = [skill.name for skill in catalog.skills] if catalog else []
    if line.name in skill_names:
        text = message.text.replace(line.slash, "/", 1)
        return DraftMessage(text=text, chips=message.chips)
    prompt_names = saved_prompts.list_prompts(user).values_list("name", flat=True)
    if nearest_name := _find_nearest_name(name, [*commands.COMMANDS, *prompt_names, *skill_names]):
        is_joined_to_text = not name.isascii() and name.startswith(nearest_name)
        raise InvalidCommandError(
            gettext_noop("There is no command %(name)s. Did you mean %(suggestion)s?"),
            name=f"/{line.name[:MAX_NAME_CHARS]}",
            suggestion=f"/{nearest_name}",
            replaced_length=len(nearest_name if is_joined_to_text else name),
        )
    if line.slash == commands.IDEOGRAPHIC_COMMA:  # it is also ordinary punctuation
        return message
    raise InvalidCommandError(
        gettext_noop("There is no command %(name)s."), name=f"/{line.name[:MAX_NAME_CHARS]}"
    )


def _is_directory_name(user: User, session: Session, name: str) -> bool:
    """Return whether `/name` is a root directory, or an entry of the workspace."""
    if name in _ROOT_DIRECTORY_NAMES or Path(session.cwd).parts[1:2] == (name,):
        return True
    workspace = permissions.get_readable_workspace(user, session)
    return workspace is not None and os.path.lexists(workspace / name)


def _find_nearest_name(name: str, known_names: Collection[str]) -> str | None:
    name = name.lower()
    if name in known_names:
        return name
    candidates = [
        *(known_name for known_name in known_names if known_name.startswith(name)),
        *difflib.get_close_matches(name, known_names, n=1),
        *(known_name for known_name in known_names if name.startswith(known_name)),
    ]
    return _SYNONYMS.get(name) or next(iter(candidates), None)
