"""Has the model summarize a whole session for use in another one. The session does not change."""

from dataclasses import dataclass, field

from config.accounts.models import User, record_audit_entry
from config.core.errors import DeskError
from config.rpc import run_in_agent_process
from sessions.editing.omissions import find_omissions
from sessions.models import Session
from sessions.projection.summarizing import get_summary_text, prepare_summary
from sessions.usage import background_calls
from sessions.usage.model_calls import ModelCall

HANDOFF_INSTRUCTIONS = (
    "The summary will brief an agent in a new session, which has no other context."
)


@dataclass(frozen=True, slots=True)
class SummaryState:
    text: str = ""
    running_call_id: str = ""  # if it is set, `text` is incomplete
    error: DeskError | None = None
    omissions: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _CallContext:
    source_text: str
    previous_text: str  # the editor's text, which returns if the call fails or is stopped


@run_in_agent_process
def start_summary(
    user: User, session: Session, instructions: str, previous_text: str
) -> SummaryState:
    try:
        all_instructions = f"{HANDOFF_INSTRUCTIONS}\n{instructions}"
        request = prepare_summary(user, session, instructions=all_instructions)
        context = _CallContext(request.source_text, previous_text)
        entry = background_calls.start_call(
            user, session, ModelCall(session, request.model_request), context
        )
    except DeskError as error:
        return SummaryState(previous_text, error=error)
    record_audit_entry(user, "requested a summary", session.audit_reference)
    return SummaryState(running_call_id=entry.id)


@run_in_agent_process
def read_summary(user: User, session: Session, call_id: str, *, stop: bool = False) -> SummaryState:
    """Return the progress or the result of the call `call_id`. With `stop`, end it first."""
    previous_text = ""
    try:
        entry = background_calls.get_call(user, session, call_id)
        if not isinstance(entry.context, _CallContext):
            raise background_calls.CallNotFoundError
        previous_text = entry.context.previous_text
        if stop:
            entry.stop_call()
        elif entry.is_running:
            return SummaryState(entry.call.text, call_id)
        if entry.error:
            raise entry.error
        text = get_summary_text(entry.call)
    except DeskError as error:
        return SummaryState(previous_text, error=error)
    return SummaryState(text, omissions=find_omissions(entry.context.source_text, text).terms)
