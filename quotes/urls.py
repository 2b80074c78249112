"""The URLconf that includes this one must pass `resolve_snapshots`, a `views.SnapshotResolver`."""

from django.urls import path

from quotes import views

urlpatterns = [
    path("snapshot/", views.show_snapshot, name="snapshot"),
    path("snapshot/status/", views.list_statuses, name="snapshot-status"),
]
