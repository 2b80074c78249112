"""Builds the part of a new log that precedes its first prompt: pins and handed-off messages."""

from collections.abc import Sequence

from sessions.editing.fork import ForkLog, build_fork_header
from sessions.editing.pin_messages import redact_pin, write_pin_record
from sessions.editing.redactor import Redactor
from sessions.editing.writer import EventWriter, generate_id
from sessions.log import events as ev
from sessions.log.pin_records import Pin, PinChange
from sessions.log.reader import Log


def add_fork_pins(
    fork_log: ForkLog, log: Log, author: str, pins: Sequence[Pin], redactor: Redactor
) -> ForkLog:
    """Return `fork_log` with a record of `pins`, which `log` has, before its last event."""
    *events, end_event = fork_log.events
    writer = EventWriter(log, first_seq=len(events))
    pins = [redact_pin(pin, redactor) for pin in pins]
    _write_initial_pins(writer, author, [pin for pin in pins if pin.text])
    events += writer.events
    return ForkLog(fork_log.header, [*events, end_event | {"seq": len(events)}])


def build_seed_log(
    log: Log,
    session_id: str,
    author: str,
    *,
    cwd: str | None,
    pins: Sequence[Pin] = (),
    messages: Sequence[ev.Json] = (),
    system_prompt: str = "",
    settings: dict[str, ev.Json] | None = None,
) -> ForkLog:
    """Return the log of the session `session_id`, which is that of `log` or continues it.

    `messages` have the user role, and form the first turn. `settings` is data by event type.
    """
    writer = EventWriter(log)
    _write_initial_pins(writer, author, pins)
    if messages:  # DSH logs an update if its own system prompt differs
        content = [{"type": "text", "text": system_prompt}] if system_prompt else []
        source = {"kind": "system-prompt"}
        system_message = {
            "id": generate_id(),
            "role": "system",
            "source": source,
            "content": content,
        }
        data = {**writer.ensure_step(), "message": system_message}
        writer.add_event(ev.SYSTEM_MESSAGE, data, surfaceOp="append")
    for message in messages:
        writer.add_event(ev.USER_MESSAGE, message, surfaceOp="append")
    writer.end_turn()
    for event_type, data in (settings or {}).items():
        writer.add_event(event_type, data)
    writer.add_event("session/end-seed", {"inherited": True})
    header = build_fork_header(
        session_id,
        parent_id=log.outline.header.id,
        created_at_ms=writer.time_ms,
        cwd=cwd,
        preset=log.outline.settings.preset,
    )
    if session_id == log.outline.header.id:
        del header["parentSession"]
    return ForkLog(header, writer.events)


def _write_initial_pins(writer: EventWriter, author: str, pins: Sequence[Pin]) -> None:
    if pins:
        changes = [PinChange(action="pinned", pin=pin) for pin in pins]
        write_pin_record(writer, author, changes, edit_id="")
