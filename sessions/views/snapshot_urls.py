"""The URLs of the `quotes` views, with the functions through which those views read sessions."""

from django.urls import URLPattern, URLResolver, include, path

from quotes import library_views
from sessions.composer.snapshot_references import find_references
from sessions.views import snapshots

session_patterns: list[URLPattern | URLResolver] = [
    path("complete/", snapshots.complete_path, name="complete"),
    path("snapshot/update/", snapshots.update_snapshot, name="snapshot-update"),
    path("", include("quotes.urls"), {"resolve_snapshots": snapshots.resolve_snapshots}),
]

_finder_kwargs = {"find_references": find_references}
urlpatterns = [
    path("snapshots/", library_views.list_snapshots, _finder_kwargs, name="snapshots"),
    path("snapshots/code/", library_views.show_code, name="snapshot-code"),
    path("snapshots/action/", library_views.apply_action, _finder_kwargs, name="snapshot-action"),
]
