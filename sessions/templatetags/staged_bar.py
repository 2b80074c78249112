"""Renders the bar of unapplied changes inside a page."""

from typing import Any

from django import template
from django.template import Context

from sessions.log.reader import Log
from sessions.projection.staged_state import load_staged
from sessions.transcript.staged_summary import build_staged_summary

register = template.Library()


@register.inclusion_tag("sessions/staged_bar.html", takes_context=True, name="staged_bar")
def render_staged_bar(context: Context) -> dict[str, Any]:
    """`context` must have `request`, `session` and `outline`."""
    user, session = context["request"].user, context["session"]
    staged = load_staged(user, session, Log(session.log_file, context["outline"]))
    return {"session": session, "summary": build_staged_summary(user, session, staged)}
