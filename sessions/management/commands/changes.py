from argparse import ArgumentParser
from typing import Any, TypedDict

from django.utils.translation import gettext as _

from sessions.catalog.logs import open_log
from sessions.checkpoints import changes
from sessions.management.base import SessionCommand


class ChangedFile(TypedDict):
    path: str
    status: changes.Status
    added_lines: int
    removed_lines: int


class Command(SessionCommand):
    help = "List the files that the agent changed, in the whole session or in one turn."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument("--turn", type=int, metavar="N", help="Only this turn.")
        parser.add_argument("--json", action="store_true")

    def handle(self, *, id: str, turn: int | None, **options: Any) -> None:
        session = self.get_session(id)
        log = open_log(session)
        if turn is None:
            result = changes.get_session_changes(self.user, session, log)
        else:
            result = changes.get_turn_changes(self.user, session, log, turn)
        self._write_warnings(result)
        if options["json"]:
            return self.write_json(
                [
                    ChangedFile(
                        path=change.path,
                        status=change.status,
                        added_lines=change.added_lines,
                        removed_lines=change.removed_lines,
                    )
                    for change in result.files
                ]
            )
        for change in result.files:
            counts = f"+{change.added_lines} -{change.removed_lines}"
            suffix = " (reverted)" if change.is_reverted else ""
            self.write_text(
                f"{change.status:9} {'binary' if change.is_binary else counts:12} {change.path}{suffix}"
            )
        if not result.files:
            self.write_diagnostic(_("No files changed."))

    def _write_warnings(self, result: changes.TurnChanges) -> None:
        if result.error:
            reason = result.error.translate_message(_)
            self.write_diagnostic(_("No checkpoint. %(reason)s") % {"reason": reason})
        if result.has_unknown_changes:
            self.write_diagnostic(
                _("Changes made by shell commands are unknown in turns that have no checkpoint.")
            )
        if result.outside_paths:
            paths = ", ".join(result.outside_paths)
            self.write_diagnostic(
                _("Also changed, outside the workspace: %(paths)s") % {"paths": paths}
            )
