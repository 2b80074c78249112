from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.utils import timezone

from config.commands import DeskCommand
from sessions.backups import archives


class Command(DeskCommand):
    help = "Write and verify one private archive of Desk's data, and print its path."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "path", nargs="?", type=Path, default=Path(), help="a new file, or a directory"
        )

    def handle(self, *, path: Path, **options: Any) -> None:
        path = path.expanduser().resolve()
        if path.is_dir():
            path /= timezone.now().strftime("dsh-desk-%Y%m%d-%H%M%S.zip")
        archives.create_archive(path)
        self.write_text(str(path))
