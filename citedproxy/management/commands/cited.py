from argparse import ArgumentParser
from typing import Any

from citedproxy import connection
from config.commands import DeskCommand


class Command(DeskCommand):
    help = "Search your documents in Cited, or ask it a question."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("tool", choices=["search", "ask"])
        parser.add_argument("text", help="the query or the question")
        parser.add_argument("--limit", type=int, help="passages to find, 1 to 8")
        parser.add_argument("--session", help="any name; questions that share it are follow-ups")
        parser.add_argument("--json", action="store_true")

    def handle(self, *, tool: str, text: str, **options: Any) -> None:
        arguments = {"query": text, "limit": options["limit"]}
        if tool == "ask":
            arguments = {"question": text, "sessionId": options["session"]}
        result = connection.call_tool("command", f"cited_{tool}", arguments)
        if options["json"]:
            self.write_json(result["meta"]["cited"])
        else:
            self.write_text(result["text"])
