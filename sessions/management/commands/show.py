from argparse import ArgumentParser
from typing import Any

from django.utils.translation import gettext

from config.core.errors import DeskError
from sessions.catalog.logs import get_log_warning, open_log
from sessions.log.outline import MESSAGE_KINDS, Item
from sessions.log.reader import Log
from sessions.management.base import SessionCommand
from sessions.schemas import SessionDetail, TranscriptItem
from sessions.transcript import display


class Command(SessionCommand):
    help = "Print a session: each item once, as last edited."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument("--json", action="store_true")

    def handle(self, *, id: str, **options: Any) -> None:
        session = self.get_session(id)
        log = open_log(session)
        if warning := get_log_warning(log) or display.get_plugin_warning(self.user, session):
            self.write_diagnostic(
                DeskError(warning.template, **warning.values).translate_message(gettext)
            )
        overrides = display.get_overrides(self.user, session, log)
        entries = [
            _serialize_item(log, item, overrides.get(item.id, display.NO_OVERRIDE))
            for item in log.outline.iter_transcript()
            if item.kind in MESSAGE_KINDS and not item.is_plugin_replacement
        ]
        if options["json"]:
            title = session.name or log.outline.title
            return self.write_json(SessionDetail(id=session.dsh_id, title=title, items=entries))
        for entry in entries:
            suffix = " (deleted)" if entry.get("deleted") else ""
            self.write_text(
                f"── {entry['turn']} · {entry['kind']} · {entry['id']}{suffix}\n{entry['text']}\n"
            )


def _serialize_item(log: Log, item: Item, override: display.DisplayOverride) -> TranscriptItem:
    text = override.text or log.read_text(item)
    entry = TranscriptItem(id=item.id, kind=item.kind, turn=item.turn, text=text)
    if item.is_deleted:
        entry["deleted"] = True
    if override.hidden:
        entry["hidden"] = True
    return entry
