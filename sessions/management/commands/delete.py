from argparse import ArgumentParser
from typing import Any

from django.utils.translation import gettext as _

from sessions.bulk_actions import deleting
from sessions.management.base import SessionCommand
from sessions.search import indexing


class Command(SessionCommand):
    help = "Move a session and its subagents to the system's trash."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")

    def handle(self, *, id: str, **options: Any) -> None:
        requested_session = self.get_session(id)
        indexing.scan_homes()
        indexing.refresh_metadata()  # links subagents to their parents
        for session in deleting.delete_session(self.user, requested_session):
            self.write_text(_("Deleted %(id)s") % {"id": session.dsh_id})
