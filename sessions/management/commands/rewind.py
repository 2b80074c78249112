from argparse import ArgumentParser
from typing import Any

from django.utils.translation import gettext as _

from sessions.catalog.logs import open_log
from sessions.management.base import SessionCommand
from sessions.management.conflicts import (
    add_conflicts_argument,
    parse_conflicts_option,
    suggest_conflicts_option,
)
from sessions.projection import rewinding
from sessions.projection.edit_reports import describe_edit
from sessions.projection.pin_reports import describe_displaced_pins
from sessions.projection.rewind_reports import describe_restores, describe_unknown_changes


class Command(SessionCommand):
    help = "Rewind the conversation and the files to before a turn, in place."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument("--before-turn", type=int, required=True, metavar="N")
        parser.add_argument("--only", choices=["files", "conversation"])
        parser.add_argument("--dry-run", action="store_true", help="list the files, change nothing")
        add_conflicts_argument(parser)

    @suggest_conflicts_option()
    def handle(self, *, id: str, before_turn: int, dry_run: bool, **options: Any) -> None:
        session = self.get_session(id)
        rewind_options = rewinding.RewindOptions(
            before_turn, options["only"] or "both", parse_conflicts_option(options), dry_run
        )
        result = rewinding.rewind_session(self.user, session, rewind_options)
        if result.edit:
            lines = [
                describe_edit(result.edit),
                *describe_restores(result.restores),
                *describe_displaced_pins(open_log(session), result.edit),
                _("To undo: dsh-desk undo %(id)s") % {"id": session.dsh_id},
            ]
        else:
            lines = [
                _("Dry run: nothing was changed."),
                _("Items to delete: %(count)s") % {"count": result.deleted_item_count},
                *describe_restores(result.restores),
            ]
        self.write_text("\n".join(filter(None, lines)))
        for warning in describe_unknown_changes(result.turns):
            self.write_diagnostic(warning)
