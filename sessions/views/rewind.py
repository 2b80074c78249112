"""The Rewind pane, staging file restores, and the file choice of Retry and Edit and resend."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django_htmx.http import reswap, retarget

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import DeskError
from sessions.catalog.logs import open_log
from sessions.delivery import retrying
from sessions.forms.editing import ForkForm, validate_form
from sessions.forms.rewind import (
    FileChoiceForm,
    RestoreDiffForm,
    RewindForm,
    RewindPaneForm,
    parse_resolutions,
)
from sessions.models import Session
from sessions.projection import applying, rewinding, staged_rewinds
from sessions.restore.plan import ALL_FILES
from sessions.transcript import rewind_panes
from sessions.views.decorators import build_redirect, session_view
from sessions.views.edit_pane import render_pane
from sessions.views.staged_bar import notify_staged


@session_view("GET")
def show_rewind_pane(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    turn = validate_form(RewindPaneForm, request.GET)["turn"]
    context = rewind_panes.build_rewind_context(request.user, session, open_log(session), turn)
    return render(request, "sessions/panes/rewind.html", vars(context))


@session_view("POST")
def stage_rewind(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    user = request.user
    match validate_form(RewindForm, request.POST):
        case {"path": str(path), "turn": turn}:
            staged_rewinds.stage_file_revert(user, session, path, turn)
        case {"action": "deleted-turns"}:
            staged_rewinds.stage_deleted_turn_files(user, session)
        case {"action": "unstage-files"}:
            staged_rewinds.unstage_files(user, session)
        case _ if resolutions := parse_resolutions(request.POST):
            staged_rewinds.resolve_staged_conflicts(user, session, resolutions)
        case {"scope": scope}:
            turn = validate_form(RewindPaneForm, request.POST)["turn"]
            staged_rewinds.stage_rewind(user, session, turn, scope or "both")
    return render_pane(request, session)


@session_view("GET")
def show_restore_diff(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    fields = validate_form(RestoreDiffForm, request.GET)
    diffs = rewind_panes.build_restore_diffs(
        request.user, session, fields["path"], fields["turn"], fields["edit"]
    )
    return render(request, "sessions/panes/restored_files.html#diffs", {"diffs": diffs})


@session_view("POST")
def fork_with_file_choice(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    fields = validate_form(FileChoiceForm, request.POST)
    file_choice = rewinding.FileChoice(parse_resolutions(request.POST), fields["files_digest"])
    should_restore = fields["restore"] or ALL_FILES in file_choice.resolutions
    options = build_fork_options(fields, file_choice if should_restore else None)
    try:
        child = retrying.retry_turn(request.user, session, options)
    except DeskError as error:
        if response := render_file_choice(request, session, error):
            return response
        raise
    notify_staged(session)
    return build_redirect(request, child.get_absolute_url())


def build_fork_options(
    fields: dict[str, Any], file_choice: rewinding.FileChoice | None = None
) -> applying.TurnForkOptions:
    """Convert the cleaned data of a `ForkForm` that has a turn."""
    return applying.TurnForkOptions(
        turn=fields["turn"] or 0,
        prompt_action="send" if fields["retry"] else "draft" if fields["resend"] else "drop",
        text=fields["text"],
        item_id=fields["item"],
        includes_staged=fields["staged"],
        digest=fields["revision"],
        file_choice=file_choice,
    )


def render_file_choice(
    request: AuthenticatedRequest, session: Session, error: DeskError | None = None
) -> HttpResponse | None:
    """Ask what the posted fork does with the files of the turns it omits. None if it has none."""
    turn = validate_form(ForkForm, request.POST)["turn"]
    if not turn or not request.htmx:
        return None
    resolutions = parse_resolutions(request.POST)
    context = rewind_panes.build_fork_context(request.user, session, turn, resolutions)
    if context is None:
        return None
    fork_fields = {
        name: request.POST[name] for name in ForkForm.base_fields if name in request.POST
    }
    variables = vars(context) | {"fork_fields": fork_fields, "error": error}
    status = error.status if error else 200
    response = render(request, "sessions/panes/fork_files.html", variables, status=status)
    return reswap(retarget(response, "#pane"), "innerHTML")
