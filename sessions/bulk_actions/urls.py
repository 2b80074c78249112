from django.urls import path

from sessions.bulk_actions import views

urlpatterns = [
    path("sessions/archive/", views.archive_sessions, name="bulk-archive"),
    path("sessions/export/", views.export_sessions, name="bulk-export"),
    path("sessions/delete/", views.delete_sessions, name="bulk-delete"),
]
