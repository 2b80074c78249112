"""Template tags for the rewind parts of the preview and of History."""

from django import template
from django.template import Context

from config.core.errors import DeskError
from sessions.log.outline import Edit
from sessions.models.rewinds import Rewind
from sessions.restore.plan import FileConflictError
from sessions.restore.previews import build_file_preview
from sessions.transcript import rewind_panes

register = template.Library()


@register.simple_tag(takes_context=True)
def get_staged_files(context: Context) -> rewind_panes.StagedFilesContext:
    user = context["request"].user
    return rewind_panes.build_staged_context(user, context["session"], context["staged"])


@register.simple_tag(takes_context=True)
def get_rewind(context: Context, edit: Edit) -> Rewind | None:
    """Return the rewind that `edit` records, or None. All of a request's calls share one query."""
    request = context["request"]
    if not hasattr(request, "rewinds"):
        rewinds = context["session"].rewinds.defer("files", "staged_pks")
        request.rewinds = {rewind.record_id: rewind for rewind in rewinds}
    rewind: Rewind | None = request.rewinds.get(edit.id)
    return rewind


@register.filter
def list_conflicts(error: DeskError | None) -> rewind_panes.FileList | None:
    if not isinstance(error, FileConflictError):
        return None
    return rewind_panes.build_file_list(build_file_preview(r) for r in error.restores if r.conflict)
