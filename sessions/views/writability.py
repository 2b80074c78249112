"""Updates the composer's error notice with the checks that are too slow for a page render."""

import hashlib

from django.http import HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import DeskError
from sessions.catalog.logs import open_log
from sessions.composer import writability
from sessions.forms.composer import WritabilityForm
from sessions.models import Session
from sessions.transcript.composer_context import ErrorNotice, build_composer_context
from sessions.transcript.rows import Transcript
from sessions.views.decorators import session_view


@session_view("GET")
def show_writability(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Respond with the current notice. The page requests this on load and on window focus.

    The parameter `error_digest` identifies the error that the page shows. An unchanged notice is not
    replaced, since the click that focuses the window may be on its button.
    """
    displayed_digest = WritabilityForm(request.GET).get_cleaned_data()["error_digest"]
    error = writability.find_write_error(request.user, session)
    error_digest = _compute_digest(error) if error else ""
    if error_digest == displayed_digest:
        return HttpResponse(status=204)
    notice = build_composer_context(Transcript(request.user, session, open_log(session))).notice
    if notice and notice.recovery_action == "directory":
        # That notice offers a fork already, and replacing it would discard the typed `cwd`.
        return HttpResponse(status=204)
    context = {
        "session": session,
        "notice": ErrorNotice(error) if error else notice,
        "error_digest": error_digest,
    }
    return render(request, "sessions/writability.html", context)


def _compute_digest(error: DeskError) -> str:
    message_bytes = error.translate_message(gettext).encode(errors="replace")
    return hashlib.sha256(message_bytes).hexdigest()[:16]
