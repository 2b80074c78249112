"""Exports several sessions as one ZIP archive of Markdown files, with secrets masked."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from tempfile import TemporaryFile
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

from django.utils.translation import gettext

from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from sessions.export.exporting import ExportOptions, export_session
from sessions.models import Session


def export_sessions(user: User, sessions: Iterable[Session]) -> IO[bytes]:
    """Return a temporary file at offset 0, which the caller must close."""
    file = TemporaryFile()  # noqa: SIM115
    try:
        with ZipFile(file, "w", ZIP_DEFLATED) as archive:
            # The number keeps the names of sessions with equal titles distinct.
            for number, session in enumerate(sessions, 1):
                try:
                    export_file = export_session(user, session, ExportOptions())
                except DeskError as error:
                    raise DeskError(
                        gettext_noop("“%(title)s” could not be exported: %(reason)s"),
                        title=str(session),
                        reason=error.translate_message(gettext),
                    ) from error
                name = PurePosixPath(export_file.name)
                archive.writestr(f"{name.stem}-{number}{name.suffix}", export_file.content)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    return file
