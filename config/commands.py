"""The base class of Desk's management commands, and the text of `--help`."""

import json
import locale
import sys
from typing import Any, override

from django.core.management import get_commands, load_command_class
from django.core.management.base import BaseCommand
from django.db import DatabaseError
from django.utils import translation

from config.core.errors import DeskError
from config.core.text import replace_control_characters
from config.database import apply_migrations, find_corruption_error


class DeskCommand(BaseCommand):
    """Applies migrations, activates the terminal's locale, and exits in one line on DeskError."""

    requires_system_checks = []
    requires_database = True

    @override
    def execute(self, *args: Any, **options: Any) -> Any:
        is_chinese = (locale.getlocale()[0] or "").lower().startswith(("zh", "chinese"))
        with translation.override("zh-hans" if is_chinese else "en"):
            try:
                if self.requires_database:
                    apply_migrations()
                    self.recover_state()
                return super().execute(*args, **options)
            except (DeskError, DatabaseError) as error:
                sys.exit(format_error(error))

    def recover_state(self) -> None:
        """Repair what a killed process left unfinished. This runs before `handle`."""

    def write_json(self, value: Any) -> None:
        self.stdout.write(json.dumps(value, ensure_ascii=False))

    def write_text(self, text: str) -> None:
        self.stdout.write(f"{replace_control_characters(text) if self.stdout.isatty() else text}\n")

    def write_diagnostic(self, text: str) -> None:
        """Write `text` to standard error, so that standard output holds only the result."""
        self.stderr.write(replace_control_characters(text), style_func=str)


def format_error(error: Exception) -> str:
    """Return the one-line exit message for `error`."""
    error = find_corruption_error(error) or error
    text = error.translate_message(translation.gettext) if isinstance(error, DeskError) else error
    return f"dsh-desk: {' '.join(str(text).split())}"


def format_help() -> str:
    """Return the text of `dsh-desk --help`: one line for each of Desk's own commands."""
    lines = ["usage: dsh-desk [COMMAND] [--help] [--version]", "", "Commands (default: serve):"]
    for name, app_name in sorted(get_commands().items()):
        if app_name in ("sessions", "citedproxy"):
            lines.append(f"  {name:<13}{load_command_class(app_name, name).help}")
    return "\n".join([*lines, "", "`dsh-desk help --commands` also lists Django's commands."])
