"""Renders plan mode, the goal and the to-do list inside a page, and a plan under review."""

from typing import Any

from django import template
from django.template import Context
from django.utils.safestring import SafeString, mark_safe

from sessions.markdown.render import render_markdown
from sessions.transcript.planning import build_planning_state

register = template.Library()


@register.inclusion_tag("sessions/planning.html", takes_context=True, name="planning_state")
def render_planning_state(context: Context) -> dict[str, Any]:
    """`context` must have `transcript`."""
    transcript = context["transcript"]
    planning = build_planning_state(transcript.user, transcript.session, transcript.log)
    return {"session": transcript.session, "planning": planning}


@register.filter
def render_plan(markdown: str) -> SafeString:
    return mark_safe(render_markdown(markdown))
