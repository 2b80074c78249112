from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.utils.translation import gettext as _

from config.limits import MB
from sessions.checkpoints import retention, store
from sessions.management.base import SessionCommand


class Command(SessionCommand):
    help = "Print the disk space that checkpoints use, or clear them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--clear",
            nargs="?",
            const=True,
            metavar="ID",
            help="Delete the checkpoints of session ID, or of every session.",
        )

    def handle(self, *, clear: str | bool | None, **options: Any) -> None:
        if isinstance(clear, str):
            retention.clear_session(self.user, self.get_session(clear))
        elif clear:
            retention.clear_all_sessions()
        self.write_text(
            _("Checkpoints use %(size)s of %(limit)s MB, in %(directory)s")
            % {
                "size": f"{store.read_size() / MB:.1f}",
                "limit": settings.ENVIRONMENT.desk_checkpoint_mb,
                "directory": store.get_root_directory(),
            }
        )
