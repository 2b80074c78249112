from django.urls import path

from sessions.views import summaries

session_patterns = [
    path("compact/", summaries.compact_session, name="compact"),
    path("summarize/", summaries.start_summary, name="summarize"),
    path("summarize/call/", summaries.show_summary_call, name="summary-call"),
    path("summarize/models/", summaries.list_summary_models, name="summary-models"),
    path("summarize/text/", summaries.update_summary, name="summary-text"),
    path("uncompact/", summaries.stage_uncompaction, name="uncompact"),
]
