"""Views that create chips from selections, pastes, mentions and uploads."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_http_methods

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import DeskError
from quotes import markers
from sessions.catalog.logs import open_log
from sessions.composer import folding, passages, uploads
from sessions.delivery import carrying
from sessions.forms.chips import (
    CopyChipForm,
    DestinationsForm,
    PasteForm,
    QuoteForm,
    QuoteMarksForm,
    UploadForm,
)
from sessions.models import Session
from sessions.transcript import destinations, quote_marks
from sessions.transcript.composer_context import render_chips
from sessions.transcript.rows import Transcript
from sessions.transcript.selections import quote_selection
from sessions.views.decorators import build_redirect, session_view


@session_view("GET", "POST")
def quote_passage(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """POST returns a chip for a selection or a summary. GET lists the quoted passages."""
    if request.method != "POST":
        fields = QuoteMarksForm(request.GET).get_cleaned_data()
        result = quote_marks.find_marks(request.user, session, **fields)
        return render(request, "sessions/quote_marks.html", {"session": session, "result": result})
    form = QuoteForm(request.POST)
    fields = form.get_cleaned_data()
    if fields["summary_of"] is not None:
        source = get_object_or_404(
            Session.objects.visible_to(request.user), pk=fields["summary_of"]
        )
        chip = passages.create_summary_chip(source, fields["text"])
    else:
        chip = form.get_document_chip() or quote_selection(
            Transcript(request.user, session, open_log(session)), form.get_selection()
        )
    return HttpResponse(render_chips(request, session, [chip]))


@session_view("POST")
def fold_paste(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Replace a paste or an `@` mention with markers. Respond with 204 if it stays plain text."""
    user, fields = request.user, PasteForm(request.POST).get_cleaned_data()
    used_markers = markers.find_markers(fields["markers"])
    if fields["mention"]:
        message = folding.fold_mention(
            user, session, fields["mention"], used_markers, optional=fields["optional"]
        )
    else:
        message = folding.fold_paste(user, session, fields["pasted"], used_markers, fields["chip"])
    if message is None:
        return HttpResponse(status=204)
    return HttpResponse(render_chips(request, session, message.chips, replacement=message.text))


@session_view("POST")
def upload_files(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    files = UploadForm(request.POST, request.FILES).get_cleaned_data()["file"]
    chips = [
        uploads.create_upload(request.user, file.name or "file", file.read()) for file in files
    ]
    return HttpResponse(render_chips(request, session, chips))


@require_http_methods(["GET", "POST"])
def copy_quote_to_draft(request: AuthenticatedRequest) -> HttpResponse:
    """GET renders the session picker. POST appends a chip to the draft of the chosen session."""
    if request.method == "GET":
        return _render_picker(request)
    form, sessions = CopyChipForm(request.POST), Session.objects.visible_to(request.user)
    fields = form.get_cleaned_data()
    source = sessions.filter(pk=fields["from"]).first()
    target = fields["cwd"] if fields["to"] is None else get_object_or_404(sessions, pk=fields["to"])
    try:
        destination = carrying.copy_chip(request.user, form.get_chip(), source, target)
    except DeskError as error:
        if not request.htmx:
            raise
        return render(request, "sessions/destinations.html#error", {"error": error}, status=400)
    return build_redirect(request, destination.get_absolute_url())


def _render_picker(request: AuthenticatedRequest) -> HttpResponse:
    """Render the picker, or only its options if the request comes from its own filters."""
    user, query = request.user, DestinationsForm(request.GET).get_query()
    context = {"query": query, "page": destinations.find_destinations(user, query)}
    if request.htmx:
        return render(request, "sessions/destinations.html#options", context)
    directories = destinations.suggest_directories(user, query.source_session_pk)
    return render(
        request, "sessions/destinations.html#picker", {**context, "directories": directories}
    )
