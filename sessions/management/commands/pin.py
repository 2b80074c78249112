from argparse import ArgumentParser
from typing import Any

from django.utils.translation import gettext as _

from config.core.errors import DeskError, gettext_noop
from sessions.catalog.logs import open_log
from sessions.log.pins import get_pins
from sessions.management.base import SessionCommand, read_text_argument
from sessions.projection import pinning
from sessions.projection.pin_reports import describe_pin_changes


class Command(SessionCommand):
    help = "Pin an item or a note to the context, so that every request includes it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument(
            "item", nargs="?", help="an item's id, as `show` prints it; omit it to list the pins"
        )
        action = parser.add_mutually_exclusive_group()
        action.add_argument("--remove", action="store_true", help="unpin the item or the pin")
        action.add_argument("--note", help="pin this text, or - for standard input")

    def handle(
        self, *, id: str, item: str | None, remove: bool, note: str | None, **options: Any
    ) -> None:
        user, session = self.user, self.get_session(id)
        if note is not None and item is not None:
            raise DeskError(gettext_noop("Give either an item or --note, not both."))
        if note is not None:
            pinning.pin_note(user, session, read_text_argument(note))
        elif item is not None and remove:
            pinning.remove_pins(user, session, item.strip())
        elif item is not None:
            pinning.pin_items(user, session, [item.strip()])
        elif remove:
            raise DeskError(gettext_noop("--remove needs the id of an item or a pin."))
        else:
            for pin in get_pins(open_log(session).outline):
                self.stdout.write(f"{pin.id}\t{pin.item_id or '-'}\t{pin.token_count}\t{pin.label}")
            return
        outline = open_log(session).outline
        self.stdout.write("\n".join(describe_pin_changes(outline, outline.edits[-1])))
        self.stdout.write(_("To undo: dsh-desk undo %(id)s") % {"id": session.dsh_id})
