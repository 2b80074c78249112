from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from sessions.management.base import SessionCommand
from sessions.sharing.pull import pull_session


class Command(SessionCommand):
    help = "Fork a team instance's session, as edited, into this directory, and print the new id."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("url", help="the address of the session's page")

    def handle(self, *, url: str, **options: Any) -> None:
        self.stdout.write(pull_session(self.user, url, Path.cwd()).dsh_id)
