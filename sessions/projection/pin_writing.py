"""Appends pin records and pin messages to a log, whether or not a turn is running."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy

from config.accounts.models import User
from config.core.errors import DeskError
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.composer import inbox
from sessions.editing.pin_messages import plan_pin_sync, write_pin_record, write_pin_sync
from sessions.editing.seed_log import build_seed_log
from sessions.editing.writer import EventWriter
from sessions.log.events import Json
from sessions.log.pin_records import PinChange, PinRecord
from sessions.log.pins import add_pin_record, get_pins
from sessions.log.reader import Log
from sessions.models import Session
from sessions.search import watcher


def append_pin_changes(
    user: User, session: Session, changes: Sequence[PinChange], edit_id: str | None = None
) -> None:
    """Log `changes` as part of the edit `edit_id`, or as an edit of their own if it is None."""
    state, author = run_manager.get_state(session), user.get_username()
    with state.lock:
        log = open_log(session)
        if run := state.run:  # the bridge writes the pin messages before its next request
            writer = EventWriter(log)
            write_pin_record(writer, author, changes, edit_id)
            run.runtime.bridge.append_live_events(session.dsh_id, writer.events)
        else:
            with (
                inbox.preserve_prompts(user, session, log),
                run_manager.get_runtime_pool(session.home.directory).lease_runtime() as runtime,
            ):
                if not session.log_path:
                    seed_log = build_seed_log(log, session.dsh_id, author, cwd=session.cwd)
                    runtime.bridge.create_session(seed_log.header, seed_log.events)
                elif log.outline.is_turn_open or log.path.stat().st_size != log.outline.end_offset:
                    runtime.bridge.open_session(session.dsh_id)  # DSH repairs the log
                    runtime.bridge.close_session(session.dsh_id)
                events = _build_events(open_log(session), author, changes, edit_id)
                runtime.bridge.append_events(session.dsh_id, events)
    open_log(session)
    watcher.notify_session_changed(session.pk)


def sync_pin_messages(session: Session) -> None:
    """After an edit or a fork, add and remove pin messages, so that stock DSH sends each pin once too."""
    log = open_log(session)
    if log.outline.pin_records and (events := _build_events(log, "", (), None)):
        # The edit is applied already. If this fails, Desk's next request does it instead.
        with (
            suppress(DeskError),
            run_manager.get_runtime_pool(session.home.directory).lease_runtime() as runtime,
        ):
            runtime.bridge.append_events(session.dsh_id, events)


def _build_events(
    log: Log, author: str, changes: Sequence[PinChange], edit_id: str | None
) -> list[Json]:
    outline = log.outline
    writer = EventWriter(log, outline.fold_state.next_seq, outline.fold_state.log_turn)
    if changes:
        write_pin_record(writer, author, changes, edit_id)
        outline = copy(outline)
        add_pin_record(outline, PinRecord.model_validate(writer.events[0]["data"]), writer.time_ms)
    if outline.surface_slots:  # a message must not precede the first system message
        write_pin_sync(writer, plan_pin_sync(log, get_pins(outline)))
    return writer.events
