"""Runs a `/` command that is not sent as a message, by calling its use case."""

from dataclasses import dataclass

from django.utils.translation import gettext as _

from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from sessions import session_updates
from sessions.composer.command_resolution import Invocation
from sessions.delivery import runtime_commands, sending
from sessions.formatting import format_session_name
from sessions.models import Session
from sessions.projection import forks, pinning


@dataclass(frozen=True, slots=True)
class CommandOutcome:
    text: str = ""  # for the user
    new_session: Session | None = None  # in which the user continues


def execute_command(user: User, session: Session, invocation: Invocation) -> CommandOutcome:
    command, arguments = invocation.command, invocation.line.arguments
    if command.kind == "runtime":
        return CommandOutcome(runtime_commands.run_command(user, session, str(invocation.line)))
    match command.name:
        case "new":
            return CommandOutcome(new_session=sending.create_session(user, session.cwd))
        case "fork":
            return CommandOutcome(
                new_session=forks.fork_session(user, session, forks.ForkOptions())
            )
        case "pin":
            pinning.pin_note(user, session, arguments)
            return CommandOutcome(_("Pinned to the context."))
        case "rename":
            if not arguments:
                raise DeskError(gettext_noop("Write the new title after /rename."))
            session_updates.update_session(user, session, name=format_session_name(arguments))
            return CommandOutcome(_("Renamed."))
    raise DeskError(
        gettext_noop("/%(name)s opens a control of the page, which is not available here."),
        name=command.name,
    )
