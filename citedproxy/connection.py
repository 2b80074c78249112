"""The Cited configuration: from the environment if it is set there, else from the database."""

from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.forms.models import model_to_dict
from django.utils.crypto import salted_hmac

from citedproxy.models import CitedSettings
from config.accounts.models import User, record_audit_entry
from config.prepared_queries import prepare_query
lazy from citedproxy import tools, transport  # httpx is slow to import


def get_stored_settings() -> CitedSettings:
    return next(iter(_fetch_settings()), None) or CitedSettings()


@prepare_query
def _fetch_settings() -> QuerySet[CitedSettings]:
    return CitedSettings.objects.order_by("pk")


@transaction.atomic
def save_settings(user: User, new_settings: CitedSettings) -> None:
    """Save `new_settings` if they differ from the stored ones, and audit the changed fields."""
    old_values, new_values = model_to_dict(get_stored_settings()), model_to_dict(new_settings)
    if changed_fields := [name for name, value in new_values.items() if value != old_values[name]]:
        new_settings.save()
        record_audit_entry(user, "changed Cited's settings", ", ".join(changed_fields))


@transaction.atomic
def delete_settings(user: User) -> None:
    if CitedSettings.objects.all().delete()[0]:
        record_audit_entry(user, "removed Cited's settings")


def is_set_by_environment() -> bool:
    environment = settings.ENVIRONMENT
    return bool(environment.cited_url or environment.cited_mcp_token.get_secret_value())


def is_enabled() -> bool:
    return is_set_by_environment() or get_stored_settings().enabled


def get_connection_config(
    cited_settings: CitedSettings | None = None, *, use_environment: bool = True
) -> transport.ConnectionConfig:
    """Return the configuration for `cited_settings`, which defaults to the stored settings.

    The URL and the token come from the same source, so a token is never sent to another source's
    URL.
    """
    cited_settings, environment = cited_settings or get_stored_settings(), settings.ENVIRONMENT
    url, token = cited_settings.url, cited_settings.token
    if use_environment and is_set_by_environment():
        url, token = environment.cited_url, environment.cited_mcp_token.get_secret_value()
    hosts = frozenset(cited_settings.plain_http_hosts.lower().replace(",", " ").split())
    return transport.ConnectionConfig(
        url, token, environment.cited_timeout_ms or cited_settings.timeout_ms, hosts
    )


def get_tool_definitions() -> list[dict[str, Any]]:
    return tools.TOOL_DEFINITIONS if is_enabled() else []


def call_tool(scope: str, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Run the tool `name` with `arguments`.

    A model chooses guessable `sessionId` values, so each is hashed with `scope`, which identifies
    the calling session.
    """

    def hash_session_id(session_id: str) -> str:
        return salted_hmac("cited-thread", ascii((scope, session_id))).hexdigest()

    return tools.run_tool(get_connection_config(), name, arguments, map_session_id=hash_session_id)
