"""Controls for the agent: stop, approvals, waiting messages, and the options of later turns."""

from django.http import HttpResponse
from django.shortcuts import render

from config.accounts.middleware import AuthenticatedRequest
from sessions import permissions
from sessions.agent.providers import read_provider_config
from sessions.catalog.logs import open_log
from sessions.composer import outbox, preconditions
from sessions.delivery import run_control, sending, submitting
from sessions.forms.runs import AnswerForm, RequestIdForm, RunOptionsForm, WaitingMessageForm
from sessions.models import Session
from sessions.views.decorators import session_view


@session_view("POST")
def stop_run(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    run_control.stop_run(request.user, session)
    return HttpResponse(status=204)


@session_view("POST")
def answer_request(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    request_id = RequestIdForm(request.POST).get_cleaned_data()["request"]
    agent_request = run_control.get_pending_request(request.user, session, request_id)
    answer = AnswerForm(request.POST, agent_request.questions).build_answer()
    run_control.answer_request(request.user, session, agent_request, answer)
    return HttpResponse(status=204)


@session_view("POST")
def update_waiting_message(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Send a waiting message immediately if `now` is set, and otherwise restore it to the draft."""
    form = WaitingMessageForm(request.POST)
    user_messages = outbox.get_waiting_messages(request.user, session)
    outgoing = form.is_valid() and user_messages.filter(pk=form.cleaned_data["message"]).first()
    if not outgoing:
        raise outbox.MessageNotWaitingError
    if form.cleaned_data["now"]:
        sending.send_outgoing(session, outgoing, steer=True)
        return HttpResponse(status=204)
    submitting.restore_to_draft(session, outgoing)
    return HttpResponse(headers={"HX-Refresh": "true"})


@session_view("GET", "POST")
def edit_run_options(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Show or save the model, its effort, and the permission mode."""
    permissions.require_agent_permission(permissions.can_change_run_options(request.user, session))
    outline, provider_config = open_log(session).outline, read_provider_config()
    models = run_control.list_available_models(session, provider_config)
    previous_route = preconditions.get_selected_route(session, outline)
    if request.method == "POST":
        form = RunOptionsForm(request.POST, models)
        values = form.get_cleaned_data()
        run_control.set_run_options(
            request.user,
            session,
            route=form.build_route(),
            permission=values["permission"],
            reset_trusted_tools=values["distrust"],
        )
    route = preconditions.get_selected_route(session, outline) or provider_config.default_route
    models_by_route = {(model.provider, model.id): model for model in models}
    context = {
        "session": session,
        "models": models,
        "route": route,
        "selected_model": route and models_by_route.get((route.provider, route.model)),
        "has_route_changed": route != (previous_route or provider_config.default_route),
        "permission": preconditions.get_permission_mode(session, outline),
        "trusted_tools": run_control.list_trusted_tools(session),
    }
    return render(request, "sessions/options.html", context)
