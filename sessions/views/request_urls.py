"""The URLs of past requests, reruns and branch comparisons."""

from django.urls import URLPattern, URLResolver, path

from sessions.views import requests, reruns

session_patterns: list[URLPattern | URLResolver] = [
    path("requests/", requests.list_requests, name="requests"),
    path("requests/find/", requests.open_reply_request, name="reply_request"),
    path("requests/<int:number>/", requests.show_request, name="request"),
    path("requests/<int:number>/part/", requests.show_request_part, name="request-part"),
    path("requests/<int:number>/origin/", requests.show_origins, name="request-origin"),
    path("requests/<int:number>/rerun/", reruns.edit_rerun, name="rerun"),
    path("requests/<int:number>/rerun/<slug:call_id>/", reruns.show_reply, name="rerun-reply"),
    path("compare/", requests.compare_branches, name="compare"),
]
