"""Applies the tool policy to the agent's requests, and collects the user's answers."""

import os
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings

from quotes.secret_paths import get_secret_paths
from sessions.agent import plan_policy, tool_policy
from sessions.agent.agent_requests import AgentRequest, Answer
from sessions.agent.replaced_file import read_replaced_file
from sessions.log.events import Json

PROTECTED_PATH_REASON = (
    "that path holds DSH Desk's data or DSH's credentials, which the agent may not access"
)
WITHDRAWN_REASON = "the request was withdrawn before anyone answered"


def get_user_directories() -> list[Path]:
    """Return the directories of the user's global skills and instructions."""
    agents_home = os.environ.get("DSH_AGENTS_HOME", "").strip() or "~/.agents"
    return [Path(settings.DSH_HOME) / "skills", Path(agents_home).expanduser()]


@dataclass(slots=True)
class PendingApproval:
    request: AgentRequest
    answer: Answer | None = None  # stays None if the request is withdrawn
    answered_event: threading.Event = field(default_factory=threading.Event)


@dataclass(eq=False, kw_only=True)
class ApprovalBroker:
    """Answers the requests of one run. Each `handle_*` method blocks until it has an answer."""

    workspace: Path
    attachment_directory: Path
    python_tool_names: Collection[str]  # these need no approval
    trusted_tools: set[str]  # shared with `SessionState`, so it outlives the run
    linked_file_verdicts: dict[str, bool]  # by link target; shared with `SessionState`
    # Prompts in a terminal. If None, a request is pending until `resolve_request` is called.
    request_handler: Callable[[AgentRequest], Answer] | None
    # Returns whether the stored rules approved a call.
    apply_rules: Callable[[AgentRequest], bool]
    on_change: Callable[[], None]  # called when a pending request is added or resolved
    _pending_approvals: dict[str, PendingApproval] = field(default_factory=dict, init=False)
    _escalated_call_ids: set[str | None] = field(default_factory=set, init=False)
    _is_closed: bool = field(default=False, init=False)

    @property
    def has_pending_requests(self) -> bool:
        return bool(self._pending_approvals)

    def list_pending_requests(self) -> list[AgentRequest]:
        return [
            pending_approval.request for pending_approval in list(self._pending_approvals.values())
        ]

    def get_pending_request(self, request_id: str) -> AgentRequest | None:
        pending_approval = self._pending_approvals.get(request_id)
        return pending_approval.request if pending_approval else None

    def resolve_request(self, request_id: str, answer: Answer | None = None) -> bool:
        """Answer a request, or withdraw it if `answer` is None. Return whether it was pending."""
        pending_approval = self._pending_approvals.pop(request_id, None)
        if pending_approval:
            pending_approval.answer = answer
            pending_approval.answered_event.set()
            self.on_change()
        return pending_approval is not None

    def resolve_covered_requests(self) -> None:
        """Allow the pending requests that a newly added rule covers."""
        for request in self.list_pending_requests():
            if self.apply_rules(request):
                self.resolve_request(request.request_id, Answer("once"))

    def withdraw_all_requests(self) -> None:
        """Withdraw the pending requests and all later ones, without calling `on_change`."""
        self._is_closed = True
        for request_id in list(self._pending_approvals):
            if pending_approval := self._pending_approvals.pop(request_id, None):
                pending_approval.answered_event.set()

    def handle_tool_call(self, request: AgentRequest) -> Json:
        is_python_tool = request.name in self.python_tool_names
        if not is_python_tool and (reason := plan_policy.get_denial_reason(request)):
            return {"kind": "deny", "reason": reason}
        match self._evaluate_tool_call(request):
            case "allow":
                return {"kind": "allow"}
            case "deny":
                return {"kind": "deny", "reason": PROTECTED_PATH_REASON}
            case "ask" if self.apply_rules(request):
                return {"kind": "allow"}
            case _:
                return self._request_approval(request)

    def handle_escalation(self, request: AgentRequest) -> Json:
        """Handle DSH's own approval request, unless the user already approved `request.call_id`."""
        if request.is_plan_mode:
            return {"kind": "deny"}
        if request.call_id in self._escalated_call_ids:
            return {"kind": "allow"}
        return self._request_approval(request)

    def handle_questions(self, request: AgentRequest) -> Json:
        answer = self._request_answer(request)
        if answer.answers is None:
            raise ValueError(answer.reason or "the user did not answer")
        return {"answers": answer.answers}

    def handle_linked_file(self, request: AgentRequest) -> Json:
        return {"kind": "allow" if self._is_linked_file_allowed(request) else "deny"}

    def _request_approval(self, request: AgentRequest) -> Json:
        if request.name == "write":
            replaced_file = read_replaced_file(request.args, Path(request.cwd), get_secret_paths())
            request = request.model_copy(update={"replaced_file": replaced_file})
        answer = self._request_answer(request)
        if answer.verdict == "deny":
            reason = f'the user rejected tool "{request.name}"'
            return {"kind": "deny", "reason": f"{reason}: {answer.reason}".removesuffix(": ")}
        if request.is_escalation:
            self._escalated_call_ids.add(request.call_id)
        elif answer.verdict == "session":
            self.trusted_tools.add(request.name)
        return {"kind": "allow"}

    def _evaluate_tool_call(self, request: AgentRequest) -> tool_policy.Verdict:
        if request.name in self.python_tool_names:
            return "allow"
        verdict = tool_policy.evaluate_tool_call(
            request.name,
            request.args,
            Path(request.cwd),
            self.workspace,
            get_secret_paths(),
            attachment_directory=self.attachment_directory,
        )
        if verdict == "deny" or not request.is_escalation:
            return "allow" if verdict == "ask" and request.name in self.trusted_tools else verdict
        return "ask"

    def _is_linked_file_allowed(self, request: AgentRequest) -> bool:
        verdict = tool_policy.evaluate_linked_file(
            Path(request.args["file_path"]),
            Path(request.link_target),
            cwd=Path(request.cwd),
            workspace=self.workspace,
            secret_paths=get_secret_paths(),
            user_directories=get_user_directories(),
        )
        if verdict != "ask":
            return verdict == "allow"
        # DSH checks its instruction files before every step, so a denial is cached too.
        if request.link_target not in self.linked_file_verdicts:
            answer = self._request_answer(request)
            if answer.reason == WITHDRAWN_REASON:
                return False
            self.linked_file_verdicts[request.link_target] = answer.verdict != "deny"
        return self.linked_file_verdicts[request.link_target]

    def _request_answer(self, request: AgentRequest) -> Answer:
        if self.request_handler:
            return self.request_handler(request)
        pending_approval = self._pending_approvals[request.request_id] = PendingApproval(request)
        # Checked after the insertion, so that a concurrent `withdraw_all_requests` cannot miss it.
        if self._is_closed:
            self.withdraw_all_requests()
        else:
            self.on_change()
        pending_approval.answered_event.wait()
        return pending_approval.answer or Answer(reason=WITHDRAWN_REASON)
