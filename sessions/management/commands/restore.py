from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from config.commands import DeskCommand
from sessions.backups import archives, restoring


class Command(DeskCommand):
    help = "Verify a backup, and restore it."
    requires_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("path", type=Path)
        parser.add_argument("--check", action="store_true", help="only verify the archive")
        parser.add_argument(
            "--replace", action="store_true", help="replace existing data, after backing it up"
        )

    def handle(self, *, path: Path, check: bool, replace: bool, **options: Any) -> None:
        if check:
            with archives.open_archive(path.expanduser()) as (_archive, manifest):
                time = manifest.created_at.isoformat(timespec="seconds")
                return self.write_text(_("The backup of %(time)s is intact.") % {"time": time})
        if replaced_path := restoring.restore_archive(path.expanduser(), should_replace=replace):
            self.write_diagnostic(_("The previous data is in %(path)s") % {"path": replaced_path})
        self.write_text(_("Restored."))
