from argparse import ArgumentParser
from typing import Any

from django.utils.translation import gettext as _

from config.core.text import replace_control_characters
from sessions.export.exporting import ExportOptions, export_session
from sessions.export.formats import DEFAULT_FORMAT
from sessions.management.base import SessionCommand


class Command(SessionCommand):
    help = "Print a session as Markdown, HTML or JSON, as edited, with likely secrets masked."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument("--format", default=DEFAULT_FORMAT, metavar="md|html|json")
        parser.add_argument("--turns", default="", metavar="A-B", help="such as 3, 2-5 or 4-")
        parser.add_argument("--keep-secrets", action="store_true", help="mask nothing")
        parser.add_argument(
            "--unmask",
            action="append",
            default=[],
            metavar="FINDING",
            help="leave one finding unmasked, by the id printed on standard error; repeatable",
        )

    def handle(
        self, *, id: str, turns: str, keep_secrets: bool, unmask: list[str], **options: Any
    ) -> None:
        export_options = ExportOptions(options["format"], turns, keep_secrets, unmask)
        export_file = export_session(
            self.user, self.get_session(id), export_options, reject_unknown_ids=True
        )
        content = export_file.content
        self.stdout.write(replace_control_characters(content) if self.stdout.isatty() else content)
        for finding_id, secret, count, is_masked in export_file.findings:
            values = {"kind": secret.kind, "value": secret.abbreviated, "count": count}
            if is_masked:
                summary = _("Masked %(kind)s %(value)s ×%(count)s") % values
            else:
                summary = _("Unmasked %(kind)s %(value)s ×%(count)s") % values
            self.write_diagnostic(f"{summary} [{finding_id}]")
