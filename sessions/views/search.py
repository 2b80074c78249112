"""Views that search across sessions, and within one."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET
from django.views.decorators.vary import vary_on_headers

from config.accounts.middleware import AuthenticatedRequest
from sessions.catalog import listing
from sessions.catalog.logs import open_log
from sessions.forms.search import SearchForm
from sessions.log.outline import MESSAGE_KINDS
from sessions.models import Session
from sessions.search import queries
from sessions.transcript import panes
from sessions.transcript.search_results import build_search_page
from sessions.views.decorators import session_view

MAX_WORKSPACE_CHOICES = 200


@require_GET
@vary_on_headers("HX-Request")
def search_sessions(request: AuthenticatedRequest) -> HttpResponse:
    user, form = request.user, SearchForm(request.GET)
    search_page = build_search_page(user, form.get_query())
    if request.htmx:
        return render(request, "sessions/search.html#results", {"search_page": search_page})
    context = {
        "form": form,
        "search_page": search_page,
        "kinds": (*MESSAGE_KINDS, "title"),
        "workspaces": listing.get_workspaces(user)[:MAX_WORKSPACE_CHOICES],
        "models": tuple(queries.get_tag_values("model", user)),
        "tools": tuple(queries.get_tag_values("tool", user)),
    }
    return render(request, "sessions/search.html", context)


@session_view("GET")
def show_find_pane(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    search_page = build_search_page(request.user, SearchForm(request.GET).get_query(session))
    context = {"session": session, "pane": "find", "search_page": search_page}
    if request.htmx.target == "search-results":
        return render(request, "sessions/search.html#results", context)
    outline = open_log(session).outline
    context |= {"outline": outline, "page": panes.build_contents_page(outline, None)}
    return render(request, "sessions/panes/find.html", context)
