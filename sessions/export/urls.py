from django.urls import path

from sessions.export import views

# Relative to the URL of a session.
session_patterns = [
    path("export/", views.download_export, name="export"),
    path("export/preview/", views.preview_masking, name="export-preview"),
]
