from argparse import ArgumentParser
from typing import Any

from sessions.catalog.logs import open_log
from sessions.management.base import SessionCommand
from sessions.schemas import RequestSummary


class Command(SessionCommand):
    help = "List the requests that a session sent to the model."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument("--json", action="store_true")

    def handle(self, *, id: str, **options: Any) -> None:
        entries: list[RequestSummary] = [
            {
                "number": request.number,
                "turn": request.turn,
                "step": request.step,
                "model": request.model,
                "input_tokens": request.input_tokens,
                "cached_tokens": request.cached_tokens,
            }
            for request in open_log(self.get_session(id)).outline.requests
        ]
        if options["json"]:
            return self.write_json(entries)
        row_format = "{number:>7} {turn:>5} {step:>5} {input_tokens:>9} {cached_tokens:>9}  {model}"
        self.write_text("request  turn  step     input    cached  model")
        for entry in entries:
            self.write_text(row_format.format_map(entry))
