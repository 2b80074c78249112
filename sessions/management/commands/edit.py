from argparse import ArgumentParser
from typing import Any

from django.utils.translation import gettext as _

from sessions.catalog.logs import open_log
from sessions.editing.changes import Change
from sessions.management.base import SessionCommand, read_text_argument
from sessions.projection import edits
from sessions.projection.edit_reports import describe_edit
from sessions.projection.pin_reports import describe_displaced_pins
from sessions.transcript import display


class Command(SessionCommand):
    help = "Rewrite or delete an item in the model's context, or only for the reader."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument("item", help="an item's id, as `show` prints it")
        change = parser.add_mutually_exclusive_group(required=True)
        change.add_argument("--text", help="the new text, or - for standard input")
        change.add_argument("--delete", action="store_true")
        parser.add_argument("--display", action="store_true", help="leave log and model untouched")

    def handle(self, *, id: str, item: str, text: str | None, delete: bool, **options: Any) -> None:
        user, session = self.user, self.get_session(id)
        log = open_log(session)
        target_item = log.get_item(item.strip())
        text = read_text_argument(text or "")
        if options["display"]:
            override = display.get_overrides(user, session, log).get(
                target_item.id, display.NO_OVERRIDE
            )
            override = override._replace(hidden=True) if delete else override._replace(text=text)
            display.set_override(user, session, log, target_item, override)
        else:
            change = Change(target_item.id, "delete" if delete else "rewrite", text)
            edit = edits.apply_changes(user, session, [change])
            self.stdout.write(describe_edit(edit))
            for warning in describe_displaced_pins(open_log(session), edit):
                self.write_diagnostic(warning)
            self.stdout.write(_("To undo: dsh-desk undo %(id)s") % {"id": session.dsh_id})
