from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.utils.translation import gettext

from config.core.errors import DeskError
from sessions.catalog import discovery
from sessions.management.base import SessionCommand
from sessions.models import HAS_LOG, Home, Session
from sessions.schemas import SessionSummary
from sessions.search import indexing


class Command(SessionCommand):
    help = "List sessions, newest first, forks and subagents included."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--json", action="store_true")

    def handle(self, **options: Any) -> None:
        indexing.scan_homes()
        indexing.refresh_metadata()
        for warning in discovery.get_store_warnings(settings.DSH_HOME):
            self.write_diagnostic(warning)
        sessions = (
            Session.objects.visible_to(self.user)
            .filter(HAS_LOG)
            .exclude(home__kind=Home.Kind.SAMPLES)
        )
        rows = [_serialize_session(session) for session in sessions.order_by("-updated_at")]
        if options["json"]:
            return self.write_json(rows)
        for row in rows:
            title = " ".join((row.get("problem") or row["title"] or "").split())
            self.write_text(f"{row['id']}  {row['updated'][:10]}  {row['turns']:>4}  {title}")


def _serialize_session(session: Session) -> SessionSummary:
    row: SessionSummary = {
        "id": session.dsh_id,
        "title": session.name or session.title or None,
        "cwd": session.cwd or None,
        "parent": session.parent_dsh_id or None,
        "turns": session.turn_count,
        "updated": session.updated_at.isoformat(),
    }
    if session.read_error:
        row["problem"] = DeskError(
            session.read_error[0], **session.read_error[1]
        ).translate_message(gettext)
    return row
