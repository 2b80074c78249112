"""Renders the Context pane: the preview, the chart, the tools with History, and the list."""

from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import render

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import DeskError
from sessions.catalog.logs import open_log
from sessions.forms.context_pane import PaneQuery, parse_pane_query
from sessions.log.outline import MESSAGE_KINDS, Edit
from sessions.models import Session
from sessions.projection import applying, previews
from sessions.projection.staged_state import StagedState, load_staged
from sessions.transcript import panes
from sessions.transcript.context_list import ContextList
from sessions.transcript.edit_history import HistoryEntry, list_history_entries
from sessions.transcript.request_chart import build_request_chart
from sessions.transcript.staged_summary import build_staged_summary, get_staged_key
from sessions.views.staged_bar import notify_staged

DEFAULT_DIFF_COUNT = 25
MAX_ITEM_TEXT_CHARS = 200_000
LIST_TEMPLATE = "sessions/panes/context_list.html"


def render_pane(
    request: AuthenticatedRequest,
    session: Session,
    *,
    error: DeskError | None = None,
    applied: applying.AppliedChanges | None = None,
    edit_to_undo_in_fork: Edit | None = None,
) -> HttpResponse:
    """Render the whole pane. After a POST, also make every tab refresh its staged changes.

    With `error`, the response has its status, and the fields keep the values in `request.POST`.
    """
    query = parse_pane_query(request.POST or request.GET)
    staged = load_staged(request.user, session, open_log(session))
    outline, diff_count = staged.log.outline, query.diff_count or DEFAULT_DIFF_COUNT
    history = list_history_entries(outline)
    preview = previews.build_preview(request.user, session, staged, diff_count) if staged else None
    is_fork_requested = bool(staged.removals) or query.mode == "fork"
    context = _build_list_context(request, session, staged, query) | {
        "pane": "context",
        "pane_state": query.state,
        "tool": query.tool,
        "item_kinds": MESSAGE_KINDS,
        "token_shares": panes.compute_token_shares(outline),
        "chart": build_request_chart(outline, query.until),
        "history": history,
        "staged": staged,
        "staged_key": get_staged_key(staged),
        "preview": preview,
        "prefers_fork": preview and (preview.prefers_fork or is_fork_requested),
        "diff_count": diff_count,
        "next_diff_count": 4 * diff_count,
        "applied": applied,
        "error": error,
        "error_location": _locate_error(request, query, staged, history) if error else "",
        "submitted_data": request.POST if error else {},
        "edit_to_undo_in_fork": edit_to_undo_in_fork,
    }
    status = error.status if error else 200
    response = render(request, "sessions/panes/context.html", context, status=status)
    # These start other work, which would compete with the rendering for the interpreter lock.
    if request.method == "POST":
        notify_staged(session)
    if preview:
        previews.start_prevalidation(request.user, session, staged, preview)
    return response


def render_fragment(
    request: AuthenticatedRequest, session: Session, query: PaneQuery
) -> HttpResponse:
    """Render the part of the pane that `query.fragment` names, or the bar above the composer."""
    log = open_log(session)
    context: dict[str, Any]
    match query.fragment:
        case "list":
            staged = load_staged(request.user, session, log)
            template_name = f"{LIST_TEMPLATE}#entries"
            context = _build_list_context(request, session, staged, query)
        case "text":
            item = log.get_item(query.item or "")
            text = log.read_text(item, item.context_location)[:MAX_ITEM_TEXT_CHARS]
            template_name, context = f"{LIST_TEMPLATE}#text", {"item": item, "text": text}
        case "tools":
            template_name, context = f"{LIST_TEMPLATE}#tools", {"header": log.read_request_header()}
        case "chart":
            chart = build_request_chart(log.outline, query.until)
            template_name = "sessions/panes/request_chart.html"
            context = {"session": session, "outline": log.outline, "chart": chart}
        case "staged":
            staged = load_staged(request.user, session, log)
            template_name = "sessions/staged_bar.html#bar"
            context = {"summary": build_staged_summary(request.user, session, staged)}
        case _:
            raise Http404
    return render(request, template_name, context)


def _build_list_context(
    request: AuthenticatedRequest, session: Session, staged: StagedState, query: PaneQuery
) -> dict[str, Any]:
    outline = staged.log.outline
    page = ContextList(request.user, session, staged).build_page(
        filter_name=query.filter,
        search_text=query.search,
        group_key=query.group,
        start=query.start or 0,
    )
    return {
        "session": session,
        "outline": outline,
        "query": query,
        "page": page,
        "is_file_group": query.group.startswith("file:"),
        "fixed_token_count": outline.calibrate_tokens(outline.fixed_tokens),
    }


def _locate_error(
    request: AuthenticatedRequest,
    query: PaneQuery,
    staged: StagedState,
    history: list[HistoryEntry],
) -> str:
    """Return the name of the submitted form, or "top" if the pane does not contain it."""
    if staged and "revision" in request.POST:
        return "preview"
    if query.tool in ("trim", "summarize"):
        return query.tool
    if request.POST.get("secret"):
        return "secret"
    if any(entry.edit.id == request.POST.get("edit") for entry in history):
        return "history"
    return "top"
