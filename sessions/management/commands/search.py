from argparse import ArgumentParser
from typing import Any

from sessions.management.base import SessionCommand
from sessions.schemas import SearchResult
from sessions.search import indexing, queries


class Command(SessionCommand):
    help = "Search all sessions."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("query")
        parser.add_argument("--limit", type=int, default=200)
        parser.add_argument("--json", action="store_true")

    def handle(self, *, query: str, limit: int, **options: Any) -> None:
        indexing.scan_homes()
        sum(indexing.index_stale_sessions())
        hits = (
            queries.search_sessions(self.user, query, queries.SearchFilters(), limit).hits
            if limit > 0
            else []
        )
        rows: list[SearchResult] = [
            {
                "session": hit.session.dsh_id,
                "item": hit.item_id or None,
                "turn": hit.turn,
                "snippet": hit.snippet,
            }
            for hit in hits
        ]
        if options["json"]:
            return self.write_json(rows)
        for row in rows:
            self.write_text(f"{row['session']}  {row['turn']:>3}  {row['snippet']}")
