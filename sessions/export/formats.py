"""The export formats, keyed by file suffix."""

import re
from collections.abc import Callable
from typing import NamedTuple

from config.core.errors import DeskError, gettext_noop
from sessions.export import html_format, json_format, markdown_format
from sessions.export.document import Document

DEFAULT_FORMAT = "md"
MAX_TITLE_CHARS = 50  # at 4 bytes each, fits the 255-byte file name limit


class ExportFormat(NamedTuple):
    suffix: str
    media_type: str
    render_document: Callable[[Document], str]

    def build_file_name(self, document: Document) -> str:
        """Return a file name from the title's word characters. `dsh-` avoids Windows device names."""
        title = "-".join(re.findall(r"\w+", document.title))[:MAX_TITLE_CHARS].strip("-")
        turns = "-{}-{}".format(*document.turn_range) if document.turn_range else ""
        return f"dsh-{title or 'session'}{turns}.{self.suffix}"


FORMATS = frozendict(
    md=ExportFormat("md", "text/markdown", markdown_format.render_markdown),
    html=ExportFormat("html", "text/html", html_format.render_html),
    json=ExportFormat("json", "application/json", json_format.render_json),
)


def get_format(name: str) -> ExportFormat:
    if name not in FORMATS:
        raise DeskError(
            gettext_noop("Invalid format “%(name)s”: expected md, html or json."), name=name[:40]
        )
    return FORMATS[name]
