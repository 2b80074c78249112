"""Views that compare code snapshots with the workspace of a session, and complete its paths."""

from collections.abc import Collection

from django.http import HttpResponse
from django.shortcuts import render

from config.accounts.middleware import AuthenticatedRequest
from config.accounts.models import User
from quotes import markers, workspace
from quotes.forms import UpdateSnapshotForm
from quotes.views import ResolvedSnapshot
from sessions import permissions
from sessions.catalog import discovery
from sessions.composer import folding, snapshot_status
from sessions.forms.chips import PathCompletionForm
from sessions.log.layout import decode_id
from sessions.models import Session
from sessions.transcript.composer_context import render_chips
from sessions.transcript.session_mentions import find_session_mentions
from sessions.views.decorators import session_view


@session_view("GET")
def complete_path(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    query = PathCompletionForm(request.GET).get_cleaned_data()["q"]
    workspace_root = permissions.get_readable_workspace(request.user, session)
    paths, is_pending = (
        workspace.complete_path(workspace_root, query) if workspace_root else ([], False)
    )
    mentions = find_session_mentions(request.user, session, query)
    context = {"paths": paths, "is_pending": is_pending, "mentions": mentions}
    return render(request, "quotes/completions.html", context)


@session_view("POST")
def update_snapshot(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Render the chip of a new snapshot that has the current code of the snapshot `id`."""
    fields = UpdateSnapshotForm(request.POST).get_cleaned_data()
    used_markers = markers.find_markers(fields["markers"])
    message = folding.fold_current_code(request.user, session, fields["id"], used_markers)
    return HttpResponse(render_chips(request, session, message.chips, replacement=message.text))


def resolve_snapshots(
    user: User, snapshot_ids: Collection[str], directory: str, home: int | None = None
) -> dict[str, ResolvedSnapshot]:
    """The `quotes.views.SnapshotResolver` for the session that `directory` and `home` identify."""
    session = discovery.get_visible_session(user, decode_id(directory), home)
    return snapshot_status.resolve_snapshots(user, session, snapshot_ids)
