import shlex
import sys
import threading
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError, call_command
from django.utils.translation import gettext as _

from config.accounts.models import record_audit_entry
from config.core.errors import DeskError, gettext_noop
from config.core.termination import handle_termination
from config.core.text import replace_control_characters
from sessions import permissions
from sessions.agent import terminal
from sessions.agent.agent_requests import AgentRequest, Answer
from sessions.agent.approval_rules import parse_rule
from sessions.agent.errors import ForkRequiredError, ModelUnavailableError
from sessions.agent.providers import read_provider_config
from sessions.catalog.logs import open_log
from sessions.composer import preconditions
from sessions.composer.chips import DraftMessage
from sessions.composer.command_resolution import InvalidCommandError, Invocation, resolve_message
from sessions.delivery import command_execution, foreground
from sessions.log.events import Route
from sessions.management.base import SessionCommand, read_text_argument
from sessions.models import Session
from sessions.projection import forks


class Command(SessionCommand):
    help = "Continue a session, and print the reply."
    _prompt_lock = threading.Lock()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument("text", help="the message or a /command, or - for standard input")
        parser.add_argument(
            "--as-message", action="store_true", help="send an unknown /command as a message"
        )
        parser.add_argument("--fork", action="store_true", help="continue in a fork")
        parser.add_argument("--model", metavar="PROVIDER/MODEL", help="go on with this model")
        parser.add_argument(
            "--allow",
            metavar="RULE",
            action="append",
            default=[],
            help="approve matching calls for this turn, such as edit or 'bash(pytest *)'; repeatable",
        )

    def run_from_argv(self, argv: list[str]) -> None:
        handle_termination(_raise_interrupt)
        super().run_from_argv(argv)

    def handle(
        self,
        *,
        id: str,
        text: str,
        fork: bool,
        model: str | None,
        allow: list[str],
        as_message: bool,
        **options: Any,
    ) -> None:
        user, session = self.user, self.get_session(id)
        draft = DraftMessage(text=read_text_argument(text))
        draft.check_limits()  # before `_select_route` prompts the user
        rules = [parse_rule(rule_text) for rule_text in allow]
        try:
            message = resolve_message(
                user, session, draft, allow_text=as_message, allow_options=True
            )
        except InvalidCommandError as error:
            raise DeskError(
                gettext_noop("%(reason)s Add --as-message to send it as a message."),
                reason=error.translate_message(_),
            ) from None
        if isinstance(message, Invocation) and message.command.kind != "runtime":
            if fork or model:
                raise DeskError(
                    gettext_noop("/%(name)s cannot be used with --fork or --model."),
                    name=message.command.name,
                )
            self._run_desk_command(session, message, options)
            return
        route = self._select_route(session, model)
        try:
            result = foreground.run_turn(
                user,
                session,
                message,
                route=route,
                fork_options=_build_fork_options(session) if fork else None,
                rules=rules,
                request_handler=self._request_approval,
                report_progress=self.write_diagnostic,
            )
        except (ForkRequiredError, preconditions.MissingImageError) as error:
            if fork:
                raise
            raise DeskError(
                gettext_noop("%(reason)s Add --fork to go on in a fork."),
                reason=error.translate_message(_),
            ) from None
        if result.replies:
            self.write_text("\n\n".join(result.replies))
        if result.error:
            raise result.error

    def _run_desk_command(
        self, session: Session, invocation: Invocation, options: dict[str, Any]
    ) -> None:
        if subcommand := invocation.command.subcommand:
            try:
                arguments = [session.dsh_id, *_split_arguments(invocation.line.arguments)]
            except ValueError as error:
                raise CommandError(f"{invocation.line.arguments!r}: {error}") from None
            streams = {name: options[name] for name in ("stdout", "stderr") if name in options}
            call_command(subcommand, *arguments, **streams)
            return
        outcome = command_execution.execute_command(self.user, session, invocation)
        self.write_text(outcome.new_session.dsh_id if outcome.new_session else outcome.text)

    def _select_route(self, session: Session, model: str | None) -> Route:
        provider_config = read_provider_config()
        if model:
            provider, _slash, name = model.partition("/")
            if provider not in provider_config.providers or not name:
                raise DeskError(
                    gettext_noop("Give --model as PROVIDER/MODEL. Providers here: %(names)s"),
                    names=", ".join(provider_config.providers),
                )
            return Route(provider=provider, model=name)
        try:
            return preconditions.resolve_route(session, open_log(session).outline, provider_config)
        except ModelUnavailableError as error:
            provider = str(error.values["provider"])
            model_ids = provider_config.get_listed_model_ids(provider)
            raise DeskError(
                gettext_noop("%(reason)s Add --model with one of: %(names)s"),
                reason=error.translate_message(_),
                names=", ".join(f"{provider}/{model_id}" for model_id in model_ids),
            ) from None
        except preconditions.ProviderChangeError as error:
            if (
                provider_config.default_route
                and self._read_answer(f"{error.translate_message(_)} [y/N]").lower() == "y"
            ):
                return provider_config.default_route
            raise DeskError(
                gettext_noop("%(reason)s To agree, add --model %(new)s"),
                reason=error.translate_message(_),
                new=error.values["new"],
            ) from None

    def _read_answer(self, question: str) -> str:
        if not sys.stdin.isatty():
            return ""
        self.stderr.write(replace_control_characters(f"{question} "), style_func=str, ending="")
        self.stderr.flush()
        return sys.stdin.readline().strip()

    def _request_approval(self, request: AgentRequest) -> Answer:
        if not sys.stdin.isatty() and request.plan:
            self.write_text(request.plan)
            self.write_diagnostic(
                _("Plan mode stays on. To carry out the plan, send /plan off first.")
            )
            return Answer(
                reason="the plan was shown to the user, who will answer in a later message; end your turn now"
            )
        if not sys.stdin.isatty():
            self.write_diagnostic(
                _("Denied, with no terminal to ask on: %(tool)s") % {"tool": request.name}
            )
            return Answer(reason="there is nobody to ask")
        with self._prompt_lock:
            if request.questions:
                answers = [
                    terminal.parse_answer(
                        question, self._read_answer(terminal.format_question(question))
                    )
                    for question in request.questions
                ]
                return Answer(answers=answers)
            call_description = terminal.format_request(request)
            answer = self._read_answer(_("Allow %(call)s? [y/N]") % {"call": call_description})
        verdict = "once" if answer.lower() == "y" else "deny"
        record_audit_entry(
            self.user, f"approval: {verdict}", f"{request.session_id} {request.name}"
        )
        return Answer("once") if verdict == "once" else Answer()


def _split_arguments(text: str) -> list[str]:
    """Split `text` as a shell does, but keep backslashes, which separate a Windows path."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    return list(lexer)


def _build_fork_options(session: Session) -> forks.ForkOptions:
    """Use the current directory as the fork's workspace if `session.cwd` does not exist here."""
    is_local = permissions.is_local_directory(session.cwd)
    return forks.ForkOptions(cwd="" if is_local else str(Path.cwd()))


def _raise_interrupt() -> None:
    raise KeyboardInterrupt
