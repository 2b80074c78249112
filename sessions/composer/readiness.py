"""Detects the tools and input modalities that the next turn will not have."""

import hashlib

from django.core.cache import cache

from citedproxy import connection as cited
from config.rpc import run_in_agent_process
from sessions.agent.bridge_schemas import ModelInfo
from sessions.agent.providers import ProviderConfig
from sessions.agent.run_manager import run_manager
from sessions.log.events import Route
from sessions.log.reader import Log
from sessions.models import Session

MODALITY_CACHE_SECONDS = 24 * 60 * 60


def find_missing_tools(session: Session, log: Log) -> list[str]:
    """Return the tools that the session's last request offered, and Desk's runtime will not."""
    previous_tools = log.read_request_header().tools
    if isinstance(previous_tools, str) or not previous_tools:
        return []
    available_names = list_available_tools(session, log)
    return [tool.name for tool in previous_tools if tool.name not in available_names]


def list_available_tools(session: Session, log: Log) -> set[str]:
    return _query_tool_names(session, log.outline.settings.preset)


@run_in_agent_process
def _query_tool_names(session: Session, preset: str | None) -> set[str]:
    runtime_pool = run_manager.get_runtime_pool(session.home.directory)
    with runtime_pool.lease_runtime(use_presets=bool(preset)) as runtime:
        runtime.bridge.register_tools(cited.get_tool_definitions())
        available_names = set(runtime.bridge.list_tool_names(preset))
    if preset and "subagent" in available_names:
        # A preset restores this tool from the session's log, which the probed agent does not have.
        available_names.add("list_subagent_models")
    return available_names


@run_in_agent_process
def list_runtime_models(session: Session, *, use_presets: bool | None = None) -> list[ModelInfo]:
    runtime_pool = run_manager.get_runtime_pool(session.home.directory)
    with runtime_pool.lease_runtime(use_presets=use_presets) as runtime:
        return runtime.bridge.list_models()


def can_read_images(
    session: Session, log: Log, route: Route, provider_config: ProviderConfig
) -> bool:
    """Return whether the runtime sends images to `route`, instead of a text placeholder.

    The answer is cached by provider configuration, so that viewing a page rarely starts a runtime.
    """

    def query_image_support() -> bool:
        models = list_runtime_models(session, use_presets=bool(log.outline.settings.preset))
        image_support = {
            model.id: model.accepts_images for model in models if model.provider == route.provider
        }
        # An unlisted model is text-only. A provider with no key lists none, so nothing is known.
        return not image_support or image_support.get(route.model, False)

    digest = hashlib.sha256(ascii((route, vars(provider_config))).encode()).hexdigest()
    return bool(
        cache.get_or_set(f"image-input-{digest}", query_image_support, MODALITY_CACHE_SECONDS)
    )
