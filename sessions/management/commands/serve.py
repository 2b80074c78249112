import threading
import webbrowser
from argparse import ArgumentParser
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.utils.translation import gettext as _
from filelock import Timeout

from config.accounts.models import Token, get_default_owner
from config.commands import DeskCommand
from config.core.errors import DeskError, gettext_noop
from config.database import create_server_lock
from config.server.listening import create_listener
from sessions.management import processes


class Command(DeskCommand):
    help = "Serve DSH Desk and open it in the browser."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int)
        parser.add_argument("--no-browser", action="store_true")

    def handle(self, *, port: int | None, no_browser: bool, **options: Any) -> None:
        address_file = Path(settings.DATA_DIR, "server-address")
        server_lock = create_server_lock()
        try:
            server_lock.acquire(timeout=0)
        except Timeout:
            if settings.TEAM_MODE or not address_file.exists():
                raise DeskError(
                    gettext_noop("DSH Desk is already running on this data directory.")
                ) from None
            self.stdout.write(_("DSH Desk is already running."))
            self._print_and_open_link(address_file.read_text(), no_browser)
            return
        address_file.unlink(missing_ok=True)
        listener = create_listener(port)
        Token.objects.filter(kind=Token.Kind.LOCAL).delete()
        address = settings.PUBLIC_URL or f"http://127.0.0.1:{listener.getsockname()[1]}"

        def announce_address() -> None:
            address_file.write_text(address)
            self._print_and_open_link(address, no_browser)

        run_server = (
            processes.run_supervisor if settings.IS_MULTIPROCESS else processes.run_standalone
        )
        try:
            run_server(listener, announce_address)
        finally:
            address_file.unlink(missing_ok=True)

    def _print_and_open_link(self, address: str, no_browser: bool) -> None:
        link, user = f"{address}/", get_default_owner()
        if user and not settings.TEAM_MODE:
            configured_token = settings.ENVIRONMENT.desk_token.get_secret_value().strip()
            link += "?" + urlencode(
                {
                    "token": Token.objects.issue_token(
                        user, Token.Kind.LOCAL, secret=configured_token
                    )
                }
            )
        self.stdout.write(_("DSH Desk is at %(link)s") % {"link": link})
        if user is None:
            self.stdout.write(_("There is no administrator yet. Run “dsh-desk createsuperuser”."))
        self.stdout.flush()
        if not no_browser and not settings.TEAM_MODE:
            threading.Thread(target=webbrowser.open, args=[link]).start()
