import os
import shutil
import sys
from pathlib import Path, PureWindowsPath
from typing import Any

from django.conf import settings
from django.utils.translation import gettext as _

from config.commands import DeskCommand
from sessions.agent import handover
from sessions.agent.dsh_config import PROFILES

# Relative to the directory of installed programs. DSH's installer does not add it to PATH.
DESKTOP_CLI_PATH = "DeepSeek Harness/resources/runtime/cli/bin/dsh.cmd"


class Command(DeskCommand):
    help = "Prepare the plugin that lets your DSH hand an idle session over to Desk."

    def handle(self, **options: Any) -> None:
        directory = handover.write_package()
        profiles = [
            name for name in PROFILES if Path(settings.DSH_HOME, "profiles", name).is_dir()
        ] or list(PROFILES)
        lines = [
            _("Install the plugin in DSH's window:"),
            _("1. Open Plugins in the sidebar, and choose Add plugin."),
            _("2. Enter this directory, and choose Install:"),
            f"   {directory}",
            _("3. Choose Enable now, and restart DSH."),
        ]
        if "web" in profiles:
            lines += ["", _("Or, for DSH in a browser, run this and restart DSH:")]
            lines.append(f'dsh plugin --profile web add "{directory}"')
        if "desktop" in profiles:
            lines += ["", *_format_desktop_steps(directory)]
        self.write_text("\n".join([*lines, "", _("Then check it with “dsh-desk doctor”.")]))


def _format_desktop_steps(directory: Path) -> list[str]:
    """Return an instruction and the command that adds `directory` to the desktop profile."""
    program = _find_desktop_cli()
    if not program and sys.platform != "win32" and shutil.which("dsh"):
        return [
            _("Or, for the desktop app, run this and restart DSH:"),
            f'dsh plugin --profile desktop add "{directory}"',
        ]
    arguments = f"plugin --profile desktop add {_quote_for_powershell(directory)}"
    if program:
        return [
            _("Or, for the desktop app, run this in PowerShell and restart DSH:"),
            f"& {_quote_for_powershell(program)} {arguments}",
        ]
    return [
        _(
            "Or, for the desktop app on Windows, run this in PowerShell and restart DSH. "
            "If DSH is installed elsewhere, change the start of the path:"
        ),
        f'& "$env:LOCALAPPDATA\\Programs\\{PureWindowsPath(DESKTOP_CLI_PATH)}" {arguments}',
    ]


def _find_desktop_cli() -> Path | None:
    """Return `dsh.cmd` of a per-user or machine-wide installation, or None if there is none."""
    for variable, subdirectory in (("LOCALAPPDATA", "Programs"), ("PROGRAMFILES", "")):
        root = os.environ.get(variable)
        if root and (path := Path(root, subdirectory, DESKTOP_CLI_PATH)).is_file():
            return path
    return None


def _quote_for_powershell(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"
