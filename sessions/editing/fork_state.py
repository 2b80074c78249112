"""Reads the state that a session has at a fork point: its modes, goal and to-dos."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from config.core.json_codec import decode_json
from sessions.log import events as ev
from sessions.log.frames import UnreadableLogError, read_frames
from sessions.log.reader import Log

GOAL_CHANGE = "goal/change"
PLAN_MODE = "plan/mode"
TODO_WRITE = "todo/write"
PERMISSION_PRESET = "permission/preset"
SANDBOX_MODE = "sandbox/mode"
APPROVAL_POLICY = "approval/policy"
# The last event of each of these types overrides the earlier ones.
SETTING_TYPES = (
    PERMISSION_PRESET,
    SANDBOX_MODE,
    APPROVAL_POLICY,
    PLAN_MODE,
    "subagent/model-selection-policy",
)
_STATE_TYPES = frozenset({*SETTING_TYPES, GOAL_CHANGE, TODO_WRITE, "turn/start"})
_ROW_TYPE = re.compile(rb'\{"type": ?"([^"\\]*)"')

Position = tuple[int, int]  # the offset of a frame, and the index of a row in it


class StateEvent(NamedTuple):
    position: Position
    type: str
    data: ev.Json


@dataclass(slots=True)
class ForkState:
    end: Position  # the state is derived from the events before this position
    settings: dict[str, ev.Json] = field(default_factory=dict)  # by event type
    goal_changes: list[StateEvent] = field(default_factory=list)  # of the current goal only
    todos: ev.Json | None = None  # of the last turn, since DSH resets the list at each turn

    @property
    def permission(self) -> str:
        if self.settings.get(SANDBOX_MODE, {}).get("mode") == "read-only":
            return "read-only"
        return str(self.settings.get(PERMISSION_PRESET, {}).get("preset", ""))

    @property
    def has_permission(self) -> bool:
        return not self.settings.keys().isdisjoint((PERMISSION_PRESET, SANDBOX_MODE))

    def set_permission(self, preset: str) -> None:
        """Set `preset`, "read-only" or "workspace-write", and the sandbox mode of the same name."""
        self.settings |= build_permission_settings(preset)


def build_permission_settings(preset: str) -> dict[str, ev.Json]:
    return {
        PERMISSION_PRESET: {"preset": preset},
        SANDBOX_MODE: {"mode": preset},
        APPROVAL_POLICY: {"policy": "ask"},
    }


def read_fork_state(log: Log, before_turn: int | None) -> ForkState:
    """Return the state with which turn `before_turn` started, or the state at the log's end."""
    outline, events = log.outline, list(iter_state_events(log))
    state = ForkState((outline.end_offset, 0))
    index = (
        len(outline.transcript_ids)
        if before_turn is None
        else outline.get_turn_start_index(before_turn)
    )
    if index < len(outline.transcript_ids):
        origin = outline.items[outline.transcript_ids[index]].original_location
        position = (origin.offset, origin.row)
        starts = (e.position for e in events if e.type == "turn/start" and e.position < position)
        state.end = max(starts, default=position)
    for event in (event for event in events if event.position < state.end):
        if event.type in SETTING_TYPES:
            state.settings[event.type] = event.data
        elif event.type == GOAL_CHANGE:
            operation = event.data.get("operation")
            if operation in ("create", "clear"):
                state.goal_changes = []
            if operation == "create" or state.goal_changes:
                state.goal_changes.append(event)
        elif event.type in (TODO_WRITE, "turn/start"):
            state.todos = event.data if event.type == TODO_WRITE else None
    return state


def iter_state_events(log: Log) -> Iterator[StateEvent]:
    """Yield the `_STATE_TYPES` events. Like the fold, skip invalid rows and stop at corruption."""
    try:
        for frame in (
            read_frames(log.path, 0, log.outline.end_offset) if log.outline.end_offset else ()
        ):
            for index, row in enumerate(frame.rows):
                row_type = _ROW_TYPE.match(row)
                if row_type and row_type[1].decode(errors="replace") not in _STATE_TYPES:
                    continue
                try:
                    event = decode_json(row)
                except ValueError, RecursionError:
                    continue
                match event:
                    case {"type": str(event_type), "data": dict(data)} if (
                        event_type in _STATE_TYPES
                    ):
                        yield StateEvent((frame.offset, index), event_type, data)
    except UnreadableLogError:
        return
