"""Build the template data for the state of a session that is not in its log yet."""

from dataclasses import dataclass
from pathlib import Path

from django.utils.safestring import SafeString, mark_safe

from config.accounts.models import User
from config.core.errors import AgentUnavailableError, DeskError
from config.rpc import try_in_agent_process
from quotes.secret_paths import get_secret_paths
from sessions import permissions
from sessions.agent.agent_requests import AgentRequest
from sessions.agent.approval_rules import Rule, suggest_rules
from sessions.agent.live_reply import Segment
from sessions.agent.run_manager import run_manager
from sessions.composer import outbox
from sessions.composer.chips import DraftMessage
from sessions.markdown.render import render_markdown
from sessions.models import Session
from sessions.transcript import tools


@dataclass(frozen=True, slots=True)
class RenderedSegment:
    segment: Segment
    html: SafeString | None  # None while the segment is still streaming


@dataclass(frozen=True, slots=True)
class ApprovalPrompt:
    request: AgentRequest
    call: tools.ToolCallDisplay
    suggested_rules: list[Rule]


@dataclass(frozen=True, slots=True)
class UnsentMessage:
    pk: int
    text: str
    is_queued: bool  # False if Stop or a restart paused it, so that no later turn sends it


@dataclass(frozen=True, slots=True, kw_only=True)
class RunSnapshot:
    """A serializable copy of what a page shows of a `Run`."""

    status: str
    is_working: bool
    is_retrying: bool
    checkpoint_error: DeskError | None
    min_segment_number: int
    segments: list[Segment]
    pending_requests: list[AgentRequest]
    queue_id: str  # the `OutgoingMessage.queued_by` of the messages that follow this run


@dataclass(frozen=True, slots=True, kw_only=True)
class LiveState:
    run: RunSnapshot | None
    min_segment_number: int
    segments: list[RenderedSegment]
    approval_prompts: list[ApprovalPrompt]
    can_answer: bool
    unsent_messages: list[UnsentMessage]
    last_error: DeskError | None

    @property
    def status(self) -> str:
        return self.run.status if self.run else "idle"


def build_live_state(user: User, session: Session) -> LiveState:
    """Return the unlogged state. Call this before reading the log, or new text could be missed."""
    activity = run_manager.get_activity()
    has_state = session.pk in activity.statuses or session.pk in activity.failed_session_pks
    run, last_error = _read_session_state(session.pk) if has_state else (None, None)
    if not run:  # a process may have been killed during a delivery
        outbox.reconcile_messages(session)
    can_answer = bool(run) and permissions.can_control_run(user, session)
    return LiveState(
        run=run,
        min_segment_number=(run or activity).min_segment_number,
        segments=[_render_segment(segment) for segment in (run.segments if run else ())],
        approval_prompts=[
            _build_approval_prompt(session, request, can_answer)
            for request in (run.pending_requests if run else ())
        ],
        can_answer=can_answer,
        unsent_messages=_list_unsent_messages(user, session, run),
        last_error=last_error,
    )


@try_in_agent_process(fallback=lambda: (None, AgentUnavailableError()))
def _read_session_state(session_pk: int) -> tuple[RunSnapshot | None, DeskError | None]:
    """Copy the state from memory. Pages poll this during a turn, so it loads no row."""
    if not (state := run_manager.find_state(session_pk)):
        return None, None
    state.save_status()  # retries a write that failed
    if not (run := state.run):
        return None, state.last_error
    min_segment_number, segments = run.reply_stream.live_reply.copy_segments()
    snapshot = RunSnapshot(
        status=run.status,
        is_working=run.is_working,
        is_retrying=run.reply_stream.is_retrying,
        checkpoint_error=run.change_recorder.error,
        min_segment_number=min_segment_number,
        segments=segments,
        pending_requests=run.approvals.list_pending_requests(),
        queue_id=run_manager.instance_id,
    )
    return snapshot, state.last_error


def _render_segment(segment: Segment) -> RenderedSegment:
    html = mark_safe(render_markdown(segment.text)) if segment.is_finished else None
    return RenderedSegment(segment, html)


def _build_approval_prompt(
    session: Session, request: AgentRequest, can_answer: bool
) -> ApprovalPrompt:
    """Include the text of an overwritten file only if `can_answer`, since it is not in the log."""
    replaced_text = can_answer and request.replaced_file and request.replaced_file.text
    call = tools.describe_call(request.name, request.args, replaced_text=replaced_text or "")
    rules = suggest_rules(request, Path(session.cwd), get_secret_paths()) if can_answer else []
    return ApprovalPrompt(request, call, rules)


def _list_unsent_messages(
    user: User, session: Session, run: RunSnapshot | None
) -> list[UnsentMessage]:
    rows = outbox.fetch_waiting_messages(user, session)
    queued_pks = {
        row.pk
        for row in rows
        if run and row.status == outbox.Status.QUEUED and row.queued_by == run.queue_id
    }
    return [
        UnsentMessage(
            row.pk, DraftMessage.model_validate_json(row.message).text, row.pk in queued_pks
        )
        for row in rows
    ]
