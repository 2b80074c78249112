"""Views for the read-only side panes: Contents, Sources and About."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from config.accounts.middleware import AuthenticatedRequest
from sessions import permissions
from sessions.catalog.logs import open_log
from sessions.forms.lists import AboutPaneForm
from sessions.forms.transcript import ContentsPaneForm
from sessions.log.outline import Outline
from sessions.models import Session
from sessions.transcript import panes
from sessions.usage.report import get_session_usage
from sessions.views.decorators import session_view


@session_view("GET")
def show_contents_pane(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    form, outline = ContentsPaneForm(request.GET), open_log(session).outline
    page = panes.build_contents_page(outline, form.get_cleaned_data()["last"])
    if form.is_fragment_request:
        context = {"session": session, "page": page}
        return render(request, "sessions/panes/contents.html#entries", context)
    return _render_pane(request, "contents", session, outline, page=page)


@session_view("GET")
def show_sources_pane(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    log = open_log(session)
    return _render_pane(request, "sources", session, log.outline, calls=panes.list_cited_calls(log))


@session_view("GET")
def show_about_pane(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    if AboutPaneForm(request.GET).get_cleaned_data()["subagents"]:
        context = {"nodes": panes.list_subagent_nodes(request.user, session)}
        return render(request, "sessions/panes/about.html#lineage-nodes", context)
    return render_about_pane(request, session)


def render_about_pane(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    user, log = request.user, open_log(session)
    return _render_pane(
        request,
        "about",
        session,
        log.outline,
        is_owner=permissions.is_owner(user, session),
        session_usage=get_session_usage(user, session),
        lineage=panes.build_lineage(user, session),
    )


def _render_pane(
    request: AuthenticatedRequest,
    pane_name: str,
    session: Session,
    outline: Outline,
    **extra_context: Any,
) -> HttpResponse:
    context = {"session": session, "outline": outline, "pane": pane_name, **extra_context}
    return render(request, f"sessions/panes/{pane_name}.html", context)
