from argparse import ArgumentParser
from typing import Any

from config.core.errors import DeskError, gettext_noop
from sessions.catalog.logs import open_log
from sessions.management.base import SessionCommand, get_fork_cwd
from sessions.management.conflicts import (
    add_conflicts_argument,
    parse_conflicts_option,
    suggest_conflicts_option,
)
from sessions.projection import forks, rewinding


class Command(SessionCommand):
    help = "Fork a session with its edits baked in, and print the new id."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument("--before-turn", type=int, metavar="N")
        parser.add_argument(
            "--restore-files", action="store_true", help="revert the files of the omitted turns"
        )
        add_conflicts_argument(parser)

    @suggest_conflicts_option()
    def handle(self, *, id: str, before_turn: int | None, **options: Any) -> None:
        user, session, plan = self.user, self.get_session(id), None
        if options["restore_files"]:
            if before_turn is None:
                raise DeskError(gettext_noop("--restore-files requires --before-turn."))
            choice = rewinding.FileChoice(parse_conflicts_option(options))
            plan = rewinding.build_fork_plan(user, session, open_log(session), before_turn, choice)
        fork_options = forks.ForkOptions(before_turn, cwd=get_fork_cwd(session))
        self.stdout.write(rewinding.fork_and_rewind(user, session, fork_options, plan).dsh_id)
