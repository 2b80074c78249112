"""Translated results of `/plan` and `/goal`, in place of the runtime's English text."""

import re

from django.utils.translation import gettext as _

from config.core.errors import gettext_noop

_NO_GOAL_MESSAGE = gettext_noop("There is no goal. Set one with /goal and an objective.")
GOAL_ERRORS = frozendict(
    {
        "No goal is currently set": _NO_GOAL_MESSAGE,
        "Goal editing requires": gettext_noop("The objective is empty."),
        "A goal is already": gettext_noop(
            "This session already has a goal. Change it with /goal edit, or remove it with /goal clear."
        ),
        "The goal command is not valid": gettext_noop(
            "The goal's current state does not allow that. Send /goal to see its state."
        ),
    }
)
_GOAL_STATUS_PATTERN = re.compile(
    r"Goal\nStatus: (?P<phase>\w+)\n(?:Blocker: [^:]*: (?P<reason>.*?)\n)?"
    r"Objective: (?P<objective>.*)\nRounds: (?P<number>\d+)/(?P<total>\d+)\n"
    r"Activation: (?P<activation>\w+)",
    re.DOTALL,
)


def format_plan_result(arguments: str, text: str) -> str:
    return _("Plan mode is off.") if arguments == "off" else _("Plan mode is on.")


def format_goal_result(arguments: str, text: str) -> str:
    """The first line of `text` names the outcome. An unknown outcome is returned unchanged."""
    if status := _GOAL_STATUS_PATTERN.match(text):
        return _format_goal_status(status.groupdict(""))
    results = {
        "Goal created": _("Goal set."),
        "Goal updated": _("Goal updated."),
        "Goal paused": _("Goal paused."),
        "Goal resumed": _("Goal resumed."),
        "Goal cleared.": _("Goal cleared."),
        "No goal to clear.": _(_NO_GOAL_MESSAGE),
        "No goal is currently set.": _(_NO_GOAL_MESSAGE),
    }
    return results.get(text.partition("\n")[0], text)


def _format_goal_status(fields: dict[str, str]) -> str:
    labels = {
        "active": _("Running") if fields["activation"] == "armed" else _("Needs resuming"),
        "paused": _("Paused"),
        "blocked": _("Blocked"),
        "complete": _("Complete"),
    }
    state = labels.get(fields["phase"], fields["phase"])
    heading = " · ".join((_("Goal"), state, _("Round %(number)s of %(total)s") % fields))
    return "\n".join(filter(None, (heading, fields["objective"], fields["reason"])))
