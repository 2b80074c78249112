"""Folds the events of a log into an outline. The fold can resume at any frame."""

from collections.abc import Callable
from copy import copy
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from config.core.errors import gettext_noop
from config.limits import KB, MAX_ROW_BYTES, MB
from sessions.log import editor_records
from sessions.log import events as ev
from sessions.log.event_types import KNOWN_EVENTS, MAX_CATALOG_VERSION, NEWER_EVENTS, NEWER_ORIGINS
from sessions.log.frames import Frame, UnreadableLogError, compute_fingerprint, read_frames
from sessions.log.measure import estimate_tokens, to_single_line
from sessions.log.outline import (
    RANK_NOT_SENT,
    TOKEN_KINDS,
    DeskTitle,
    Goal,
    InboxMessage,
    Item,
    ItemKind,
    LogWarning,
    Outline,
    Request,
    SessionSettings,
    TextLocation,
    TodoWrite,
    TokenUsage,
)
from sessions.log.pin_records import PIN_RECORD, PinRecord
from sessions.log.pins import add_pin_record
from sessions.log.surface import Surface
from sessions.log.titles import FORK_PROVIDER, PREFIX_SEPARATOR, SESSION_PROVIDER

MAX_HEADER_BYTES = 64 * KB
# Midnight in every time zone and DeepSeek's peak hours all start on a multiple of 30 minutes.
USAGE_PERIOD_MS = 30 * 60 * 1000
# DSH removes a prompt from its inbox in one write and logs it in a later one. In between, the
# prompt is kept in `Outline.inbox` under this key, so that a crash does not lose it.
DEQUEUED_INBOX_KEY = "taken"
UPLOAD_MARKER = "session-log-deepseek/delivery-accepted"
_validate_string = TypeAdapter(str).validate_python
_validate_count = TypeAdapter[int](ev.Count).validate_python


def read_header(path: Path) -> tuple[ev.Header, Frame]:
    frame = next((frame for frame in read_frames(path, 0, MAX_HEADER_BYTES) if frame.rows), None)
    if frame is None:
        raise UnreadableLogError(gettext_noop("The log is empty, or its header line is truncated."))
    try:
        return ev.Header.model_validate_json(frame.rows[0]), frame
    except ValidationError:
        raise UnreadableLogError(
            gettext_noop("The log does not start with a session header.")
        ) from None


def fold_log(
    path: Path,
    previous_outline: Outline | None = None,
    texts: dict[TextLocation, str] | None = None,
) -> Outline:
    """Return the current outline of the log at `path`.

    If the log was only appended to since `previous_outline`, only the new frames are read. If
    `texts` is given, the text of each new item is stored in it, so that the indexer need not read
    the log twice.
    """
    size = path.stat().st_size
    fingerprint = compute_fingerprint(path, size)
    if (
        previous_outline
        and previous_outline.end_offset == size
        and previous_outline.fingerprint == fingerprint
    ):
        return previous_outline
    outline = _fold_new_frames(path, size, previous_outline, texts)
    if compute_fingerprint(path, size) == fingerprint:
        return outline
    # The file was replaced meanwhile, so `outline` may have the old items and the new fingerprint.
    if texts:
        texts.clear()
    return fold_log(path, None, texts)


def _fold_new_frames(
    path: Path, end: int, previous_outline: Outline | None, texts: dict[TextLocation, str] | None
) -> Outline:
    """Fold the frames before offset `end`. The caller cannot check later ones for a replacement."""
    if previous_outline and _is_prefix_unchanged(path, previous_outline):
        outline, header_offset = copy(previous_outline), None
    else:
        header, header_frame = read_header(path)
        outline, header_offset = _create_outline(header, header_frame.offset), header_frame.offset
        end = max(end, header_offset + header_frame.size)  # the header may have been incomplete
    builder = OutlineBuilder(outline, texts)
    try:
        byte_count = max(0, end - outline.end_offset)
        for offset, size, rows in read_frames(path, outline.end_offset, byte_count):
            for row_index in range(1 if offset == header_offset else 0, len(rows)):
                builder.process_row(rows[row_index], offset, size, row_index)
            outline.end_offset = offset + size
    except UnreadableLogError as error:
        warning = LogWarning(error.template, error.values)
        outline.corruption_warning = outline.corruption_warning or warning
    outline.fingerprint = compute_fingerprint(path, outline.end_offset)
    return outline


def _is_prefix_unchanged(path: Path, outline: Outline) -> bool:
    return compute_fingerprint(path, outline.end_offset) == outline.fingerprint


def _create_outline(header: ev.Header, header_offset: int) -> Outline:
    return Outline(
        header,
        SessionSettings(cwd=header.cwd, preset=header.agent_preset),
        end_offset=header_offset,
        updated_at=header.created_at,
        newer_feature=f"origin: {header.origin}" if header.origin in NEWER_ORIGINS else "",
        inherited_event_count=header.seed_length,
    )


def _complete_request(request: Request, reply: ev.Message, usage: ev.Usage | None) -> Request:
    usage = usage or ev.Usage()
    return request._replace(
        model=reply.source.model or request.model,
        input_tokens=usage.prompt_tokens,
        cached_tokens=usage.cache_read_tokens,
        output_tokens=usage.output_tokens,
    )


class OutlineBuilder:
    """Applies rows to `outline` in place, with one `handle_*` method for each event type."""

    def __init__(self, outline: Outline, texts: dict[TextLocation, str] | None) -> None:
        self.outline = outline
        self.state = outline.fold_state
        self.settings = outline.settings
        self.surface = Surface(outline, texts)

    def process_row(self, row: bytes, offset: int, size: int, row_index: int) -> None:
        """Apply `row`, which has index `row_index` in the frame of `size` bytes at `offset`."""
        state = self.state
        try:
            event = ev.parse_event(row)
            event_type = event.type
            seq = state.next_seq if event.seq is None else event.seq
            if seq != state.next_seq:
                seq = self._resolve_seq_mismatch(seq)
            if event.seq is not None or not event_type.endswith("-chunks"):
                state.next_seq = seq + 1
            if handler := _HANDLERS.get(event_type):
                handler(self, event, seq, TextLocation(offset, size, row_index))
            elif event_type not in KNOWN_EVENTS:
                self._handle_unknown_event(event, seq, TextLocation(offset, size, row_index))
            state.previous_event_type = event_type
        except ev.RowLimitError:
            self._record_warning(
                gettext_noop(
                    "Event %(seq)s is over %(limit)s MB or nested too deeply, and is skipped."
                ),
                limit=MAX_ROW_BYTES // MB,
            )
        # A malformed payload can raise any of these. Skip the row and continue with the next.
        except ValueError, LookupError, TypeError, AttributeError:
            self._record_warning(
                gettext_noop("A malformed event near sequence number %(seq)s is skipped.")
            )

    def _record_warning(self, template: str, **values: object) -> None:
        outline = self.outline
        outline.corruption_warning = outline.corruption_warning or LogWarning(
            template, {"seq": self.state.next_seq, **values}
        )

    def _resolve_seq_mismatch(self, seq: int) -> int:
        if seq < self.state.next_seq:
            self._record_warning(
                gettext_noop(
                    "Sequence numbers repeat before %(seq)s: two processes wrote to the log concurrently."
                )
            )
            return self.state.next_seq
        # Up to format 1, a packed row covers several sequence numbers.
        if self.outline.header.version > 1:
            self._record_warning(
                gettext_noop("Events are missing, starting at sequence number %(seq)s.")
            )
        return seq

    def _add_display_item(
        self, kind: ItemKind, event: ev.Event, seq: int, location: TextLocation, label: str
    ) -> Item:
        """Append an item that is displayed in the transcript but not sent to the model."""
        outline = self.outline
        item = Item(
            id=f"seq-{seq}.0",
            kind=kind,
            turn=outline.turn_count,
            log_turn=self.state.log_turn,
            step=self.state.step,
            time=event.time,
            seq=seq,
            rank=RANK_NOT_SENT,
            original_location=location,
            display_location=location,
            context_location=location,
            node_seq=None,
            changed_offset=location.offset,
            label=to_single_line(label),
            name=event.type,
        )
        outline.items[item.id] = item
        outline.transcript_ids.append(item.id)
        return item

    def _handle_unknown_event(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        if not event.ignorable:
            self.outline.unknown_event = self.outline.unknown_event or event.type
            if event.type in NEWER_EVENTS:
                self._record_newer_feature(event.type)
        self._add_display_item("event", event, seq, location, "")

    def _record_newer_feature(self, name: str) -> None:
        self.outline.newer_feature = self.outline.newer_feature or name

    def handle_subagent_catalog(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        version = event.data.get("version")
        if isinstance(version, int) and version > MAX_CATALOG_VERSION:
            self._record_newer_feature(f"{event.type} v{version}")

    def handle_subagent_descriptor(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        """Record the label, except in a fork of a subagent, which only inherits this event."""
        label = event.data.get("label")
        if self.outline.is_subagent:
            self.outline.subagent_label = to_single_line(label) if isinstance(label, str) else ""

    def handle_upload_marker(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        is_current_format = event.data.get("sessionFormatVersion") == ev.FORMAT_VERSION
        if is_current_format and event.data.get("sessionId") != self.outline.header.id:
            self.state.has_foreign_upload_marker = True

    def handle_workspace_root(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        """Record that the agent entered or left a worktree, an event that the runtime rejects."""
        self._handle_unknown_event(event, seq, location)
        self.handle_working_directory(event, seq, location)

    def handle_message(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        outline = self.outline
        estimated_tokens = outline.fixed_tokens + outline.live_tokens
        is_reply = event.type == ev.ASSISTANT_MESSAGE
        request = self._build_request(event, seq, location) if is_reply else None
        message = self.surface.add_message(event, seq, location)
        outline.updated_at = max(outline.updated_at, event.time)
        if dequeued_messages := outline.inbox.get(DEQUEUED_INBOX_KEY):
            outline.inbox[DEQUEUED_INBOX_KEY] = tuple(
                entry for entry in dequeued_messages if entry.id != message.id
            )
        if event.type == ev.SYSTEM_MESSAGE:
            outline.has_prompt_sections = message.source.sections is not None
        elif is_reply:
            usage = self._record_usage(event, seq, message.source.model)
            if usage and usage.prompt_tokens and estimated_tokens:
                outline.calibration = usage.prompt_tokens / estimated_tokens
            # An edit's copy of a reply adds no item, and keeps the items of the original.
            if request and (len(outline.items) > request.item_count or not message.content):
                outline.requests.append(_complete_request(request, message, usage))
        elif outline.goal and message.source.kind == "goal" and event.surface_op == "append":
            outline.goal = outline.goal._replace(round_count=outline.goal.round_count + 1)

    def _build_request(self, event: ev.Event, seq: int, location: TextLocation) -> Request | None:
        """Return the request that precedes the reply `event`, or None if Desk or a plugin wrote it."""
        outline, state, route = self.outline, self.state, self.settings.route
        if state.is_in_fork_seed or event.surface_op not in ("append", None):
            return None
        kind_tokens = [outline.kind_tokens.get(kind, 0) for kind in TOKEN_KINDS]
        kind_tokens[0] += outline.fixed_tokens
        return Request(
            number=len(outline.requests) + 1,
            seq=seq,
            location=location,
            turn=outline.turn_count,
            log_turn=state.log_turn,
            step=state.step,
            time=event.time,
            model=route.model if route else "",
            route=route,
            header_location=self.settings.request_header_location,
            input_tokens=0,
            cached_tokens=0,
            output_tokens=0,
            kind_tokens=tuple(kind_tokens),
            edit_count=len(outline.edits),
            compaction_count=outline.compaction_count,
            item_count=len(outline.items),
            slot_count=len(outline.surface_slots),
            revision_count=len(outline.revisions),
        )

    def handle_compaction(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        self._record_usage(event, seq, _validate_string(event.data.get("model", "")))

    def _record_usage(self, event: ev.Event, seq: int, model: str) -> ev.Usage | None:
        outline = self.outline
        if not event.data.get("usage"):
            return None
        usage = ev.Usage.model_validate(event.data["usage"])
        if seq >= outline.inherited_event_count:
            period = int(event.time // USAGE_PERIOD_MS * USAGE_PERIOD_MS)
            route = self.settings.route
            key = (period, model or (route.model if route else ""))
            totals = outline.token_usage.get(key) or TokenUsage()
            outline.token_usage[key] = TokenUsage(
                totals.requests + 1,
                totals.input + usage.input_tokens,
                totals.output + usage.output_tokens,
                totals.cache_read + usage.cache_read_tokens,
                totals.cache_write + usage.cache_write_tokens,
            )
        return usage

    def handle_tool_call(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        self.state.call_start_times[event.data.get("callId")] = event.time
        if event.data.get("name") == "todo_write":
            item_id = self.state.open_call_item_ids.get(event.data.get("callId"))
            if item_id and self.outline.items[item_id].turn == self.outline.turn_count:
                self.outline.todo_writes.append(TodoWrite(item_id))

    def handle_todo_write(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        """Record a list that no `todo_write` call of this turn holds, such as one from a script."""
        outline = self.outline
        previous = outline.todo_writes[-1] if outline.todo_writes else None
        if outline.transcript_ids and (
            not previous
            or previous.event_location
            or outline.items[previous.item_id].turn != outline.turn_count
        ):
            outline.todo_writes.append(TodoWrite(outline.transcript_ids[-1], location))

    def handle_plan_mode(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        self.settings.is_plan_mode = event.data.get("active") is True

    def handle_goal_change(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        self.outline.goal, self.outline.has_goal_changes = None, True
        if goal := event.data.get("goal"):
            self.outline.goal = Goal(
                _validate_string(goal.get("objective", "")),
                _validate_string(goal.get("phase", "")),
                _validate_count(event.data.get("roundsStarted", 0)),
                _validate_count(goal.get("maxGoalRounds", 0)),
                _validate_string(goal.get("blockedReason", {}).get("message", "")),
            )

    def handle_turn_start(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        outline = self.outline
        self.state.log_turn, self.state.step = _validate_count(event.data["turn"]), 0
        outline.turn_count += 1
        outline.is_turn_open, self.state.turn_has_edit = True, False
        self.state.call_start_times.clear()  # the calls of a replay are never removed otherwise
        outline.inbox.pop(DEQUEUED_INBOX_KEY, None)

    def handle_step_start(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        self.state.step = _validate_count(event.data["step"])

    def handle_turn_end(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        outline = self.outline
        was_open, outline.is_turn_open = outline.is_turn_open, False
        has_items = (
            outline.transcript_ids
            and outline.items[outline.transcript_ids[-1]].turn == outline.turn_count
        )
        if was_open and self.state.turn_has_edit and not has_items:
            outline.turn_count -= 1
            return
        ending = ev.TurnEnding.model_validate(event.data.get("reason", {}))
        if ending.kind != "completed":
            label = ending.error.message if ending.error else ""
            item = self._add_display_item("ending", event, seq, location, label)
            outline.items[item.id] = item._replace(
                name=ending.kind, has_failed=ending.kind == "error"
            )

    def handle_end_seed(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        self.state.pending_edit, self.state.is_in_fork_seed = None, False
        self.outline.inbox.pop(DEQUEUED_INBOX_KEY, None)
        if event.data.get("inherited"):
            self.outline.inherited_event_count = seq
            self.outline.token_usage.clear()
            # From DSH 0.2.2, a fork has no parent id, and the runtime then rejects its inherited
            # upload markers.
            if self.state.has_foreign_upload_marker and not self.outline.header.parent_session:
                self._record_newer_feature(UPLOAD_MARKER)

    def handle_inbox(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        data, inbox = event.data, self.outline.inbox
        queued_messages, start = inbox.get(data["target"], ()), data["start"]
        offset, size, row_index, _block = location
        inserted_messages = [
            InboxMessage(
                _validate_string(message.get("id", "")),
                TextLocation(offset, size, row_index, index),
                message.get("source", {}).get("kind") == "user",
            )
            for index, message in enumerate(data["inserted"])
        ]
        end = start + data.get("removedCount", 0)
        inbox[data["target"]] = (
            *queued_messages[:start],
            *inserted_messages,
            *queued_messages[end:],
        )
        # DSH dequeued these messages, unless the user edited (`inserted`) or cancelled them.
        if queued_messages[start:end] and not inserted_messages and "outcome" not in data:
            inbox[DEQUEUED_INBOX_KEY] = (
                *inbox.get(DEQUEUED_INBOX_KEY, ()),
                *queued_messages[start:end],
            )

    def handle_title(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        self.outline.logged_title = _validate_string(event.data["title"])
        self.outline.title_event_count += 1
        self.outline.is_fallback_title = event.data.get("source") == {"kind": "fallback"}
        if event.data.get("source") == {"kind": "user"}:
            self.outline.subagent_label = ""
        self.outline.desk_title = self._read_desk_title(event.data)

    def _read_desk_title(self, data: ev.Json) -> DeskTitle | None:
        source, seqs = data.get("source"), data.get("messageSeqs")
        provider = source.get("provider") if isinstance(source, dict) else None
        if provider not in (SESSION_PROVIDER, FORK_PROVIDER) or not isinstance(seqs, list):
            return None
        prompts = (item for item in self.outline.iter_prompts() if item.seq in seqs)
        return DeskTitle(
            data["title"].partition(PREFIX_SEPARATOR)[0] if provider == FORK_PROVIDER else "",
            "model" in data["source"],
            tuple((item.id, item.display_location) for item in prompts),
        )

    def handle_request_header(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        outline, header = self.outline, ev.RequestHeader.model_validate(event.data["header"])
        self.settings.route = header.config or self.settings.route
        self.settings.request_header_location = location
        outline.fixed_tokens = estimate_tokens(header.model_dump_json())

    def handle_request_context(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        self.settings.context_window = _validate_count(event.data.get("contextWindow", 0))

    def handle_model_selection(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        self.settings.route = ev.Route.model_validate(event.data)

    def handle_preset(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        self.settings.preset = _validate_string(event.data["agentPreset"])

    def handle_permission(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        self.settings.permission = _validate_string(event.data["preset"])

    def handle_working_directory(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        outline = self.outline
        self.settings.cwd = _validate_string(event.data["cwd"])
        self.settings.cwd_changes += ((outline.turn_count + 1, self.settings.cwd),)

    def handle_image_offload(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        for target in event.data["targets"]:
            self.surface.offload_images(target["seq"], target["imageIndexes"])

    def handle_edit_record(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        if event.data.get("version") != 1:
            return self._handle_unknown_event(event, seq, location)
        self.surface.begin_edit(ev.EditRecord.model_validate(event.data), event.time)

    def handle_version_record(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        self.surface.add_compacted_version(ev.parse_message(event), location)

    def handle_fork_record(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        if event.data.get("version") != 1:
            return self._handle_unknown_event(event, seq, location)
        self.state.fork_block_indexes = ev.ForkRecord.model_validate(event.data).blocks
        self.state.is_in_fork_seed = True

    def handle_pin_record(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        if event.data.get("version") != 1:
            return self._handle_unknown_event(event, seq, location)
        add_pin_record(self.outline, PinRecord.model_validate(event.data), event.time)

    def handle_editor_record(self, event: ev.Event, seq: int, location: TextLocation) -> None:
        editor_records.apply_record(self.surface, event, seq, location)


type _Handler = Callable[[OutlineBuilder, ev.Event, int, TextLocation], None]

_HANDLERS: frozendict[str, _Handler] = frozendict(
    {
        **dict.fromkeys(
            (
                ev.USER_MESSAGE,
                ev.ASSISTANT_MESSAGE,
                ev.TOOL_RESULT,
                ev.SYSTEM_MESSAGE,
                ev.DEVELOPER_MESSAGE,
                ev.STEERING_MESSAGE,
            ),
            OutlineBuilder.handle_message,
        ),
        "compaction/summary": OutlineBuilder.handle_compaction,
        "tool/call": OutlineBuilder.handle_tool_call,
        "todo/write": OutlineBuilder.handle_todo_write,
        "plan/mode": OutlineBuilder.handle_plan_mode,
        "goal/change": OutlineBuilder.handle_goal_change,
        "turn/start": OutlineBuilder.handle_turn_start,
        "step/start": OutlineBuilder.handle_step_start,
        "turn/end": OutlineBuilder.handle_turn_end,
        "session/end-seed": OutlineBuilder.handle_end_seed,
        "agent/inbox/spliced": OutlineBuilder.handle_inbox,
        "session/title": OutlineBuilder.handle_title,
        "request/header": OutlineBuilder.handle_request_header,
        "request/context": OutlineBuilder.handle_request_context,
        "model/selection": OutlineBuilder.handle_model_selection,
        "agent-preset/selected": OutlineBuilder.handle_preset,
        "permission/preset": OutlineBuilder.handle_permission,
        "working-directory/change": OutlineBuilder.handle_working_directory,
        "workspace-root/change": OutlineBuilder.handle_workspace_root,
        "subagent/catalog": OutlineBuilder.handle_subagent_catalog,
        "subagent/descriptor": OutlineBuilder.handle_subagent_descriptor,
        UPLOAD_MARKER: OutlineBuilder.handle_upload_marker,
        "image/offload": OutlineBuilder.handle_image_offload,
        ev.EDIT_RECORD: OutlineBuilder.handle_edit_record,
        ev.VERSION_RECORD: OutlineBuilder.handle_version_record,
        ev.FORK_RECORD: OutlineBuilder.handle_fork_record,
        PIN_RECORD: OutlineBuilder.handle_pin_record,
        ev.EDITOR_RECORD: OutlineBuilder.handle_editor_record,
    }
)
