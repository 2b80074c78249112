"""The base class of the management commands that operate on sessions."""

import sys
from pathlib import Path
from typing import override

from config.accounts.models import User
from config.commands import DeskCommand
from config.core.errors import DeskError, gettext_noop
from config.core.text import normalize_form_text, sanitize_text
from sessions.catalog import discovery
from sessions.log.layout import decode_id
from sessions.models import Session
from sessions.models.rewinds import Rewind
lazy from sessions.projection.rewind_transactions import try_recover_rewinds


class SessionCommand(DeskCommand):
    """A command that runs as the user who owns DSH_HOME."""

    @override
    def recover_state(self) -> None:
        if Rewind.objects.filter(is_pending=True).exists():
            try_recover_rewinds()

    @property
    def user(self) -> User:
        home = discovery.sync_dsh_home()
        if home is None:
            raise DeskError(
                gettext_noop("There is no administrator yet. Run “dsh-desk createsuperuser”.")
            )
        return home.owner

    def get_session(self, raw_id: str) -> Session:
        """Return the session with the plain or URL-encoded id `raw_id`, preferring DSH_HOME's copy."""
        user, candidate_ids = (
            self.user,
            dict.fromkeys((raw_id, raw_id.strip(), decode_id(raw_id.strip()))),
        )
        for dsh_id in candidate_ids:
            try:
                return discovery.get_visible_session(user, dsh_id)
            except discovery.SessionNotFoundError as error:
                other_home_session = (
                    Session.objects.visible_to(user).filter(dsh_id=sanitize_text(dsh_id)).first()
                )
                if other_home_session:
                    return other_home_session
                last_error = error
        raise last_error


def read_text_argument(value: str) -> str:
    """Return the normalized `value`, or standard input without trailing newlines if it is "-"."""
    if value == "-":
        return normalize_form_text(sys.stdin.read()).rstrip("\n")
    return normalize_form_text(value)


def get_fork_cwd(session: Session) -> str:
    """Return the current directory if `session.cwd` is a path of another OS, else ""."""
    is_foreign_path = bool(session.cwd) and not Path(session.cwd).is_absolute()
    return str(Path.cwd()) if is_foreign_path else ""
