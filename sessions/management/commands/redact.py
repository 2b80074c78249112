import codecs
import locale
import sys
from argparse import ArgumentParser
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from sessions.catalog.logs import open_log
from sessions.management.base import SessionCommand, get_fork_cwd
from sessions.projection import clean_forks, forks, redacting


class Command(SessionCommand):
    help = "Remove the text on standard input from a session, or from a clean fork of it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument("--fork", action="store_true", help="make a clean fork; print its id")

    def handle(self, *, id: str, fork: bool, **options: Any) -> None:
        user, session = self.user, self.get_session(id)
        if sys.stdin.isatty():
            self.write_diagnostic(
                _("Paste the text. End it with Ctrl+D, or with Ctrl+Z and Enter on Windows.")
            )
        secret = redacting.validate_secret(_read_input())
        if fork:
            fork_options = forks.ForkOptions(secrets=[secret], cwd=get_fork_cwd(session))
            fork_session = forks.fork_session(user, session, fork_options)
            self.stdout.write(fork_session.dsh_id)
            remaining_occurrences = clean_forks.read_remaining_occurrences(open_log(fork_session))
        else:
            report = redacting.redact_in_place(user, session, secret)
            count = report.item_count
            if count:
                template = ngettext(
                    "Removed the text from the context, changing %(count)s item. "
                    "To take it back: dsh-desk undo %(id)s",
                    "Removed the text from the context, changing %(count)s items. "
                    "To take it back: dsh-desk undo %(id)s",
                    count,
                )
                self.write_text(template % {"count": count, "id": session.dsh_id})
            for occurrence in report.removed_from_stores:
                self.write_text(
                    _("Removed from: %(location)s") % {"location": occurrence.description}
                )
            remaining_occurrences = report.remaining_occurrences
        for occurrence in remaining_occurrences:
            self.write_diagnostic(
                _("Not removed from: %(location)s") % {"location": occurrence.description}
            )


def _read_input() -> str:
    """Read and decode stdin. PowerShell writes UTF-16, and cmd.exe uses the system code page."""
    if not hasattr(sys.stdin, "buffer"):
        return sys.stdin.read()
    content = sys.stdin.buffer.read()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode(locale.getencoding(), "replace")
