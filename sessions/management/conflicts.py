"""The `--conflicts` option of the commands that restore files."""

from argparse import ArgumentParser
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.utils.translation import gettext

from config.core.errors import ConflictError
from sessions.restore.plan import ALL_FILES, RESOLUTIONS, FileConflictError, Resolutions


def add_conflicts_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--conflicts",
        choices=RESOLUTIONS,
        help="what to do with a file that has other changes too (default: change nothing and fail)",
    )


def parse_conflicts_option(options: Mapping[str, Any]) -> Resolutions:
    return {ALL_FILES: options["conflicts"]} if options["conflicts"] else {}


@contextmanager
def suggest_conflicts_option() -> Iterator[None]:
    """Append the usage of `--conflicts` to the message of a FileConflictError."""
    try:
        yield
    except FileConflictError as error:
        raise ConflictError(
            "%(reason)s (--conflicts %(choices)s)",
            reason=error.translate_message(gettext),
            choices="|".join(RESOLUTIONS),
        ) from None
