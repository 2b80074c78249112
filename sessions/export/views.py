from django.http import HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.utils.translation import gettext
from django_htmx.http import trigger_client_event

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import DeskError
from config.server.errors import render_error
from sessions.export.builder import build_export
from sessions.export.exporting import export_session, validate_options
from sessions.export.forms import ExportForm
from sessions.models import Session
from sessions.views.decorators import session_view

MAX_LISTED_FINDINGS = 500


@session_view("GET")
def download_export(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Respond with the file. The pane's htmx request only validates, and then starts a download."""
    try:
        options = ExportForm(request.GET).get_options()
        if request.htmx:
            validate_options(session, options)
            detail = {"url": request.get_full_path()}
            return trigger_client_event(HttpResponse(status=204), "desk:download", detail)
        export_file = export_session(request.user, session, options)
    except DeskError as error:
        if request.htmx:
            return _render_preview_error(request, session, error)
        back_url = f"{session.get_absolute_url()}?pane=about"
        message = error.translate_message(gettext)
        return render_error(request, message, error.status, back_url=back_url)
    headers = {
        "Content-Type": f"{export_file.media_type}; charset=utf-8",
        "Content-Disposition": content_disposition_header(True, export_file.name),
        "Cache-Control": "no-store",
    }
    return HttpResponse(export_file.content, headers=headers)


@session_view("GET")
def preview_masking(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    options = ExportForm(request.GET).get_options()
    try:
        _, findings = build_export(
            request.user, session, options.raw_turn_range, unmasked_ids=options.unmasked_ids
        )
    except DeskError as error:
        return _render_preview_error(request, session, error)
    masked_count = 0 if options.keep_secrets else sum(finding.is_masked for finding in findings)
    context = {
        "session": session,
        "findings": findings[:MAX_LISTED_FINDINGS],
        "unlisted_count": max(len(findings) - MAX_LISTED_FINDINGS, 0),
        "masked_count": masked_count,
        "unmasked_count": len(findings) - masked_count,
    }
    return render(request, "export/preview.html", context)


def _render_preview_error(
    request: AuthenticatedRequest, session: Session, error: DeskError
) -> HttpResponse:
    return render(request, "export/preview.html", {"session": session, "error": error}, status=400)
