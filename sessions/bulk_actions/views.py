"""Views that archive, export or delete the selected sessions."""

from django.http import FileResponse, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from django_htmx.http import trigger_client_event

from config.accounts.middleware import AuthenticatedRequest
from config.accounts.models import User
from config.core.errors import DeskError
from sessions import permissions, session_updates
from sessions.bulk_actions import deleting, exporting
from sessions.bulk_actions.forms import SelectionForm
from sessions.models import Session


@require_POST
def archive_sessions(request: AuthenticatedRequest) -> HttpResponse:
    form = SelectionForm(request.POST)
    for session in _get_own_sessions(request.user, form):
        session_updates.update_session(
            request.user, session, archived=form.cleaned_data["archived"]
        )
    return trigger_client_event(HttpResponse(status=204), "desk:selection-done")


@require_GET
def export_sessions(request: AuthenticatedRequest) -> HttpResponseBase:
    sessions = SelectionForm(request.GET).get_sessions(request.user)
    return FileResponse(
        exporting.export_sessions(request.user, sessions),
        as_attachment=True,
        filename="dsh-sessions.zip",
        headers={"Cache-Control": "no-store"},
    )


@require_http_methods(["GET", "POST"])
def delete_sessions(request: AuthenticatedRequest) -> HttpResponse:
    """Ask for confirmation on GET. After a POST, show only the sessions that were not deleted."""
    user, errors = request.user, dict[Session, DeskError]()
    form = SelectionForm(request.POST if request.method == "POST" else request.GET)
    subagents_by_session = _list_subagents(_get_own_sessions(user, form))
    if request.method == "POST":
        if not (errors := deleting.delete_sessions(user, list(subagents_by_session))):
            return redirect("sessions")
        subagents_by_session = {session: subagents_by_session[session] for session in errors}
    context = {
        "entries": list(subagents_by_session.items()),
        "is_permanent": any(map(deleting.is_deletion_permanent, subagents_by_session)),
        "errors": list(errors.values()),
    }
    return render(request, "bulk_actions/delete.html", context, status=409 if errors else 200)


def _get_own_sessions(user: User, form: SelectionForm) -> list[Session]:
    sessions = form.get_sessions(user)
    for session in sessions:
        permissions.require_owner(user, session)
    return sessions


def _list_subagents(sessions: list[Session]) -> dict[Session, list[Session]]:
    """Map each of `sessions` to its subagents, and omit those that are subagents of another."""
    subagents_by_session = {session: session.get_subagents() for session in sessions}
    subagents = set().union(*subagents_by_session.values())
    return {
        session: members
        for session, members in subagents_by_session.items()
        if session not in subagents
    }
