"""Views of past requests, of the origin of a phrase, and of two branches side by side."""

from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.safestring import mark_safe
from django_htmx.http import trigger_client_event

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import gettext_noop
from sessions.catalog import discovery
from sessions.catalog.logs import open_log
from sessions.delivery import rerunning
from sessions.editing.changes import is_item_retained
from sessions.forms import requests as forms
from sessions.log.history import get_request
from sessions.markdown.diff import render_prose_diff
from sessions.models import Session
from sessions.projection import staging
from sessions.projection.staged_state import load_staged
from sessions.transcript import comparison, replies
from sessions.transcript.lineage import get_related_sessions
from sessions.transcript.origins import find_origins
from sessions.transcript.request_details import RequestDetails
from sessions.transcript.rows import Transcript
from sessions.views.decorators import session_view
from sessions.views.staged_bar import notify_staged

REQUESTS_PER_PAGE = 100
MAX_TEXT_CHARS = 100_000
PARTS_TEMPLATE = "sessions/requests/parts.html"


def get_request_url(session: Session, number: int) -> str:
    return f"{session.get_url('requests')}{number}/"


@session_view("GET")
def list_requests(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """List the requests, newest first."""
    start = forms.RequestPageForm(request.GET).get_cleaned_data()["start"]
    outline, end = open_log(session).outline, start + REQUESTS_PER_PAGE
    context = {
        "session": session,
        "rows": [(row, outline.is_cache_miss(row)) for row in outline.requests[::-1][start:end]],
        "next_start": end if end < len(outline.requests) else None,
    }
    template_name = "sessions/requests/list.html"
    return render(request, f"{template_name}#rows" if request.htmx else template_name, context)


@session_view("GET")
def open_reply_request(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    fields = forms.ReplyRequestForm(request.GET).get_cleaned_data()
    if match := replies.find_reply_request(request.user, session, fields["item"]):
        query_string = f"?{urlencode({'phrase': fields['phrase']})}" if fields["phrase"] else ""
        return redirect(get_request_url(match[0], match[1].number) + query_string)
    context = {"session": session, "item_id": fields["item"]}
    return render(request, "sessions/requests/unavailable.html", context)


@session_view("GET")
def show_request(request: AuthenticatedRequest, session: Session, number: int) -> HttpResponse:
    fields = forms.RequestPageForm(request.GET).get_cleaned_data()
    context = _build_context(session, number)
    details: RequestDetails = context["details"]
    context["page"] = details.get_page(fields["start"])
    if request.htmx:
        return render(request, f"{PARTS_TEMPLATE}#message-page", context)
    log, request_count = details.log, len(details.log.outline.requests)
    context |= {
        "phrase": fields["phrase"].strip(),
        "call_id": fields["rerun"]
        if fields["rerun"].isalnum() and fields["rerun"].isascii()
        else "",
        "request_count": request_count,
        "previous_number": number - 1,
        "next_number": number + 1 if number < request_count else 0,
        "reply_items": replies.list_reply_items(log, details.request),
        "reply_parts": replies.list_reply_parts(log, details.request),
        "can_rerun": rerunning.can_rerun(request.user, session),
    }
    return render(request, "sessions/requests/request.html", context)


@session_view("GET")
def show_request_part(request: AuthenticatedRequest, session: Session, number: int) -> HttpResponse:
    """Render one message as it was sent, or its difference from the previous request.

    With no `item`, the part is the system prompt.
    """
    fields = forms.RequestPartForm(request.GET).get_cleaned_data()
    context = _build_context(session, number)
    details: RequestDetails = context["details"]
    text = _read_part(details, fields["item"])
    if fields["plain"]:
        return HttpResponse(text, content_type="text/plain; charset=utf-8")
    if fields["diff"] and details.previous:
        old_text = _read_part(details.previous, fields["item"])
        context["diff_html"] = mark_safe(render_prose_diff(old_text, text))
    elif fields["item"]:
        item = details.past_log.get_item(fields["item"])
        context["is_in_transcript"] = item.kind != "system"
        if item.images or item.has_files:
            transcript = Transcript(request.user, session, details.past_log)
            context["attachments"] = transcript.get_attachment_links(item)
    context |= {
        "item_id": fields["item"],
        "text": text[:MAX_TEXT_CHARS],
        "omitted_count": max(len(text) - MAX_TEXT_CHARS, 0),
    }
    return render(request, f"{PARTS_TEMPLATE}#part", context)


@session_view("GET", "POST")
def show_origins(request: AuthenticatedRequest, session: Session, number: int) -> HttpResponse:
    """Show where a phrase entered the context. A POST first stages or unstages a deletion."""
    fields = forms.OriginForm(request.POST or request.GET).get_cleaned_data()
    context, is_post = _build_context(session, number), request.method == "POST"
    report = find_origins(context["details"], fields["phrase"])
    if is_post and fields["keep"]:
        staging.unstage_item(request.user, session, fields["keep"])
    elif is_post:
        item_ids = report.sent_item_ids if fields["remove_all"] else [fields["remove"]]
        rerunning.stage_deletions(request.user, session, list(filter(None, item_ids)))
    staged = load_staged(request.user, session, context["details"].log)
    items = [staged.log.outline.items[item_id] for item_id in report.sent_item_ids]
    removed_ids = {item.id for item in items if not is_item_retained(item, staged.versions)}
    context |= {
        "report": report,
        "deleted_ids": {item.id for item in items if item.is_deleted},
        "removed_ids": removed_ids,
        "removable_count": len(items) - len(removed_ids),
    }
    response = render(request, "sessions/requests/origins.html", context)
    if is_post:
        notify_staged(session)
        trigger_client_event(response, "desk:staged")
    return response


@session_view("GET")
def compare_branches(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Compare with the branch `with`: by default the parent, or else the newest fork."""
    fields = forms.ComparisonForm(request.GET).get_cleaned_data()
    related_sessions = get_related_sessions(request.user, session).values()
    branches = [other for other in related_sessions if other != session and not other.is_subagent]
    branches.sort(key=lambda other: (other.pk != session.parent_id, -other.created_at.timestamp()))
    candidates = [other for other in branches if fields["with"] in ("", other.dsh_id)]
    if fields["with"] and not candidates:
        raise discovery.SessionNotFoundError(
            gettext_noop("This session has no branch %(id)s."), id=fields["with"]
        )
    context: dict[str, Any] = {"session": session, "branches": branches}
    if candidates:
        logs = open_log(session), open_log(candidates[0])
        page = comparison.compare_branches(*logs, fields["start"])
        context |= {"other": candidates[0], "page": page}
    template_name = "sessions/requests/compare.html"
    return render(request, f"{template_name}#rows" if request.htmx else template_name, context)


def _build_context(session: Session, number: int) -> dict[str, Any]:
    log = open_log(session)
    details = RequestDetails(log, get_request(log.outline, number))
    return {"session": session, "details": details, "url": get_request_url(session, number)}


def _read_part(details: RequestDetails, item_id: str) -> str:
    if not item_id:
        return details.system_prompt
    item = details.past_log.get_item(item_id)
    return details.past_log.read_text(item, item.context_location)
