from argparse import ArgumentParser
from typing import Any

from sessions.catalog.logs import open_log
from sessions.log.history import get_request, open_request_log
from sessions.log.outline import MESSAGE_KINDS
from sessions.management.base import SessionCommand
from sessions.schemas import ContextItem


class Command(SessionCommand):
    help = "Print what the model will be sent next, or what a past request held."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument("--request", type=int, metavar="N", help="as `requests` lists it")
        parser.add_argument("--json", action="store_true")

    def handle(self, *, id: str, request: int | None, **options: Any) -> None:
        log = open_log(self.get_session(id))
        if request is not None:
            log = open_request_log(log, get_request(log.outline, request))
        message_items = (item for item in log.outline.iter_context() if item.kind in MESSAGE_KINDS)
        entries: list[ContextItem] = [
            {"kind": item.kind, "text": log.read_text(item, item.context_location)}
            for item in message_items
        ]
        if options["json"]:
            return self.write_json(entries)
        for entry in entries:
            self.write_text(f"── {entry['kind']}\n{entry['text']}\n")
