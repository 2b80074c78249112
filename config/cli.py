"""The `dsh-desk` command, which is also `manage.py`."""

import io
import os
import sys
lazy from concurrent.futures import BrokenExecutor
lazy from importlib.metadata import version

lazy import django
lazy from django.core.management import execute_from_command_line
lazy from django.db import DatabaseError
lazy from pydantic import ValidationError

from config.core.errors import DeskError
from config.lazy_imports import enable_lazy_imports
from config.server.garbage_collection import raise_gc_thresholds
lazy from config.commands import format_error, format_help
lazy from config.database import apply_migrations

# Django's built-in commands that require a migrated database.
DATABASE_COMMANDS = ("createsuperuser", "changepassword", "dumpdata", "loaddata", "shell")


def main() -> None:
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        # A Windows pipe, or a console that is not UTF-8, cannot encode Chinese text.
        if isinstance(stream, io.TextIOWrapper):
            encoding = "utf-8-sig" if stream is sys.stdin else "utf-8"
            stream.reconfigure(encoding=encoding, errors="replace")
    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        return print(f"dsh-desk {version('dsh-desk')}")
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        arguments.insert(0, "serve")
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"

    raise_gc_thresholds()
    enable_lazy_imports()

    try:
        django.setup()
    except ValidationError as error:
        details = error.errors()[0]
        sys.exit(f"dsh-desk: {str(details['loc'][0]).upper()}: {details['msg']}")
    except Exception as error:  # an unwritable data directory, a bad DATABASE_URL, a missing driver
        sys.exit(f"dsh-desk: {' '.join(str(error).split())}")
    try:
        if arguments in (["-h"], ["--help"], ["help"]):
            return print(format_help())
        if arguments[0] in DATABASE_COMMANDS:
            apply_migrations()
        execute_from_command_line(["dsh-desk", *arguments])
    except BrokenPipeError:  # as in `dsh-desk show … | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (DeskError, DatabaseError, OSError, BrokenExecutor) as error:
        sys.exit(format_error(error))
    except KeyboardInterrupt:
        sys.exit(130)
