"""Views that hand off to a new session, and that generate the summary for that or for a draft."""

from dataclasses import replace

from django.http import HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import ConflictError, DeskError, gettext_noop
from sessions import permissions
from sessions.catalog.logs import open_log
from sessions.forms.context_pane import get_selected_items
from sessions.forms.pins import HandoffForm, HandoffSummaryForm
from sessions.log.pins import get_pins
from sessions.models import Session
from sessions.projection import handoff, handoff_summaries
from sessions.transcript.handoff_page import list_message_choices
from sessions.views.decorators import build_redirect, session_view


@session_view("GET", "POST")
def hand_off_session(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """GET renders the form, or with `before` only earlier messages. POST creates the session."""
    log = open_log(session)
    error: DeskError | None = None
    form = HandoffForm(request.POST if request.method == "POST" else request.GET)
    options, fields, pins = form.get_options(), form.get_cleaned_data(), get_pins(log.outline)
    before, editor = fields["before"], handoff_summaries.SummaryState(options.summary)
    if fields["call"]:
        editor = handoff_summaries.read_summary(request.user, session, fields["call"])
        error = ConflictError(gettext_noop("Wait for the summary, or stop it."))
    elif request.method == "POST":
        try:
            child = handoff.hand_off_session(request.user, session, options)
        except DeskError as handoff_error:
            error = handoff_error
        else:
            return build_redirect(request, child.get_absolute_url())
    else:
        has_pane_selection = "rows" in request.GET or "groups" in request.GET
        pane_items = get_selected_items(log, request.GET) if has_pane_selection else []
        options = replace(
            options,
            title=gettext("%(title)s (continued)") % {"title": session},
            cwd=session.cwd,
            pin_ids={pin.id for pin in pins},
            item_ids=options.item_ids | {item.id for item in pane_items},
        )
    context = {
        "session": session,
        "options": options,
        "pins": pins,
        "page": list_message_choices(log.outline, options.item_ids, before),
        "editor": editor,
        "instructions": fields["instructions"],
        "error": error,
    }
    template_name = "sessions/handoff.html" if before is None else "sessions/handoff.html#messages"
    return render(request, template_name, context, status=error.status if error else 200)


@session_view("GET", "POST")
def generate_summary(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """POST starts or stops the model call. GET polls it, or with no `call` renders the dialog."""
    permissions.require_agent_permission(permissions.can_change_run_options(request.user, session))
    is_post = request.method == "POST"
    fields = HandoffSummaryForm(request.POST if is_post else request.GET).get_cleaned_data()
    user, partial_name = request.user, "editor"
    if fields["call"]:
        is_stopping = is_post and fields["stop"]
        editor = handoff_summaries.read_summary(user, session, fields["call"], stop=is_stopping)
    elif is_post:
        editor = handoff_summaries.start_summary(
            user, session, fields["instructions"], fields["summary"]
        )
    else:
        editor, partial_name = handoff_summaries.SummaryState(), "dialog"
    context = {"session": session, "editor": editor}
    return render(request, f"sessions/handoff_summary.html#{partial_name}", context)
