"""Removes secrets from the objective and the blocked reason of a goal.

A logged goal change cannot be replaced. A removal appends changes that redact the current goal, and
records a redacted form of each revision that holds the secret, which a fork copies instead.
"""

from collections.abc import Iterable, Iterator, Sequence

from sessions.editing.fork_state import GOAL_CHANGE, iter_state_events, read_fork_state
from sessions.editing.redactor import ELLIPSIS, Redactor
from sessions.log.events import Json
from sessions.log.outline import Outline
from sessions.log.reader import Log


def has_match_in_goals(log: Log, secrets: Sequence[str]) -> bool:
    """Return whether a fork from any turn could get one of `secrets` in its goal."""
    return bool(secrets and list_redacted_revisions(log, secrets))


def list_redacted_revisions(
    log: Log, secrets: Sequence[str], new_events: Iterable[Json] = ()
) -> list[Json]:
    """Return the redacted form of each goal revision with `secrets`, in `log` or `new_events`."""
    if not log.outline.has_goal_changes:
        return []
    redactor = Redactor(secrets)
    changes = [event.data for event in iter_state_events(log) if event.type == GOAL_CHANGE]
    changes += (event["data"] for event in new_events)
    goals = (
        get_revision_after_removals(log.outline, goal)
        for change in changes
        if isinstance(goal := change.get("goal"), dict)
    )
    return [new_goal for goal in goals if (new_goal := redact_texts(goal, redactor)) != goal]


def get_revision_after_removals(outline: Outline, goal: Json) -> Json:
    """Return the form of `goal` that the latest removal recorded, or else `goal`."""
    for edit in reversed(outline.edits):
        for entry in edit.redacted_goals:
            if all(entry.get(key) == goal.get(key) for key in ("id", "revision")):
                return entry
    return goal


def redact_texts(goal: Json, redactor: Redactor) -> Json:
    """Return a copy of `goal` whose objective and blocked reason have no match."""

    def redact_field(parent: Json, key: str) -> Json:
        text = parent.get(key)
        if not isinstance(text, str) or (new_text := redactor.redact_text(text)) == text:
            return parent
        # DSH rejects an empty text, and whitespace around one.
        return parent | {key: new_text.strip() or ELLIPSIS}

    if isinstance(reason := goal.get("blockedReason"), dict):
        goal = goal | {"blockedReason": redact_field(reason, "message")}
    return redact_field(goal, "objective")


def build_goal_redaction(log: Log, secrets: Sequence[str], last_event: Json) -> list[Json]:
    """Return the events, to follow `last_event`, that remove `secrets` from the current goal.

    DSH sends the objective again in each round, and the tool `get_goal` returns both texts.
    """
    if not log.outline.goal or not (changes := read_fork_state(log, None).goal_changes):
        return []
    data: Json = changes[-1].data | {"roundsStarted": log.outline.goal.round_count}
    transitions = _iter_transitions(data["goal"], redact_texts(data["goal"], Redactor(secrets)))
    return [
        {
            "type": GOAL_CHANGE,
            "seq": last_event["seq"] + number,
            "time": last_event["time"],
            "data": data
            | {"operation": operation, "goal": goal | {"revision": goal["revision"] + number}},
        }
        for number, (operation, goal) in enumerate(transitions, 1)
    ]


def _iter_transitions(old_goal: Json, new_goal: Json) -> Iterator[tuple[str, Json]]:
    """Yield the (operation, goal) pairs by which DSH lets `old_goal` become `new_goal`."""
    if new_goal.get("blockedReason") != old_goal.get("blockedReason"):
        # Only "block" sets a reason. It needs an active goal, and "resume" needs an unused round.
        goal = old_goal | {"maxGoalRounds": old_goal["maxGoalRounds"] + 1}
        yield "edit", goal
        yield (
            "resume",
            {k: v for k, v in goal.items() if k != "blockedReason"} | {"phase": "active"},
        )
        yield "block", goal | {"blockedReason": new_goal["blockedReason"]}
    if new_goal != old_goal:
        yield "edit", new_goal
