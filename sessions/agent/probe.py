"""Connection tests of model providers, for the settings page and for `doctor`."""

from contextlib import AbstractContextManager
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings
from django.forms import model_to_dict
lazy import httpx
lazy from socksio import SOCKSError

from config.core.errors import DeskError, gettext_noop
from config.core.http import create_http_client
from config.rpc import run_in_agent_process
from sessions.agent.profile import build_profile
from sessions.agent.providers import DEFAULT_MODEL, read_provider_config
from sessions.agent.run_manager import run_manager
from sessions.log.events import Json
from sessions.models import Endpoint
lazy from sessions.agent.runtime import Runtime

LIST_TIMEOUT_SECONDS = 10
MAX_MODEL_COUNT = 200


def ping_model(provider: str, model: str = "", candidate: Endpoint | None = None) -> str:
    """Send a minimal request to `model` through a runtime, and return the model's name.

    An unsaved `candidate` replaces the endpoint of its name for this request only.
    """
    return _ping_model(provider, model, model_to_dict(candidate) if candidate else None)


@run_in_agent_process
def _ping_model(provider: str, model: str, candidate_fields: Json | None) -> str:
    candidate = Endpoint(**candidate_fields) if candidate_fields else None
    provider_config = read_provider_config(candidate)
    if provider not in provider_config.providers:
        raise DeskError(
            gettext_noop("No model is set up. Add a key in the settings, or set DEEPSEEK_API_KEY.")
        )
    configured_models = provider_config.compatible_providers.get(provider, {}).get("models") or [
        {"id": DEFAULT_MODEL}
    ]
    model = model or configured_models[0]["id"]
    home = Path(settings.DSH_HOME)
    runtime_context: AbstractContextManager[Runtime]
    if candidate:
        profile = build_profile(home, provider_config, use_presets=False)
        runtime_context = Runtime(profile, _ignore_message, _ignore_message)
    else:
        runtime_context = run_manager.get_runtime_pool(home).lease_runtime()
    with runtime_context as runtime:
        reason = runtime.bridge.ping_model(provider, model).failure
    if reason:
        for key in provider_config.keys.values():  # a provider's error may repeat the key
            reason = reason.replace(key, "…") if len(key) > 4 else reason
        raise DeskError(
            gettext_noop("%(model)s did not answer: %(reason)s"), model=model, reason=reason[:300]
        )
    return model


def _ignore_message(method: str, payload: Json) -> None:
    """Handle a request or notification of a runtime that has no session."""


def list_models(endpoint: Endpoint) -> list[str]:
    """Return the model ids from `GET {endpoint.url}/models`."""
    headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    try:
        with create_http_client(urlsplit(endpoint.url).hostname, headers=headers) as client:
            response = client.get(f"{endpoint.url}/models", timeout=LIST_TIMEOUT_SECONDS)
        if names := [str(model["id"]) for model in response.raise_for_status().json()["data"]]:
            return list(dict.fromkeys(names))[:MAX_MODEL_COUNT]
    except httpx.HTTPError, httpx.InvalidURL, SOCKSError, ValueError, LookupError, TypeError:
        pass
    raise DeskError(
        gettext_noop(
            "%(url)s did not list its models. Check the URL and the key, or name the models."
        ),
        url=endpoint.url,
    )
