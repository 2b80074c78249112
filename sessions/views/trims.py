"""The Trim tool of the Context pane."""

from django.http import HttpResponse
from django.shortcuts import render

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import DeskError
from sessions.forms.editing import validate_form
from sessions.forms.trims import BudgetForm, TrimForm
from sessions.models import Session
from sessions.projection import trim_reports, trims
from sessions.views.decorators import session_view
from sessions.views.edit_pane import render_pane


@session_view("GET", "POST")
def trim_context(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """GET renders the budget form and its proposal. POST stages the selected lines."""
    if request.method != "POST":
        return _render_proposal(request, session)
    try:
        fields = validate_form(TrimForm, request.POST)
        trims.stage_trim(
            request.user, session, fields["max_tokens"], fields["line"] or (), fields["digest"]
        )
    except DeskError as error:
        return render_pane(request, session, error=error)
    return render_pane(request, session)


def _render_proposal(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    form = BudgetForm(request.GET)
    context = {"session": session, "form": form, "raw_budget": request.GET.get("max_tokens")}
    if form.is_valid():
        try:
            offer = trims.build_trim_offer(request.user, session, form.cleaned_data["max_tokens"])
        except DeskError as error:  # the staged changes are invalid
            context["error"] = error
        else:
            context |= {"offer": offer, "groups": trim_reports.group_lines(offer.proposal)}
    return render(request, "sessions/panes/trim.html", context)
