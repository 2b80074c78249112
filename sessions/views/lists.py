"""Views that list, create and update sessions."""

from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from django.views.decorators.vary import vary_on_headers

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import DeskError
from sessions import permissions, samples, session_updates
from sessions.catalog import discovery, listing, read_marks
from sessions.delivery import sending
from sessions.forms.lists import NewSessionForm, SessionListForm, UpdateSessionForm
from sessions.models import Session
from sessions.transcript.session_list import build_session_list, get_suggested_directories
from sessions.views.decorators import add_notification, build_redirect, session_view
from sessions.views.panes import render_about_pane


@require_GET
@vary_on_headers("HX-Request")
def list_sessions(request: AuthenticatedRequest) -> HttpResponse:
    user, query = request.user, SessionListForm(request.GET).get_query()
    workspaces = listing.get_workspaces(user)
    session_list = build_session_list(user, query, workspaces)
    context: dict[str, Any] = {
        "session_list": session_list,
        "is_sidebar": False,
        "workspaces": tuple(
            workspace
            for workspace in workspaces
            if workspace.session_count or workspace.cwd == query.cwd
        ),
        "unindexed_count": listing.count_unindexed_sessions(user),
    }
    if not session_list.groups:
        context["has_archived_sessions"] = listing.has_archived_sessions(user, query.cwd)
    if permissions.can_view_dsh_home(user):
        context["dsh_home"] = settings.DSH_HOME
        context["store_warnings"] = discovery.get_store_warnings(settings.DSH_HOME)
    partial_name = "#refresh" if request.htmx else ""
    return render(request, f"sessions/session_list.html{partial_name}", context)


@require_GET
def show_sidebar(request: AuthenticatedRequest) -> HttpResponse:
    session_list = build_session_list(request.user, SessionListForm(request.GET).get_query())
    context = {"session_list": session_list, "is_sidebar": True}
    return render(request, "sessions/session_groups.html", context)


@require_http_methods(["GET", "POST"])
def create_session(request: AuthenticatedRequest) -> HttpResponse:
    cwd = NewSessionForm(request.POST or request.GET).get_cleaned_data()["cwd"]
    creation_error = None
    if request.method == "POST":
        try:
            return redirect(sending.create_session(request.user, cwd))
        except DeskError as error:
            creation_error = error
    directories = get_suggested_directories(request.user)
    context = {
        "cwd": cwd or next(iter(directories), ""),
        "directories": directories,
        "error": creation_error,
    }
    status = 400 if creation_error else 200
    return render(request, "sessions/new_session.html", context, status=status)


@require_POST
def open_samples(request: AuthenticatedRequest) -> HttpResponse:
    return build_redirect(request, samples.install_samples(request.user).get_absolute_url())


@session_view("POST")
def update_session(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    fields = UpdateSessionForm(request.POST).get_cleaned_data()
    session_updates.update_session(request.user, session, **fields)
    if not request.htmx:
        return redirect(f"{session.get_absolute_url()}?pane=about")
    # Only the pane is replaced, so the transcript keeps its scroll position. The heading and the
    # sidebar are updated by the session's "changed" event.
    response = render_about_pane(request, session)
    return response if fields["name"] is None else add_notification(response, gettext("Renamed."))


@session_view("POST")
def mark_read(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    read_marks.mark_read(request.user, session)
    return HttpResponse(status=204)
