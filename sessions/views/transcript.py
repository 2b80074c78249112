"""Views for a session's page, and for the fragments that extend and update it."""

from http import HTTPStatus
from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import render

from config.accounts.middleware import AuthenticatedRequest
from sessions.catalog.logs import get_log_warning, open_log
from sessions.composer import inbox, preconditions
from sessions.forms.transcript import ChangesForm, ItemForm, RowBodyForm, RowsForm, SessionPageForm
from sessions.log.frames import UnreadableLogError
from sessions.models import Session
from sessions.projection import edits
from sessions.transcript import display, pages, pagination, row_details
from sessions.transcript.composer_context import build_composer_context
from sessions.transcript.live_state import build_live_state
from sessions.transcript.rows import Transcript
from sessions.views.decorators import session_view


@session_view("GET")
def show_session(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    user, form = request.user, SessionPageForm(request.GET)
    fields, live_state = form.get_cleaned_data(), build_live_state(user, session)
    try:
        log = open_log(session)
    except UnreadableLogError as error:
        return render(request, "sessions/unreadable_log.html", {"session": session, "error": error})
    transcript = Transcript(user, session, log)
    page = pages.build_initial_page(
        transcript,
        item_id=fields["item"],
        turn=fields["turn"],
        should_expand_item=form.should_expand_item,
    )
    return _render_rows(
        request,
        "sessions/session.html",
        transcript,
        page=page,
        live=live_state,
        unread_texts=inbox.list_unread_texts(session, log),
        revision=edits.get_revision(log),
        warning=get_log_warning(log) or display.get_plugin_warning(user, session),
        pane_url=fields["pane"] and session.get_url(f"{fields['pane']}-pane"),
        composer=build_composer_context(transcript),
    )


@session_view("GET")
def list_rows(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Render the page that ends at index `before`, or else the one that starts at `from`."""
    fields, log = RowsForm(request.GET).get_cleaned_data(), open_log(session)
    outline, item_count = log.outline, len(log.outline.transcript_ids)
    if fields["before"] is not None:
        page_range = pagination.get_page_ending_at(outline, min(fields["before"], item_count))
    else:
        page_range = pagination.get_page_starting_at(outline, min(fields["from"], item_count))
    transcript = Transcript(request.user, session, log)
    page = pages.build_page(transcript, page_range)
    return _render_rows(request, "sessions/rows.html#page", transcript, page=page)


@session_view("GET")
def list_changes(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Render the updates to a page that shows indexes `start` to `end` as of `revision`.

    Status 205 tells the browser to reload the page.
    """
    fields = ChangesForm(request.GET).get_cleaned_data()
    live_state = build_live_state(request.user, session)
    log = open_log(session)
    outline, transcript = log.outline, Transcript(request.user, session, log)
    end = min(fields["end"], len(outline.transcript_ids))
    changed_rows = pages.build_changed_rows(
        transcript, pagination.PageRange(fields["start"], end), fields["revision"], fields["also"]
    )
    if changed_rows is None:
        return HttpResponse(status=HTTPStatus.RESET_CONTENT)
    budget = pagination.MAX_CATCH_UP_COST if fields["follow"] else 0
    return _render_rows(
        request,
        "sessions/changes.html",
        transcript,
        page=pages.build_page(transcript, pagination.get_page_starting_at(outline, end, budget)),
        changed_rows=changed_rows,
        live=live_state,
        unread_texts=inbox.list_unread_texts(session, log),
        revision=edits.get_revision(log),
        route=preconditions.get_selected_route(session, outline),
        permission=preconditions.get_permission_mode(session, outline),
    )


@session_view("GET")
def show_expanded_row(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    log = open_log(session)
    item = log.get_item(ItemForm(request.GET).get_cleaned_data()["item"])
    if item.kind == "system":
        raise Http404
    transcript = Transcript(request.user, session, log)
    row = transcript.build_row(item, is_expanded=True)
    return _render_rows(request, "sessions/rows.html#row", transcript, row=row)


@session_view("GET")
def show_row_body(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    fields, log = RowBodyForm(request.GET).get_cleaned_data(), open_log(session)
    transcript, item = Transcript(request.user, session, log), log.get_item(fields["item"])
    body = row_details.build_row_body(transcript, item, is_expanded=fields["whole"])
    return render(request, "sessions/row_body.html", {"session": session, "body": body})


@session_view("GET")
def show_diff(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    log = open_log(session)
    item = log.get_item(ItemForm(request.GET).get_cleaned_data()["item"])
    return render(request, "sessions/rows.html#diff", {"diffs": row_details.build_diffs(log, item)})


@session_view("GET")
def show_plain_text(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    log = open_log(session)
    item = log.get_item(ItemForm(request.GET).get_cleaned_data()["item"])
    text = Transcript(request.user, session, log).get_text(item)
    return HttpResponse(text, content_type="text/plain; charset=utf-8")


def _render_rows(
    request: AuthenticatedRequest, template_name: str, transcript: Transcript, **extra_context: Any
) -> HttpResponse:
    """Render `template_name` with `extra_context` and the variables that every row needs."""
    context = {
        "session": transcript.session,
        "transcript": transcript,
        "outline": transcript.log.outline,
        "labels": pages.translate_row_labels(),
        **extra_context,
    }
    return render(request, template_name, context)
