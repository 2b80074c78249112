from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.conf import settings
from django.db import connection
from django.utils.translation import gettext as _

from citedproxy import connection as cited
from config.commands import DeskCommand
from config.core.errors import ConflictError, DeskError, gettext_noop
from config.database import check_integrity
from sessions.agent import handover, probe
from sessions.agent.providers import read_provider_config
from sessions.agent.run_manager import run_manager
from sessions.agent.runtime_pool import RuntimePool
from sessions.catalog import discovery
from sessions.log import events, layout
lazy from citedproxy import client


class CheckWarningError(DeskError):
    """A failed check that disables only one feature. It is reported as a note, not a failure."""


class Command(DeskCommand):
    help = "Check the home, runtime, sandbox, model, Cited, hand-over and database."

    def handle(self, **options: Any) -> None:
        checks: dict[str, Callable[[], str]] = {
            "home": _check_home,
            "runtime": _check_runtime,
            "sandbox": _check_sandbox,
            "model": _check_model,
            "cited": _check_cited,
            "hand-over": _check_handover,
            "database": _check_database,
        }
        failed_names = []
        for name, check in checks.items():
            try:
                status, text = "ok", check()
            except DeskError as error:
                status, text = (
                    "note" if isinstance(error, CheckWarningError) else "FAIL",
                    error.translate_message(_),
                )
                failed_names += [name] if status == "FAIL" else []
            self.write_text(f"{status:<5}{name:<10} {text}")
        if failed_names:
            raise DeskError(
                gettext_noop("These checks failed: %(names)s"), names=", ".join(failed_names)
            )


def _check_home() -> str:
    home = Path(settings.DSH_HOME)
    if warnings := discovery.get_store_warnings(home):
        raise DeskError("%(text)s", text=" ".join(warnings))
    session_count = sum(1 for _log in layout.iter_logs(home))
    if not session_count:
        raise CheckWarningError(
            gettext_noop("No sessions in %(path)s. If they are elsewhere, set DSH_HOME."), path=home
        )
    return _("Sessions in %(path)s: %(count)s") % {"path": home, "count": session_count}


def _check_runtime() -> str:
    """Write a session in a temporary home, since the runtime loads its lock addon only for a write."""
    header = {"version": events.FORMAT_VERSION, "id": "doctor", "createdAt": 0, "isSeeded": True}
    seed_end = {"type": "session/end-seed", "seq": 0, "time": 0, "data": {"inherited": True}}
    with TemporaryDirectory(prefix="doctor-", dir=settings.CACHE_DIR) as temporary_home:
        runtime_pool = RuntimePool(Path(temporary_home))
        try:
            with runtime_pool.lease_runtime() as runtime:
                try:
                    runtime.bridge.create_session(header | {"delegationDepth": 0}, [seed_end])
                except DeskError as error:
                    raise DeskError(
                        gettext_noop("The runtime cannot lock and write a session. %(reason)s"),
                        reason=error.translate_message(_),
                    ) from error
        finally:
            runtime_pool.close_runtimes()
    return _("%(runtime)s locked and wrote a test session.") % {
        "runtime": f"deepseek-harness-sdk {version('deepseek-harness-sdk')}"
    }


def _check_sandbox() -> str:
    with run_manager.get_runtime_pool(Path(settings.DSH_HOME)).lease_runtime() as runtime:
        try:
            runtime.bridge.check_sandbox()
        except ConflictError:
            raise CheckWarningError(
                gettext_noop(
                    "No sandbox works here, so shell commands are refused. On Linux, install "
                    "bubblewrap; or choose “No sandbox” for a session."
                )
            ) from None
    return _("Shell commands can be confined.")


def _check_model() -> str:
    route = read_provider_config().default_route
    if route is None:
        raise CheckWarningError(
            gettext_noop("No model is set up. Add a key in the settings, or set DEEPSEEK_API_KEY.")
        )
    return _("Connected: %(model)s answered.") % {
        "model": probe.ping_model(route.provider, route.model)
    }


def _check_cited() -> str:
    if not cited.is_enabled():
        raise CheckWarningError(
            gettext_noop("Off. Switch it on in the settings, or set CITED_URL and CITED_MCP_TOKEN.")
        )
    client.check_connection(cited.get_connection_config())
    return _("Connected: Cited offers both tools.")


def _check_handover() -> str:
    if not handover.is_configured():
        raise CheckWarningError(
            gettext_noop("Not set up. Run “dsh-desk link” to edit sessions that DSH has open.")
        )
    if not handover.request_release(""):
        raise CheckWarningError(
            gettext_noop(
                "The companion does not answer. Add it as “dsh-desk link” says, and start DSH."
            )
        )
    return _("The companion in DSH answers.")


def _check_database() -> str:
    check_integrity()
    return f"{connection.display_name}, {connection.settings_dict['NAME']}"
