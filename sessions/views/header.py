"""The view for the totals in a session's header."""

from contextlib import suppress

from django.http import HttpResponse
from django.shortcuts import render

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import DeskError
from sessions.catalog.logs import open_log
from sessions.checkpoints.changes import get_session_changes
from sessions.models import Session
from sessions.usage.report import get_session_usage
from sessions.views.decorators import session_view


@session_view("GET")
def show_totals(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    context = {"session": session, "usage": get_session_usage(request.user, session).totals}
    with suppress(DeskError):  # the page reports an unreadable log
        context["changes"] = get_session_changes(request.user, session, open_log(session))
    return render(request, "sessions/header.html#totals", context)
