"""Template tags for context pins in the Context pane."""

from django import template

from sessions.log.pins import get_pins
from sessions.projection.pin_reports import list_pin_changes

register = template.Library()
register.simple_tag(get_pins)
register.simple_tag(list_pin_changes)
