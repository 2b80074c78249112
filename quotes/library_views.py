"""The Snapshots page."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST, require_safe

from config.accounts.middleware import AuthenticatedRequest
from quotes import library, store
from quotes.forms import LibraryActionForm, LibraryForm, SnapshotForm
from quotes.library import ReferenceFinder
from quotes.views import ResolvedSnapshot, build_popover_context


@require_safe
def list_snapshots(request: AuthenticatedRequest, find_references: ReferenceFinder) -> HttpResponse:
    fields = LibraryForm(request.GET).get_cleaned_data()
    entries, has_next_page = library.list_entries(
        request.user,
        find_references,
        fields["q"],
        is_pinned=fields["pinned"],
        page_number=fields["page"],
    )
    context = {"filters": fields, "entries": entries, "has_next_page": has_next_page}
    return render(request, f"quotes/library.html{'#results' if request.htmx else ''}", context)


@require_safe
def show_code(request: AuthenticatedRequest) -> HttpResponse:
    snapshot_id = SnapshotForm(request.GET).get_cleaned_data()["id"]
    snapshot = store.read_snapshots(request.user, [snapshot_id]).get(snapshot_id)
    popover = build_popover_context(ResolvedSnapshot(*snapshot)) if snapshot else None
    return render(request, "quotes/popover.html#code", {"popover": popover})


@require_POST
def apply_action(request: AuthenticatedRequest, find_references: ReferenceFinder) -> HttpResponse:
    fields = LibraryActionForm(request.POST).get_cleaned_data()
    entry = library.apply_action(request.user, find_references, fields["id"], fields["action"])
    is_refused = entry is not None and fields["action"] == "delete"
    context = {"entry": entry, "is_refused": is_refused}
    return render(request, "quotes/library.html#entry", context, status=409 if is_refused else 200)
