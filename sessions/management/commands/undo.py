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
from sessions.projection import edits
from sessions.projection.edit_reports import describe_edit
from sessions.projection.pin_reports import describe_pin_changes
from sessions.projection.rewind_reports import describe_restored_files
from sessions.projection.summary_reports import describe_range_changes


class Command(SessionCommand):
    help = "Take back the last context edit that is still in force."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument("--redo", action="store_true", help="make the last undone edit again")
        add_conflicts_argument(parser)

    @suggest_conflicts_option()
    def handle(self, *, id: str, redo: bool, **options: Any) -> None:
        session = self.get_session(id)
        reverse_edit = edits.redo_edit if redo else edits.undo_edit
        record = reverse_edit(self.user, session, resolutions=parse_conflicts_option(options))
        self.stdout.write(_("The edit is in force again.") if redo else _("The edit is undone."))
        outline = open_log(session).outline
        lines = [*describe_range_changes(outline, record), describe_edit(record)]
        lines += describe_pin_changes(outline, record)
        lines += describe_restored_files(session, record)
        if any(edit.redacted_goals for edit in outline.edits if edit.id == record.target_edit_id):
            lines.append(_("The text is removed from the goal, which Undo does not restore."))
        self.write_text("\n".join(filter(None, lines)))
