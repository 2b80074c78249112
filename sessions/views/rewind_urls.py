from django.urls import path

from sessions.views import rewind

session_patterns = [
    path("rewind/", rewind.stage_rewind, name="rewind"),
    path("rewind/pane/", rewind.show_rewind_pane, name="rewind-pane"),
    path("rewind/diff/", rewind.show_restore_diff, name="rewind-diff"),
    path("rewind/fork/", rewind.fork_with_file_choice, name="rewind-fork"),
]
