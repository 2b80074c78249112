"""Model providers and API keys, by precedence: the environment, Desk's settings, DSH's settings."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings
from django.db.models import QuerySet
from pydantic import ValidationError

from config.prepared_queries import prepare_query
from sessions.agent.dsh_config import ACCOUNT_RECORD, DshConfig, read_dsh_config
from sessions.log.events import Json, Route
from sessions.models import Endpoint

OFFICIAL_PROVIDER = "deepseek-official"
ACCOUNT_PROVIDER = "deepseek-account"
DEFAULT_MODEL = "deepseek-flash"
DEEPSEEK_KEY_NAME = "DEEPSEEK_API_KEY"
# Differs from `DEEPSEEK_KEY_NAME`, for which the runtime would prefer a stored key.
DESK_KEY_NAME = "DESK_DEEPSEEK_KEY"


@dataclass(frozen=True)
class ProviderConfig:
    dsh_config: DshConfig = field(repr=False)
    deepseek_config: Json  # the config of row llm-deepseek
    compatible_providers: Json  # the providers of row llm-pi-ai
    keys: dict[str, str] = field(repr=False)

    @property
    def providers(self) -> list[str]:
        official_providers = [OFFICIAL_PROVIDER] if DESK_KEY_NAME in self.keys else []
        account_providers = (
            [ACCOUNT_PROVIDER] if ACCOUNT_RECORD in self.dsh_config.credential_records else []
        )
        return [*official_providers, *account_providers, *self.compatible_providers]

    def get_listed_model_ids(self, provider: str) -> list[str]:
        """Return the only ids that `provider` accepts, or [] if just the runtime can tell."""
        models = self.compatible_providers.get(provider, {}).get("models") or []
        return [model["id"] for model in models if isinstance(model, dict) and "id" in model]

    @property
    def default_route(self) -> Route | None:
        with suppress(ValidationError):
            route = Route.model_validate(self.dsh_config.get_row_config("agent-default-model"))
            if route.provider in self.providers and route.model:
                return route
        for provider in self.providers:
            if provider in (OFFICIAL_PROVIDER, ACCOUNT_PROVIDER):
                return Route(provider=provider, model=DEFAULT_MODEL)
            for model in self.compatible_providers[provider].get("models") or []:
                return Route(provider=provider, model=model["id"])
        return None


@prepare_query
def _fetch_endpoints() -> QuerySet[Endpoint]:
    return Endpoint.objects.order_by("pk")


def read_provider_config(candidate: Endpoint | None = None) -> ProviderConfig:
    """Return the current configuration, with the unsaved endpoint `candidate` applied if given."""
    dsh_config = read_dsh_config(Path(settings.DSH_HOME))
    deepseek_config = dict(dsh_config.get_row_config("llm-deepseek"))
    compatible_providers = dict(dsh_config.get_row_config("llm-pi-ai").get("providers") or {})
    keys = dict(dsh_config.keys)
    key_name = str(deepseek_config.get("apiKeyEnv", DEEPSEEK_KEY_NAME))
    key = keys.get(key_name) or (
        os.environ.get(key_name, "") if key_name != DEEPSEEK_KEY_NAME else ""
    )
    base_url = deepseek_config.get("baseURL", "")

    endpoints = {endpoint.name: endpoint for endpoint in _fetch_endpoints()}
    if candidate:
        endpoints[candidate.name] = candidate
    for endpoint in endpoints.values():
        if endpoint.name == OFFICIAL_PROVIDER:
            key, base_url = endpoint.key or key, endpoint.url or base_url
            continue
        endpoint_key_name = f"DESK_ENDPOINT_{endpoint.pk}_KEY"
        # The runtime requires a key. Local servers ignore it.
        keys[endpoint_key_name] = endpoint.key or "none"
        image_model_names = set(endpoint.image_model_names)
        compatible_providers[endpoint.name] = {
            "api": "openai-completions",
            "baseURL": endpoint.url,
            "apiKeyEnv": endpoint_key_name,
            "defaultContextWindow": endpoint.context_window,
            "defaultMaxTokens": min(endpoint.context_window // 4, 32_768),
            "models": [
                {"id": name, "input": ["text", "image"] if name in image_model_names else ["text"]}
                for name in dict.fromkeys(endpoint.model_names)
            ],
        }

    environment = settings.ENVIRONMENT
    # A gateway that has its own key in DSH or Desk must not receive DEEPSEEK_API_KEY.
    is_desk_gateway = OFFICIAL_PROVIDER in endpoints and endpoints[OFFICIAL_PROVIDER].url
    if (key_name == DEEPSEEK_KEY_NAME and not is_desk_gateway) or environment.deepseek_base_url:
        key = environment.deepseek_api_key.get_secret_value().strip() or key
    base_url = environment.deepseek_base_url or base_url
    if candidate and candidate.name == OFFICIAL_PROVIDER:  # overrides the environment
        key, base_url = candidate.key, candidate.url or base_url
    if key:
        keys[DESK_KEY_NAME] = key
    if base_url:
        deepseek_config["baseURL"] = base_url
    return ProviderConfig(
        dsh_config, deepseek_config | {"apiKeyEnv": DESK_KEY_NAME}, compatible_providers, keys
    )
