"""Warnings above the composer about the tools, image input and checkpoint that the next turn will not have."""

from contextlib import suppress

from django.http import HttpResponse
from django.shortcuts import render

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import AgentUnavailableError, DeskError
from sessions import permissions
from sessions.agent.providers import OFFICIAL_PROVIDER, read_provider_config
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.checkpoints import forecast
from sessions.composer import preconditions, readiness
from sessions.forms.runs import ReadinessForm
from sessions.log.reader import Log
from sessions.models import Endpoint, Session, Upload
from sessions.views.decorators import session_view


@session_view("GET")
def show_readiness(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Render the warnings. The composer requests this on focus, which prestarts the runtime.

    With `images`, a list of the draft's upload ids, render the image warning instead.
    """
    log, missing_tools, checkpoint_error = open_log(session), [], None
    upload_ids = ReadinessForm(request.GET).get_cleaned_data()["images"]
    if upload_ids is not None:
        return _render_image_warning(request, session, log, upload_ids)
    can_send = not preconditions.get_send_error(request.user, session, log.outline)
    if can_send and not run_manager.has_run(session):
        with suppress(AgentUnavailableError):  # the composer reports it when sending
            missing_tools = readiness.find_missing_tools(session, log)
        checkpoint_error = forecast.predict_checkpoint_error(log.outline)
    context = {"missing_tools": missing_tools, "checkpoint_error": checkpoint_error}
    return render(request, "sessions/readiness.html", context)


def _render_image_warning(
    request: AuthenticatedRequest, session: Session, log: Log, upload_ids: list[int]
) -> HttpResponse:
    images = Upload.objects.filter(owner=request.user, pk__in=upload_ids).exclude(media_type="")
    context: dict[str, object] = {}
    can_run = permissions.can_run_agent(request.user)
    with suppress(DeskError):  # the composer reports an unusable provider or runtime when sending
        provider_config = read_provider_config()
        route = preconditions.get_selected_route(session, log.outline)
        if not route or route.provider not in provider_config.providers:
            route = provider_config.default_route  # the route of the "Use that model" button
        if (
            route
            and can_run
            and not readiness.can_read_images(session, log, route, provider_config)
        ):
            endpoints = Endpoint.objects.exclude(name=OFFICIAL_PROVIDER)
            context = {
                "session": session,
                "model": route.model,
                "image_names": images.order_by("pk").values_list("name", flat=True),
                "is_endpoint": endpoints.filter(name=route.provider).exists(),
            }
    return render(request, "sessions/readiness.html#images", context)
