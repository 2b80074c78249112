"""The editor in a transcript row, and the row actions that stage a change."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django_htmx.http import reswap, trigger_client_event

from config.accounts.middleware import AuthenticatedRequest
from config.accounts.models import User
from config.core.errors import DeskError
from sessions.catalog.logs import open_log
from sessions.forms.editing import validate_form
from sessions.forms.row_editor import EditorForm, EditorQueryForm
from sessions.models import Session
from sessions.projection import staging
from sessions.transcript import display, row_editor
from sessions.views.decorators import session_view
from sessions.views.staged_bar import notify_staged

DISPLAY_ACTIONS = ("display", "reset-display")


@session_view("GET", "POST")
def edit_row(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Render an item's editor, or process its form. A row's button posts no `text`."""
    if request.method != "POST":
        return _render_editor(request, session, validate_form(EditorQueryForm, request.GET))
    fields = validate_form(EditorForm, request.POST)
    is_from_editor, is_display = fields["text"] is not None, fields["action"] in DISPLAY_ACTIONS
    try:
        (_save_display_edit if is_display else _stage_change)(request.user, session, fields)
    except DeskError as error:
        if not is_from_editor:
            raise
        return _render_editor(request, session, fields, error)
    response = reswap(HttpResponse(), "none")
    if is_from_editor:
        trigger_client_event(response, "desk:editor-submitted")
    if is_display:
        return trigger_client_event(response, "desk:edited", {"item": fields["item"]})
    notify_staged(session)
    if is_from_editor:
        trigger_client_event(
            response, "desk:open-context", {"mode": fields["mode"]}, after="settle"
        )
    return trigger_client_event(response, "desk:staged")


@session_view("GET")
def list_staged_marks(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    staged_items = row_editor.list_staged_items(request.user, session)
    context = {
        "changed_ids": [item_id for item_id, is_retained in staged_items.items() if is_retained],
        "removed_ids": [
            item_id for item_id, is_retained in staged_items.items() if not is_retained
        ],
    }
    return render(request, "sessions/row_editor.html#staged-marks", context)


def _stage_change(user: User, session: Session, fields: dict[str, Any]) -> None:
    item_id = fields["item"]
    match fields["action"]:
        case "rewrite":
            text, base_checksum = fields["text"] or "", fields["base"] or ""
            staging.stage_rewrite(user, session, item_id, text, base_checksum)
        case "delete-group":
            row_editor.stage_group_deletion(user, session, item_id)
        case action:
            staging.stage_item_action(user, session, item_id, action)


def _save_display_edit(user: User, session: Session, fields: dict[str, Any]) -> None:
    log = open_log(session)
    override = display.DisplayOverride(fields["text"] or "", fields["hidden"], fields["collapsed"])
    if fields["action"] == "reset-display":
        override = display.NO_OVERRIDE
    display.set_override(user, session, log, log.get_item(fields["item"]), override)


def _render_editor(
    request: AuthenticatedRequest,
    session: Session,
    fields: dict[str, Any],
    error: DeskError | None = None,
) -> HttpResponse:
    editor = row_editor.build_editor(
        request.user, session, fields["item"], fields["mode"], error, request.POST.dict()
    )
    context = {"session": session, "editor": editor, "item": editor.item, "error": error}
    status = error.status if error else 200
    return render(request, "sessions/row_editor.html#editor", context, status=status)
