"""Views that save and send the composer's draft."""

from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.translation import gettext

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import DeskError
from sessions.composer import draft_sync, drafts, receipts
from sessions.delivery import submitting
from sessions.forms.composer import DraftForm, SendForm
from sessions.models import Session
from sessions.transcript.composer_context import ErrorNotice, render_chips
from sessions.views.decorators import session_view


@session_view("POST")
def save_draft(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Save the draft, or with `resolve` return whether that draft's submission was accepted.

    The response includes `contents` if the saved draft differs from the posted one.
    """
    form = DraftForm(request.POST)
    fields, posted_message = form.get_cleaned_data(), form.get_message()
    if fields["resolve"]:
        is_accepted = receipts.resolve_submission(
            request.user, session, posted_message, fields["revision"]
        )
        return JsonResponse({"accepted": is_accepted})
    try:
        message, revision = draft_sync.sync_draft(
            request.user,
            session,
            posted_message,
            fields["revision"],
            fields["keep"],
            fields["bases"],
            is_new=fields["is_new"],
        )
    except drafts.DraftConflictError as error:
        return _render_error(request, session, error)
    if message == posted_message:
        return JsonResponse({"revision": revision})
    contents = {"text": message.text, "chips": render_chips(request, session, message.chips)}
    return JsonResponse({"revision": revision, "contents": contents})


@session_view("POST")
def send_draft(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    form = SendForm(request.POST)
    fields = form.get_cleaned_data()
    try:
        result = submitting.submit_draft(
            request.user,
            session,
            form.get_message(),
            fields["revision"],
            recovery=submitting.Recovery(fields["way"], fields["cwd"]),
            steer=fields["steer"],
            allow_text=fields["as_message"],
        )
    except drafts.DraftConflictError as error:
        return _render_error(request, session, error)
    if result.error:
        response = _render_error(request, session, result.error)
        response["Draft-Revision"] = "" if result.revision is None else result.revision
        return response
    body: dict[str, object] = {"revision": result.revision}
    if result.is_duplicate:
        body["duplicate"] = True
    if result.is_compaction:
        body["opensContext"] = True
    if result.new_session:
        body["url"] = result.new_session.get_absolute_url()
    if result.command_result:
        body["commandResult"] = result.command_result
    if result.warning:
        body["warning"] = result.warning.translate_message(gettext)
    return JsonResponse(body)


def _render_error(
    request: AuthenticatedRequest, session: Session, error: DeskError
) -> HttpResponse:
    context = {"session": session, "notice": ErrorNotice(error, is_alert=True)}
    return render(request, "sessions/composer.html#error-notice", context, status=error.status)
