"""Views that estimate, start, stream and stop the rerun of a past request."""

from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from django.http import HttpResponse
from django.shortcuts import render
from django_htmx.http import replace_url

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import AgentUnavailableError, DeskError
from sessions import permissions
from sessions.agent.providers import read_provider_config
from sessions.delivery import rerunning, run_control
from sessions.editing.past_requests import UnanswerableRequestError
from sessions.forms.requests import RerunActionForm, RerunForm
from sessions.models import Session
from sessions.transcript.replies import list_call_parts
from sessions.usage.background_calls import CallNotFoundError
from sessions.usage.estimates import estimate_cost
from sessions.views.decorators import build_redirect, session_view
from sessions.views.requests import get_request_url

TEMPLATE = "sessions/requests/rerun.html"


@session_view("GET", "POST")
def edit_rerun(request: AuthenticatedRequest, session: Session, number: int) -> HttpResponse:
    """Show the form with its estimate, or start the rerun."""
    permissions.require_agent_permission(rerunning.can_rerun(request.user, session))
    if "options" in request.GET:
        return _render_model_options(request, session)
    if request.method != "POST":
        return render(request, f"{TEMPLATE}#form", _build_form_context(request, session, number))
    form = RerunForm(request.POST)
    rerun = rerunning.start_rerun(
        request.user,
        session,
        number,
        route=form.build_route(),
        includes_changes=form.get_cleaned_data()["context"] == "changed",
    )
    parameters = dict(parse_qsl(urlsplit(request.htmx.current_url or "").query))
    query = urlencode(parameters | {"rerun": rerun.call.id})
    page_url = f"{get_request_url(session, number)}?{query}"
    if not request.htmx:
        return build_redirect(request, page_url)
    return replace_url(_render_reply(request, session, number, rerun), page_url)


@session_view("GET", "POST")
def show_reply(
    request: AuthenticatedRequest, session: Session, number: int, call_id: str
) -> HttpResponse:
    """Show the reply so far. A POST stops it, or continues from it in a fork."""
    if request.method == "POST":
        if RerunActionForm(request.POST).get_cleaned_data()["fork"]:
            fork = rerunning.continue_in_fork(request.user, session, number, call_id)
            return build_redirect(request, fork.get_absolute_url())
        rerunning.stop_rerun(request.user, session, number, call_id)
        return HttpResponse(status=204)
    try:
        rerun = rerunning.read_rerun(request.user, session, number, call_id)
    except (CallNotFoundError, AgentUnavailableError) as error:
        return render(request, f"{TEMPLATE}#expired", {"error": error})
    return _render_reply(request, session, number, rerun, is_poll="poll" in request.GET)


def _build_form_context(
    request: AuthenticatedRequest, session: Session, number: int
) -> dict[str, Any]:
    form, user = RerunForm(request.GET), request.user
    route, choice = form.build_route(), form.get_cleaned_data()["context"]
    context: dict[str, Any] = {"url": get_request_url(session, number)}
    try:
        rerun = rerunning.prepare_rerun(user, session, number, route=route)
    except UnanswerableRequestError as error:
        return context | {"error": error}
    provider_config = read_provider_config()
    try:
        changed_rerun = rerunning.prepare_rerun(
            user, session, number, route=route, includes_changes=True
        )
        context["change_count"] = changed_rerun.change_count
        if changed_rerun.change_count and choice != "original":
            rerun = changed_rerun
    except DeskError as error:
        context["changes_error"] = error
    is_configured = rerun.route.provider in provider_config.providers
    if route := rerun.route if is_configured else provider_config.default_route:
        context["model_name"] = f"{route.provider}/{route.model}"
        output_tokens = rerun.request.output_tokens
        context["cost"] = estimate_cost(route.model, rerun.input_tokens, 0, output_tokens)
    return context | {"rerun": rerun}


def _render_model_options(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Render the list apart from the form, because it may have to wait for a runtime to start."""
    model_name = RerunForm(request.GET).get_cleaned_data()["model"]
    models = run_control.list_available_models(session, read_provider_config())
    names = dict.fromkeys([*(model.qualified_name for model in models), model_name])
    return render(request, f"{TEMPLATE}#options", {"names": names, "model_name": model_name})


def _render_reply(
    request: AuthenticatedRequest,
    session: Session,
    number: int,
    rerun: rerunning.RerunProgress,
    *,
    is_poll: bool = False,
) -> HttpResponse:
    call = rerun.call
    context = {
        "url": f"{get_request_url(session, number)}rerun/{call.id}/",
        "rerun": rerun,
        "is_running": call.is_running,
        "parts": list_call_parts(call),
    }
    if is_poll and call.is_running:  # Stop is outside this fragment, so that it keeps the focus
        return render(request, f"{TEMPLATE}#stream", context)
    if token_counts := call.token_counts:
        context["cost"] = estimate_cost(call.model, *token_counts)
    response = render(request, f"{TEMPLATE}#reply", context)
    response["HX-Retarget"], response["HX-Reswap"] = "#rerun-reply", "innerHTML"
    return response
