"""The lifecycle state of a session that is open in a runtime."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sessions.agent.agent_requests import AgentRequest, Answer
from sessions.agent.approvals import ApprovalBroker
from sessions.agent.live_jobs import LiveJobs
from sessions.agent.live_pins import build_pin_events
from sessions.agent.reply_stream import ReplyStream
from sessions.agent.stored_rules import apply_stored_rules
from sessions.checkpoints.changes import select_workspace
from sessions.checkpoints.recording import ChangeRecorder
from sessions.event_bus import event_bus
from sessions.log.events import Json, Route
from sessions.signals import turn_started
lazy from sessions.agent.runtime import Runtime  # the SDK is slow to import
lazy from sessions.models import Session


@dataclass(frozen=True, slots=True)
class PythonTools:
    """Tools that are implemented in Python, and that the agent may call without approval."""

    definitions: list[Json]
    call_tool: Callable[[str, Json], Json]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    user_pk: int
    workspace: Path
    route: Route
    permission: str
    preset: str | None
    tools: PythonTools
    is_new: bool
    request_handler: Callable[[AgentRequest], Answer] | None
    check_access: Callable[[Run], bool]  # whether `Run.user_pks` may still control the run
    on_idle: Callable[[Run], None]


class Run:
    """Dispatches the runtime's messages about one session to the objects that hold its live state."""

    def __init__(
        self,
        session: Session,
        runtime: Runtime,
        options: RunOptions,
        *,
        trusted_tools: set[str],
        linked_file_verdicts: dict[str, bool],
    ) -> None:
        self.session_pk: int = session.pk
        self.session_id: str = session.dsh_id
        self.runtime = runtime
        self.options = options  # of the first prompt
        self.user_pks = {options.user_pk}  # the users who sent prompts
        self.prompt_count = 0
        self.job_ids: set[str] = set()
        self.is_working = True  # False while only background jobs keep the session open
        self.is_stopped = False
        self.is_goal_armed = False  # whether DSH starts the goal's next round
        self.wake_event = threading.Event()  # makes the supervisor thread check the run again
        self.closed_event = threading.Event()
        self.reply_stream = ReplyStream(session.pk, on_change=self.publish_status)
        self.live_jobs = LiveJobs(session.pk)
        self._last_signalled_prompt_count = 0
        self.approvals = ApprovalBroker(
            workspace=options.workspace,
            attachment_directory=session.home.directory / "attachments",
            python_tool_names={tool["name"] for tool in options.tools.definitions},
            trusted_tools=trusted_tools,
            linked_file_verdicts=linked_file_verdicts,
            request_handler=options.request_handler,
            apply_rules=partial(apply_stored_rules, self.user_pks, options.workspace),
            on_change=self.publish_status,
        )
        self.change_recorder = ChangeRecorder(
            session.pk, has_background_job=lambda: bool(self.job_ids), on_change=self.publish_status
        )

    @property
    def status(self) -> str:
        if self.approvals.has_pending_requests:
            return "waiting"
        return "running" if self.is_working else "background"

    def publish_status(self) -> None:
        event_bus.publish_event(self.session_pk, "changed", status=self.status)

    def handle_request(self, method: str, request: AgentRequest) -> Json:
        if method.startswith("bridge/checkpoint/"):  # also for a run that has lost its access
            self._record_changes(method.rpartition("/")[2], request)
            return {}
        if not self.options.check_access(self):
            raise PermissionError("the user may no longer run the agent in this session")
        match method:
            case "bridge/tool":
                return self.options.tools.call_tool(request.name, request.args)
            case "bridge/gate":
                return self.approvals.handle_tool_call(request)
            case "bridge/escalation":
                return self.approvals.handle_escalation(request)
            case "bridge/question":
                return self.approvals.handle_questions(request)
            case "bridge/pins":
                return build_pin_events(self.session_pk, request)
            case "bridge/linkedFile":
                return self.approvals.handle_linked_file(request)
        raise ValueError(f"unknown method {method!r}")

    def handle_notification(self, method: str, payload: Json) -> None:
        if method == "bridge.withdrawn":
            self.approvals.resolve_request(payload["requestId"])
        elif method == "bridge.job":
            self.live_jobs.handle_notification(payload)
        elif payload["sessionId"] != self.session_id:
            return  # a subagent's progress is read from its own log
        elif method == "session.status":
            self.wake_event.set()
        elif method == "bridge.goal":
            self.is_goal_armed = payload["isArmed"]
            self.publish_status()
        elif method == "session.event":
            self._track_jobs(payload["event"])
        else:
            self.reply_stream.handle_notification(method, payload)
            if method == "bridge.stream" and self._last_signalled_prompt_count < self.prompt_count:
                self._last_signalled_prompt_count = self.prompt_count
                turn_started.send(Run, run=self)

    def _record_changes(self, phase: str, request: AgentRequest) -> None:
        recorder, call_id = self.change_recorder, f"{request.session_id}/{request.call_id}"
        match phase:
            case "startTurn":
                workspace = select_workspace(request.args["initialCwd"], request.cwd)
                recorder.start_turn(request.args["messageId"], Path(workspace))
            case "startCall":
                recorder.start_call(call_id, request.name, request.args)
            case "startWrite":
                recorder.start_write(call_id, Path(request.args["path"]))
            case "endCall":
                recorder.end_call(call_id)
            case "endTurn":
                recorder.end_turn()
                self.publish_status()

    def _track_jobs(self, event: Json) -> None:
        if event["type"] == "job/registered":
            self.job_ids.add(event["data"]["jobId"])
        elif event["type"] == "job/settled":
            self.job_ids.discard(event["data"]["jobId"])
            self.wake_event.set()
