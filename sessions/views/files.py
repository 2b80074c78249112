"""Views that serve a session's attachments and workspace files."""

from pathlib import Path

from django.http import FileResponse, Http404, HttpResponse, HttpResponseBase
from django.shortcuts import render

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import DeskError, gettext_noop
from sessions import permissions
from sessions.catalog.logs import open_log
from sessions.composer import uploads
from sessions.forms.transcript import AttachmentForm, FilePaneForm, WorkspaceFileForm
from sessions.log import layout
from sessions.models import Session
from sessions.transcript import file_view
from sessions.views.decorators import session_view

IMAGE_SIGNATURE_BYTES = 16


@session_view("GET")
def download_attachment(request: AuthenticatedRequest, session: Session) -> HttpResponseBase:
    fields, log = AttachmentForm(request.GET).get_cleaned_data(), open_log(session)
    blocks = log.read_attachments(log.get_item(fields["item"]))
    block = blocks[fields["n"]].model_dump(by_alias=True) if fields["n"] < len(blocks) else {}
    path = layout.find_attachment_file(session.home.directory, block)
    if path is None:
        raise Http404
    with path.open("rb") as file:
        image_type = uploads.detect_image_type(file.read(IMAGE_SIGNATURE_BYTES))
    return FileResponse(
        path.open("rb"),
        content_type=image_type or "application/octet-stream",
        as_attachment=not image_type,
        filename=" ".join(block["attachment"]["name"].split()) or path.name,
    )


@session_view("GET")
def show_workspace_file(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    fields = WorkspaceFileForm(request.GET).get_cleaned_data()
    root = _require_workspace(request, session)
    view = file_view.build_file_view(root, fields["path"], fields["lines"])
    return render(request, "sessions/workspace_file.html", {"session": session, "view": view})


@session_view("GET")
def show_file_pane(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Render the pane, or only the `previous` or `next` window of lines for an open pane."""
    form = FilePaneForm(request.GET)
    fields, template_name = form.get_cleaned_data(), "sessions/panes/file.html"
    root, path, target = _require_workspace(request, session), fields["path"], fields["lines"]
    context = {"session": session, "path": path, "direction": form.direction}
    try:
        view = file_view.build_window_view(root, path, target, fields.get(form.direction))
    except DeskError as error:
        if form.direction:
            raise
        context |= {"error": error, "query_string": file_view.build_query_string(path, target)}
    else:
        context |= {"view": view, "query_string": view.query_string}
    return render(request, f"{template_name}#window" if form.direction else template_name, context)


def _require_workspace(request: AuthenticatedRequest, session: Session) -> Path:
    root = permissions.get_readable_workspace(request.user, session)
    if root is None:
        raise permissions.PermissionDeniedError(
            gettext_noop("This session's workspace cannot be read here.")
        )
    return root
