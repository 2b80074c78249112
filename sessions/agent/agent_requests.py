"""The requests that the bridge sends to Python during a turn, and the user's answers."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from sessions.agent.replaced_file import ReplacedFile
from sessions.log.events import DshModel, Json

PLAN_REVIEW_ID = "plan-review"  # of the question that `exit_plan_mode` asks


class QuestionOption(DshModel):
    label: str
    description: str = ""


class Question(DshModel):
    id: str
    question: str
    header: str = ""
    detail: str = ""
    options: list[QuestionOption] = []
    multi_select: bool = False


class AgentRequest(DshModel):
    """The parameters of a tool approval, of questions for the user, or of a Python tool call."""

    request_id: str
    session_id: str
    root_id: str | None = None  # of the session that Desk opened: differs for a subagent
    is_plan_mode: bool = False  # of that session
    call_id: str | None = None
    name: str = ""
    args: Any = None
    cwd: str = ""
    is_approval_required: bool = False  # by one of DSH's own rules
    reason: str | None = None
    questions: list[Question] = Field(default_factory=list)
    link_target: str = ""  # of the instruction file or skill that DSH would load
    replaced_file: ReplacedFile | None = None  # the file that a `write` would overwrite

    @property
    def plan(self) -> str:
        """The Markdown of the plan that this request submits for review, or ""."""
        is_review = [question.id for question in self.questions] == [PLAN_REVIEW_ID]
        return self.questions[0].detail if is_review else ""

    @property
    def is_escalation(self) -> bool:
        """Whether the call exceeds the permission mode, and so needs approval even if trusted."""
        requested_permissions = isinstance(self.args, dict) and self.args.get("sandbox_permissions")
        return bool(requested_permissions or self.reason or self.is_approval_required)


@dataclass(frozen=True, slots=True)
class Answer:
    verdict: Literal["once", "session", "deny"] = "deny"
    reason: str = ""
    answers: list[Json] | None = None
