"""The URLs of context pins and of handing off."""

from django.urls import path

from sessions.views import handoff, pins

session_patterns = [
    path("pins/", pins.list_pins, name="pins"),
    path("pins/update/", pins.update_pins, name="update-pins"),
    path("hand-off/", handoff.hand_off_session, name="hand-off"),
    path("hand-off/summary/", handoff.generate_summary, name="hand-off-summary"),
]
