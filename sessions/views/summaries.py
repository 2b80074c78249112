"""Views that request a summary, stream and edit it, and stage the undoing of a compaction."""

from collections.abc import Callable
from functools import wraps

from django.http import HttpResponse
from django.shortcuts import render
from django_htmx.http import reselect, reswap, retarget

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import DeskError
from sessions import permissions
from sessions.agent.providers import read_provider_config
from sessions.catalog.logs import open_log
from sessions.delivery import run_control
from sessions.forms.context_pane import get_selected_items
from sessions.forms.summaries import SummaryForm, SummaryTextForm, UncompactionForm
from sessions.models import Session
from sessions.projection import staged_ranges, summarizing
from sessions.views.decorators import session_view
from sessions.views.edit_pane import render_pane

TEMPLATE = "sessions/summaries.html"

type PaneAction = Callable[[AuthenticatedRequest, Session], None]


def _respond_with_pane(
    action: PaneAction,
) -> Callable[[AuthenticatedRequest, Session], HttpResponse]:
    """Return a view that performs `action`, and renders the Context pane with any error."""

    @wraps(action)
    def perform_action(request: AuthenticatedRequest, session: Session) -> HttpResponse:
        try:
            action(request, session)
        except permissions.PermissionDeniedError:
            raise
        except DeskError as error:
            return render_pane(request, session, error=error)
        return render_pane(request, session)

    return perform_action


@session_view("POST")
@_respond_with_pane
def start_summary(request: AuthenticatedRequest, session: Session) -> None:
    summarizing.require_permission(request.user, session)
    fields = SummaryForm(request.POST).get_cleaned_data()
    first_turn, last_turn = 1 if fields["first"] is None else fields["first"], fields["last"]
    if fields["selection"]:
        log = open_log(session)
        first_turn, last_turn = log.outline.get_turn_range(get_selected_items(log, request.POST))
    route = summarizing.parse_route(fields["model"]) if fields["model"] else None
    summary_request = summarizing.prepare_summary(
        request.user, session, first_turn, last_turn, fields["instructions"], route
    )
    summarizing.start_summary(request.user, session, summary_request)


@session_view("POST")
@_respond_with_pane
def compact_session(request: AuthenticatedRequest, session: Session) -> None:
    summarizing.start_compaction(request.user, session)


@session_view("GET", "POST")
def show_summary_call(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Render the summary so far, or the pane once the call has ended. POST stops the call."""
    if request.method == "POST":
        summarizing.discard_summary_call(request.user, session)
    progress = summarizing.read_summary_progress(request.user, session)
    if progress and progress.call.is_running:
        return render(request, f"{TEMPLATE}#stream", {"session": session, "summary_call": progress})
    response = render_pane(request, session)
    if request.method == "POST":
        return response
    # Only the body, since replacing the pane would take the focus from the composer.
    return reswap(retarget(reselect(response, ".pane-body"), "#pane .pane-body"), "outerHTML")


@session_view("GET")
def list_summary_models(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    summarizing.require_permission(request.user, session)
    models = run_control.list_available_models(session, read_provider_config())
    return render(request, f"{TEMPLATE}#models", {"models": models})


@session_view("POST")
def update_summary(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Save the text of a staged summary. An error is plain text, so that the editor is kept."""
    fields = SummaryTextForm(request.POST).get_cleaned_data()
    staged_ranges.update_summary(
        request.user, session, fields["change"], fields["text"], fields["revision"]
    )
    return render_pane(request, session)


@session_view("POST")
@_respond_with_pane
def stage_uncompaction(request: AuthenticatedRequest, session: Session) -> None:
    fields = UncompactionForm(request.POST).get_cleaned_data()
    staged_ranges.stage_uncompaction(request.user, session, fields["summary"])
