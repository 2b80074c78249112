import argparse
import os
from contextlib import nullcontext
from typing import Any

from django.utils.translation import gettext as _
from tqdm import tqdm

from config.commands import DeskCommand
from config.server import workers
from sessions.models import HAS_LOG, Session
from sessions.search import index, indexing

WORKER_COUNT = min(os.cpu_count() or 1, 4)


class Command(DeskCommand):
    help = "Bring the catalog and the search index up to date."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        # Prints each batch's size for the server. If the server has exited, the write fails and
        # ends this process.
        parser.add_argument("--report", action="store_true", help=argparse.SUPPRESS)

    def handle(self, *, report: bool, **options: Any) -> None:
        if not report:
            indexing.scan_homes()
        index.open_index()
        with (
            workers.start_worker_pool(WORKER_COUNT)
            if indexing.has_bulk_backlog()
            else nullcontext() as worker_pool,
            tqdm(
                total=indexing.get_stale_sessions().count(), unit=" logs", disable=report or None
            ) as progress_bar,
        ):
            for batch_size in indexing.index_stale_sessions(worker_pool):
                progress_bar.update(batch_size)
                if report:
                    print(batch_size, flush=True)
        session_count = Session.objects.filter(HAS_LOG, is_missing=False).count()
        self.stdout.write(_("Sessions indexed: %(count)s") % {"count": session_count})
