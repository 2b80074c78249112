"""The Context pane's requests. Each view validates a form, calls one use case, and renders."""

from typing import Any

from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.utils.translation import gettext as _
from django_htmx.http import trigger_client_event

from config.accounts.middleware import AuthenticatedRequest
from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from sessions.agent.errors import ForkRequiredError
from sessions.catalog.logs import open_log
from sessions.delivery import retrying
from sessions.editing.changes import ItemCompactedError
from sessions.forms.context_pane import get_selected_items, parse_pane_query
from sessions.forms.editing import (
    ITEM_ACTIONS,
    SELECTION_ACTIONS,
    ApplyInPlaceForm,
    DisplayForm,
    ForkForm,
    StageForm,
    UndoForm,
    validate_form,
)
from sessions.forms.rewind import parse_resolutions
from sessions.models import Session
from sessions.projection import applying, edits, forks, selection_staging, staging
from sessions.projection.staged_state import StalePreviewError, load_staged
from sessions.transcript import display
from sessions.views.decorators import add_notification, build_redirect, session_view
from sessions.views.edit_pane import render_fragment, render_pane
from sessions.views.rewind import build_fork_options, render_file_choice
from sessions.views.staged_bar import notify_staged

# A request with one of these fields comes from the pane, which shows the error and keeps the input.
PANE_FIELDS = frozenset(["item", "staged", "secret", "undo"])
# Their errors are plain text, which the browser shows beside the button without replacing the pane.
TOOL_ACTIONS = frozenset(["turns", "leftovers", *SELECTION_ACTIONS])


@session_view("GET")
def show_context_pane(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    query = parse_pane_query(request.GET)
    if query.fragment:
        return render_fragment(request, session, query)
    return render_pane(request, session)


@session_view("POST")
def update_staged_changes(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    try:
        _update_staged(request.user, session, request.POST)
    except DeskError as error:
        if request.POST.get("action") in TOOL_ACTIONS and not isinstance(error, StalePreviewError):
            raise
        return render_pane(request, session, error=error)
    return render_pane(request, session)


@session_view("GET")
def list_residual_matches(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    staged = load_staged(request.user, session, open_log(session))
    matches = staging.list_residual_matches(staged)
    context = {
        "session": session,
        "matches": matches[: staging.MAX_LISTED_MATCHES],
        "has_more": len(matches) > staging.MAX_LISTED_MATCHES,
    }
    return render(request, "sessions/panes/preview.html#residual-matches", context)


@session_view("POST")
def apply_staged_changes(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    fields = validate_form(ApplyInPlaceForm, request.POST)
    try:
        applied = applying.apply_staged_changes(
            request.user, session, fields["revision"], keep_draft=fields["keep_draft"]
        )
    except DeskError as error:
        return render_pane(request, session, error=error)
    return _notify_edited(render_pane(request, session, applied=applied))


@session_view("POST")
def undo_edit(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    fields = validate_form(UndoForm, request.POST)
    is_redo, edit_id = fields["redo"], fields["edit"] or ""
    try:
        reverse_edit = edits.redo_edit if is_redo else edits.undo_edit
        reverse_edit(request.user, session, edit_id, parse_resolutions(request.POST))
    except DeskError as error:
        can_fork = isinstance(error, ItemCompactedError | ForkRequiredError) and not is_redo
        edit = edits.find_edit(open_log(session), edit_id, is_active=True) if can_fork else None
        return render_pane(request, session, error=error, edit_to_undo_in_fork=edit)
    message = _("The edit is in force again.") if is_redo else _("The edit is undone.")
    return add_notification(_notify_edited(render_pane(request, session)), message)


@session_view("POST")
def set_display_override(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    fields, log = validate_form(DisplayForm, request.POST), open_log(session)
    item = log.get_item(fields["item"] or "")
    override = display.DisplayOverride(fields["text"] or "", fields["hidden"], fields["collapsed"])
    display.set_override(
        request.user, session, log, item, display.NO_OVERRIDE if fields["reset"] else override
    )
    return _notify_edited(render_pane(request, session), item.id)


@session_view("POST")
def fork_session(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    if response := render_file_choice(request, session):
        return response
    try:
        child = _create_fork(request.user, session, validate_form(ForkForm, request.POST))
    except DeskError as error:
        if PANE_FIELDS.isdisjoint(request.POST) or "text" in request.POST:  # a row's editor
            raise
        return render_pane(request, session, error=error)
    notify_staged(session)
    return build_redirect(request, child.get_absolute_url())


def _update_staged(user: User, session: Session, data: QueryDict) -> None:
    fields = validate_form(StageForm, data)
    item_id = fields["item"] or ""
    match fields:
        case {"discard": ""}:
            staging.discard_staged(user, session, fields["revision"])
        case {"discard": str(discarded_id)}:
            staging.unstage_item(user, session, discarded_id)
        case {"discard_change": int(pk)}:
            staging.unstage_change(user, session, pk)
        case {"discard_removal": int(pk)}:
            staging.unstage_removal(user, session, pk)
        case {"secret": str(text)}:
            staging.stage_removal(user, session, text)
        case {"action": "rewrite"}:
            staging.stage_rewrite(
                user, session, item_id, fields["text"] or "", fields["base"] or ""
            )
        case {"action": "trim-selected"}:
            items = get_selected_items(open_log(session), data)
            selection_staging.stage_item_trims(user, session, items)
        case {"action": "delete-selected"}:
            items = get_selected_items(open_log(session), data)
            selection_staging.stage_item_deletes(user, session, items)
        case {"action": "leftovers"}:
            staging.stage_residual_matches(user, session, fields["match"])
        case {"action": "turns", "first": int(first_turn)}:
            last_turn = first_turn if fields["last"] is None else fields["last"]
            staging.stage_turn_deletion(user, session, first_turn, last_turn)
        case {"action": action} if action in ITEM_ACTIONS:
            staging.stage_item_action(user, session, item_id, action)
        case _:
            raise DeskError(
                gettext_noop("Invalid field %(name)s: %(reason)s"),
                name="first" if fields["action"] == "turns" else "action",
                reason=_("This field is required."),
            )


def _create_fork(user: User, session: Session, fields: dict[str, Any]) -> Session:
    if fields["turn"] or fields["retry"]:
        return retrying.retry_turn(user, session, build_fork_options(fields))
    if fields["secret"] is not None:
        return applying.fork_without_text(user, session, fields["secret"])
    if fields["staged"]:
        return applying.fork_staged_changes(user, session, fields["revision"])
    if fields["undo"] is not None:
        return applying.undo_in_fork(user, session, fields["undo"])
    return forks.fork_session(user, session, forks.ForkOptions())


def _notify_edited(response: HttpResponse, item_id: str = "") -> HttpResponse:
    return trigger_client_event(response, "desk:edited", {"item": item_id})
