"""Views of the Changes pane."""

from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from config.accounts.middleware import AuthenticatedRequest
from sessions.catalog.logs import open_log
from sessions.checkpoints import retention
from sessions.forms.changes import ChangesPaneForm
from sessions.models import Session
from sessions.transcript import changes_pane
from sessions.views.decorators import add_notification, session_view

TEMPLATE_NAME = "sessions/panes/changes.html"


@session_view("GET")
def show_changes_pane(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Render the pane or, with `start`, only the next page of its files."""
    return _render_pane(request, session, **ChangesPaneForm(request.GET).get_cleaned_data())


@session_view("GET")
def show_file_diff(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    fields = ChangesPaneForm(request.GET).get_cleaned_data()
    entry = changes_pane.build_file_entry(request.user, session, open_log(session), **fields)
    return render(request, "sessions/panes/changed_file.html#diff", {"entry": entry})


@session_view("POST")
def clear_checkpoints(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    retention.clear_session(request.user, session)
    return add_notification(_render_pane(request, session), _("Checkpoints cleared."))


def _render_pane(
    request: AuthenticatedRequest,
    session: Session,
    turn: int | None = None,
    path: str = "",
    start: int = 0,
) -> HttpResponse:
    log = open_log(session)
    context = {
        "session": session,
        "outline": log.outline,
        "pane": "changes",
        "pane_state": urlencode(
            {key: value for key, value in (("turn", turn), ("path", path)) if value}
        ),
        "view": changes_pane.build_changes_pane(
            request.user, session, log, turn, start=start, path=path
        ),
    }
    return render(request, f"{TEMPLATE_NAME}#files" if start else TEMPLATE_NAME, context)
