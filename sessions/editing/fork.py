"""Builds a fork's log from the outline, with every edit applied to the copied messages.

DSH's own forks copy a prefix of the log. That would lose edits, which are logged after the items
that they change, retain deleted text, and work only for logs that the runtime can load.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path

from sessions.editing.changes import Change, TargetVersions, get_target_item, is_item_retained
from sessions.editing.compactions import apply_ranges, resolve_ranges
from sessions.editing.fork_state import GOAL_CHANGE, TODO_WRITE, ForkState, StateEvent
from sessions.editing.fork_title import Divergence, build_title_data
from sessions.editing.goal_redaction import get_revision_after_removals, redact_texts
from sessions.editing.occurrences import Location
from sessions.editing.plan import get_item_content, validate_first_item
from sessions.editing.redaction import redact_items
from sessions.editing.redactor import Redactor
from sessions.editing.writer import EventWriter, generate_id, get_time_ms
from sessions.log import events as ev
from sessions.log.frames import read_frames
from sessions.log.outline import RANK_NOT_SENT, Item, Outline, SurfaceNode
from sessions.log.pins import is_pin_edit
from sessions.log.reader import Log
from sessions.log.system_prompt import get_system_prompt


@dataclass(frozen=True, slots=True)
class ForkLog:
    header: ev.Json
    events: list[ev.Json]

    @property
    def id(self) -> str:
        return str(self.header["id"])

    @property
    def content_blocks(self) -> list[ev.Json]:
        messages = (e["data"].get("message", e["data"]) for e in self.events if "surfaceOp" in e)
        return [block for message in messages for block in message["content"]]


class ForkDetails(ev.DshModel):
    """The fields of Desk's fork record that the fold does not use."""

    session_id: str = ""  # DSH copies the record into its own forks
    is_verbatim: bool = False  # True if no text of the parent was changed or deleted
    remaining: list[Location] = []  # in a clean fork: the locations that still contain a secret


def build_fork_log(
    log: Log,
    state: ForkState,
    *,
    author: str,
    cwd: str | None,
    parent_name: str,
    before_turn: int | None,
    versions: TargetVersions,
    secrets: Sequence[str],
    range_changes: Sequence[Change] = (),
    format_turn: Callable[[int], str] | None = None,
) -> ForkLog:
    """Return the header and events of a fork of `log`, with `versions` applied.

    `parent_name` is the title that the user gave the parent, or "". `secrets` are removed from
    every event. With `before_turn`, that turn and all later ones are omitted. With `format_turn`,
    the fork's title starts with the turn at which it diverges.
    """
    redactor = Redactor(secrets)
    ranges = resolve_ranges(log.outline, range_changes, versions)
    changed_ids = [
        item_id
        for item_id, version in versions.items()
        if ranges.outline.items[item_id].summary_id and not version.is_compacted
    ]
    versions = versions | redact_items(log, secrets, versions)
    outline = apply_ranges(ranges)
    log = copy(log)  # of the same class, which may hold rows in memory
    log.outline = outline
    versions |= {
        summary.item.id: summary.version for summary in ranges.summaries if summary.version
    }
    stale_summary_ids = _find_stale_summary_ids(outline, changed_ids)
    messages = _select_messages(log, before_turn, versions, stale_summary_ids)
    validate_first_item(outline, messages[0][0] if messages and versions else None)
    has_edits = not all(is_pin_edit(outline, edit) for edit in outline.edits)
    is_verbatim = not (versions or range_changes or redactor or has_edits)
    writer = EventWriter(log, preserve_meta=is_verbatim, redactor=redactor)
    session_id = generate_session_id()
    retained_blocks = {
        items[0].message_id: [item.block_index for item in items]
        for items in messages
        if items[-1].block_index != len(items) - 1
    }
    record = {"version": 1, "author": author, "blocks": retained_blocks}
    details = {"sessionId": session_id, "isVerbatim": is_verbatim}
    writer.add_event(ev.FORK_RECORD, record | details, ignorable=True)
    _write_messages(writer, state, messages, versions, redactor, has_todos=is_verbatim)

    writer.time_ms = get_time_ms()
    for event_type, data in state.settings.items():
        writer.add_event(event_type, data)
    divergence = Divergence(format_turn, before_turn, range_changes) if format_turn else None
    title_data = build_title_data(log, parent_name, versions, writer.events, redactor, divergence)
    if title_data:
        writer.add_event("session/title", title_data)
    route = outline.settings.route
    if route and route.provider and route.model:
        writer.add_event("model/selection", route.model_dump(by_alias=True, exclude_none=True))
    writer.add_event("session/end-seed", {"inherited": True})
    header = build_fork_header(
        session_id,
        parent_id=outline.header.id,
        created_at_ms=writer.time_ms,
        cwd=cwd,
        preset=outline.settings.preset,
    )
    return ForkLog(header, writer.events)


def generate_session_id() -> str:
    return f"session-{generate_id()}"


def build_fork_header(
    session_id: str, *, parent_id: str, created_at_ms: int, cwd: str | None, preset: str | None
) -> ev.Json:
    """Return the log header of a fork of `parent_id`. An empty `cwd` or `preset` is omitted."""
    header = {
        "version": ev.FORMAT_VERSION,
        "id": session_id,
        "createdAt": created_at_ms,
        "parentSession": parent_id,
        "isSeeded": True,
        "delegationDepth": 0,
    }
    optional_fields = {"cwd": cwd, "agentPreset": preset}
    return header | {key: value for key, value in optional_fields.items() if value}


def read_fork_details(log: Log) -> ForkDetails | None:
    """Return the details in the fork record of `log`, or None if it has no such record."""
    first_item = next(iter(log.outline.items.values()), None)
    size = (
        first_item.original_location.offset + first_item.original_location.size
        if first_item
        else log.outline.end_offset
    )
    is_fork = log.outline.header.is_seeded
    return _read_fork_details(log.path, log.outline.generation, size) if is_fork else None


@lru_cache(maxsize=64)
def _read_fork_details(path: Path, generation: str, size: int) -> ForkDetails | None:
    rows = (row for frame in read_frames(path, 0, size) for row in frame.rows)
    try:
        event = ev.parse_event(next(islice(rows, 1, None), b""))
        return ForkDetails.model_validate(event.data) if event.type == ev.FORK_RECORD else None
    except ValueError:
        return None


def _write_messages(
    writer: EventWriter,
    state: ForkState,
    messages: list[list[Item]],
    versions: TargetVersions,
    redactor: Redactor,
    *,
    has_todos: bool,
) -> None:
    log, goal_writer = writer.log, _GoalWriter(writer, state.goal_changes, redactor)
    endings = _read_endings(log, redactor)
    # Summary id -> the (rank, seq) of each node that the summary replaces.
    nodes_by_summary: dict[str, list[tuple[int, int]]] = defaultdict(list)
    turn = messages[0][0].turn if messages else 0
    for items in messages:
        first_item = items[0]
        writer.time_ms = int(first_item.time) or writer.time_ms
        if items is messages[0]:
            _write_system_prompt(writer, state, redactor)
        elif first_item.turn != turn and first_item.rank == first_item.seq:
            writer.end_turn(endings.get(turn))
            turn = first_item.turn
        if first_item.kind == "tool_result" and not writer.has_open_call(first_item):
            continue
        contents = [get_item_content(log, versions, item) for item in items]
        goal_source = goal_writer.start_round(first_item) if first_item.name == "goal" else None
        if compacted_nodes := sorted(nodes_by_summary.pop(first_item.id, ())):
            writer.advance_step()
            message = writer.build_user_message(first_item.message_id, contents[0])
            seq = writer.replace_nodes(
                ev.USER_MESSAGE, message, [seq for _, seq in compacted_nodes]
            )
        else:
            seq = writer.append_message(first_item.message_id, contents)
        if goal_source:
            writer.events[seq]["data"]["source"] = goal_source
        nodes_by_summary[first_item.summary_id].append((first_item.rank, seq))
    if messages and has_todos and state.todos:
        writer.add_event(TODO_WRITE, state.todos)
    writer.end_turn(endings.get(turn))
    goal_writer.write_changes(before=state.end)


class _GoalWriter:
    """Writes goal changes and renumbers rounds. DSH validates each round against those changes."""

    def __init__(self, writer: EventWriter, changes: list[StateEvent], redactor: Redactor) -> None:
        self._writer, self._redactor = writer, redactor
        self._pending_changes = deque(changes)
        self._goal: ev.Json = {}
        self._round_count = 0

    def write_changes(self, before: tuple[int, int]) -> None:
        while self._pending_changes and self._pending_changes[0].position < before:
            data = self._pending_changes.popleft().data
            goal = get_revision_after_removals(self._writer.log.outline, data.get("goal", {}))
            goal = redact_texts(goal, self._redactor)
            self._goal = self._redactor.redact_json(goal)  # for the other fields
            self._writer.add_event(
                GOAL_CHANGE, data | {"goal": self._goal, "roundsStarted": self._round_count}
            )

    def start_round(self, item: Item) -> ev.Json | None:
        """Return the source for the copy of `item`, or None unless it is a round of the goal."""
        self.write_changes(before=(item.original_location.offset, item.original_location.row))
        source, goal = self._writer.get_source(item), self._goal
        is_current = (source.get("goalId"), source.get("revision")) == (
            goal.get("id"),
            goal.get("revision"),
        )
        if item.kind != "context" or not is_current or goal.get("phase") != "active":
            return None
        self._round_count += 1
        return source | {"round": self._round_count}


def _read_endings(log: Log, redactor: Redactor) -> dict[int, ev.Json]:
    """Return the `turn/end` reason of each turn that did not complete, in format 4."""
    outline = log.outline
    endings: dict[int, ev.Json] = {}
    for item in (item for item in outline.iter_transcript() if item.kind == "ending"):
        raw_reason = log.read_event(item.original_location).data["reason"]
        ending = ev.TurnEnding.model_validate(raw_reason)
        reason: ev.Json = {"kind": ending.kind}
        if ending.kind == "error":
            failure = ending.error or ev.Failure()
            error = {"message": failure.message or "Error", "code": failure.code or "UNKNOWN"}
            reason["error"] = failure.model_dump(exclude_none=True) | error
        elif ending.kind == "aborted":
            cause = raw_reason.get("reason")
            reason["reason"] = cause if isinstance(cause, dict) else {"kind": "user"}
        endings[item.turn] = redactor.redact_json(reason)
    if outline.is_turn_open:
        endings[outline.turn_count] = {"kind": "interrupted"}
    return endings


def _find_stale_summary_ids(outline: Outline, changed_ids: list[str]) -> set[str]:
    """Return the ids of the summaries that replace an item in `changed_ids`, transitively.

    The fork omits them, since the model would otherwise never receive the changed item.
    """
    items, summary_ids = outline.items, set[str]()
    for item_id in changed_ids:
        while (item_id := items[item_id].summary_id) in items and item_id not in summary_ids:
            summary_ids.add(item_id)
    return summary_ids


def _select_messages(
    log: Log, before_turn: int | None, versions: TargetVersions, stale_summary_ids: set[str]
) -> list[list[Item]]:
    """Return the items of each message that the fork contains, in write order.

    Compacted messages are written and then replaced by their summary, so that the fork's transcript
    is complete. A summary from `before_turn` on is omitted, which returns its messages to the
    context, unless the user applied it to earlier turns only: that is an edit of those turns.
    """
    outline = log.outline
    end_index = (
        len(outline.transcript_ids)
        if before_turn is None
        else outline.get_turn_start_index(before_turn)
    )
    applied_summary_ids = _select_applied_summary_ids(outline, end_index, before_turn or 0)
    candidates = [
        get_target_item(outline, outline.items[item_id], versions)
        for item_id in (*outline.transcript_ids[:end_index], *applied_summary_ids)
        if item_id not in stale_summary_ids
    ]
    dropped_ids: set[str] = set()
    for item in reversed(candidates):  # a summary follows all the items that it replaces
        if (
            item.rank == RANK_NOT_SENT
            or not is_item_retained(item, versions)
            or item.summary_id in dropped_ids
        ):
            dropped_ids.add(item.id)
    retained_items = [item for item in candidates if item.id not in dropped_ids]
    summary_ids = {item.summary_id for item in retained_items}
    retained_items.sort(
        key=lambda item: (item.seq if item.id in summary_ids else item.rank, item.seq)
    )
    return [list(items) for _, items in groupby(retained_items, key=lambda item: item.seq)]


def _select_applied_summary_ids(outline: Outline, start_index: int, before_turn: int) -> list[str]:
    """Return the user's summaries of turns before `before_turn`, and those nested in them.

    Only the transcript from `start_index` on is searched. The ids are in transcript order.
    """
    summary_ids: dict[str, None] = {}
    for item_id in reversed(outline.transcript_ids[start_index:]):
        if (compaction := outline.compactions.get(item_id)) and (
            (compaction.is_by_desk and compaction.last_turn < before_turn)
            or outline.items[item_id].summary_id in summary_ids
        ):
            summary_ids[item_id] = None
    return list(reversed(summary_ids))


def _write_system_prompt(writer: EventWriter, state: ForkState, redactor: Redactor) -> None:
    """Write the leading system message. Without it, DSH runs one turn and cannot reload the log."""
    log = writer.log
    nodes: list[SurfaceNode | None] = [
        SurfaceNode(item.seq, item.context_location, (item.id,))
        for item in log.outline.items.values()
        if item.kind == "system"
        and (item.original_location.offset, item.original_location.row) < state.end
    ]
    log_at_fork_point = Log(log.path, replace(log.outline, surface_slots=nodes)) if nodes else log
    text = redactor.redact_text(get_system_prompt(log_at_fork_point))
    content = [{"type": "text", "text": text}] if text else []
    source = {"kind": "system-prompt"}
    message = {"id": generate_id(), "role": "system", "source": source, "content": content}
    writer.add_event(
        ev.SYSTEM_MESSAGE, {**writer.ensure_step(), "message": message}, surfaceOp="append"
    )
