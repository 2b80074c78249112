"""Answers bridge_pins.mjs, which requests the events that synchronize pins during a turn."""

from typing import override

from sessions.agent.agent_requests import AgentRequest
from sessions.catalog.logs import open_log
from sessions.editing.pin_messages import plan_pin_sync, write_pin_sync
from sessions.editing.writer import EventWriter
from sessions.log.events import Json
from sessions.log.pins import get_pins
from sessions.models import Session


class _OpenStepWriter(EventWriter):
    """Writes inside the step that DSH has open at the end of the log."""

    @override
    def ensure_step(self) -> Json:
        state = self.log.outline.fold_state
        return {"turn": state.log_turn, "step": state.step}


def build_pin_events(session_pk: int, request: AgentRequest) -> Json:
    """Return the events to append before a request. `request.args` has its unlogged prompts."""
    session = Session.objects.select_related("home").get(pk=session_pk)
    if request.session_id != session.dsh_id:  # a subagent that inherited a pin record
        return {"events": []}
    log = open_log(session)
    writer = _OpenStepWriter(log)
    write_pin_sync(writer, plan_pin_sync(log, get_pins(log.outline), request.args))
    return {"events": writer.events}
