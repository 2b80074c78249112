import sys
from argparse import ArgumentParser
from pathlib import Path
from time import sleep
from typing import Any

from django.template.defaultfilters import filesizeformat
from django.utils.translation import gettext as _

from config.core.errors import DeskError, gettext_noop
from sessions.catalog import discovery
from sessions.export.secrets import Secret
from sessions.log.frames import UnreadableLogError
from sessions.management.base import SessionCommand
from sessions.models import HAS_LOG, Home, Session
from sessions.models.sessions import normalize_drive_letter
from sessions.sharing import push
from sessions.sharing.history import MirrorAheadError
from sessions.sharing.remote import RemoteClient, RequestRejectedError, ServerUnreachableError

POLL_INTERVAL_SECONDS = 2
RETRY_DELAY_SECONDS = 15
MAX_LISTED_SECRETS = 20


class Command(SessionCommand):
    help = "Send sessions, with their subagents and attachments, to a team instance."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("url")
        parser.add_argument(
            "ids", nargs="*", metavar="ID", help="default: this directory's sessions"
        )
        parser.add_argument("--all", action="store_true", help="every session in DSH_HOME")
        parser.add_argument("--watch", action="store_true", help="keep them current")
        parser.add_argument("--allow-secrets", action="store_true", help="name them, and send")

    def handle(self, *, url: str, ids: list[str], watch: bool, **options: Any) -> None:
        self.allows_secrets = options["allow_secrets"]
        self.attempted_versions: dict[int, tuple[str, str]] = {}  # file signature and name
        self.pushed_pks: set[int] = set()
        self.errors_by_pk: dict[int, DeskError] = {}
        with RemoteClient(url) as self.client:
            sessions = self._select_sessions(ids, options["all"])
            if not sessions and not watch and not options["all"]:
                raise DeskError(
                    gettext_noop("No session ran in this directory. Give their ids, or --all.")
                )
            self._push_sessions(sessions)
            while watch:
                sleep(POLL_INTERVAL_SECONDS)
                try:
                    self._push_sessions(self._select_sessions(ids, options["all"]))
                except ServerUnreachableError as error:
                    self.write_diagnostic(error.translate_message(_))
                    sleep(RETRY_DELAY_SECONDS)
                except FileNotFoundError:  # DSH moved a log; the next scan finds its new path
                    continue
        if self.errors_by_pk:
            raise DeskError(
                gettext_noop("Sessions not pushed: %(count)s. %(reason)s"),
                count=len(self.errors_by_pk),
                reason=next(iter(self.errors_by_pk.values())).translate_message(_),
            )

    def _select_sessions(self, ids: list[str], include_all: bool) -> list[Session]:
        user = self.user
        for home in Home.objects.in_use().filter(owner=user):
            discovery.scan_home(home)
        owned_sessions = Session.objects.visible_to(user).filter(HAS_LOG, home__owner=user)
        if ids:
            requested_sessions = [self.get_session(raw_id) for raw_id in ids]
            if any(session.is_subagent for session in requested_sessions):
                raise DeskError(
                    gettext_noop("A subagent's session is pushed along with its parent.")
                )
            return requested_sessions
        owned_sessions = owned_sessions.filter(
            home__kind=Home.Kind.DSH, is_subagent=False
        ).order_by("created_at")
        cwd = normalize_drive_letter(str(Path.cwd()))
        return list(owned_sessions if include_all else owned_sessions.filter(cwd=cwd))

    def _push_sessions(self, sessions: list[Session]) -> None:
        parent_pks = set(Session.objects.filter(is_subagent=True).values_list("parent", flat=True))
        for session in sessions:
            self._push_if_changed(session)
            if session.pk in parent_pks and session.pk not in self.errors_by_pk:
                for subagent in session.get_subagents():
                    self._push_if_changed(subagent)

    def _push_if_changed(self, session: Session) -> None:
        pk, version = session.pk, (session.file_signature, session.name)
        is_permanent_failure = isinstance(
            self.errors_by_pk.get(pk), push.SecretsDetectedError | push.MirrorRemovedError
        )
        if is_permanent_failure or session.is_missing or self.attempted_versions.get(pk) == version:
            return
        try:
            result = push.push_session(
                self.client, session, self._confirm_secrets, expects_mirror=pk in self.pushed_pks
            )
        except (
            push.SecretsDetectedError,
            push.MirrorRemovedError,
            MirrorAheadError,
            RequestRejectedError,
            UnreadableLogError,
        ) as error:
            self.errors_by_pk[pk], self.attempted_versions[pk] = error, version
            self.write_diagnostic(f"{session.dsh_id}: {error.translate_message(_)}")
            return
        self.attempted_versions[pk] = version
        self.errors_by_pk.pop(pk, None)
        self.pushed_pks.add(pk)
        summary = filesizeformat(result.sent_bytes) if result.sent_bytes else _("up to date")
        self.write_text(f"{result.url}  {summary}")
        self.stdout.flush()
        if result.damage_offset is not None:
            template = _("The log is damaged at byte %(offset)s, and stops there.")
            self.write_diagnostic(
                f"{session.dsh_id}: {template % {'offset': result.damage_offset}}"
            )

    def _confirm_secrets(self, session: Session, secrets: list[Secret]) -> bool:
        heading = _("Likely secrets in %(id)s, counting text that was edited or deleted:")
        self.write_diagnostic(heading % {"id": session.dsh_id})
        for secret in secrets[:MAX_LISTED_SECRETS]:
            self.write_diagnostic(f"  {secret.kind}: {secret.abbreviated}")
        if unlisted_count := len(secrets[MAX_LISTED_SECRETS:]):
            self.write_diagnostic("  " + _("and %(count)s more") % {"count": unlisted_count})
        if self.allows_secrets or not sys.stdin.isatty():
            return bool(self.allows_secrets)
        self.write_diagnostic(_("Send it with them? [y/N]"))
        return sys.stdin.readline().strip().lower() in ("y", "yes")
