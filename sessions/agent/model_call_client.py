"""The typed client of bridge_model_calls.mjs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from sessions.log.events import DshModel, Failure, Json, Route, Usage


@dataclass(frozen=True, slots=True)
class RequestHistory:
    """The events from which the runtime derives a request's messages and tools."""

    session_id: str
    # DSH's turn and step numbers of a reply. The stored events before it precede `events`.
    reply: tuple[int, int] | None = None
    events: Sequence[Json] = ()


@dataclass(frozen=True, slots=True)
class ModelRequest:
    route: Route | None  # None for the logged configuration of `history`
    messages: Sequence[Json] = ()  # in DSH's format; they follow those of `history`
    max_tokens: int | None = None
    history: RequestHistory | None = None
    tools: Sequence[Json] | None = None  # None for those of `history`
    purpose: Literal["compaction"] | None = None  # DSH tells the provider about it


class Delta(DshModel):
    kind: Literal["text", "reasoning"]
    text: str


class ModelCallOutput(DshModel):
    deltas: list[Delta]
    has_ended: bool


class ModelCallResult(DshModel):
    blocks: list[Json]
    replay_state: Json | None = None
    usage: Usage | None = None
    finish_reason: str
    failure: Failure | None = None


class ModelCallClient:
    def __init__(
        self, call_method: Callable[..., Json], call_with_params_file: Callable[..., Json]
    ) -> None:
        self._call_method = call_method
        self._call_with_params_file = call_with_params_file

    def start_call(self, call_id: str, request: ModelRequest) -> None:
        """Send `request`. Unless this raises, the caller must call `close_call`."""
        route, history = request.route, request.history
        self._call_with_params_file(
            "startModelCall",
            callId=call_id,
            route=route and route.model_dump(by_alias=True, exclude_none=True),
            history=history and _serialize_history(history),
            messages=request.messages,
            tools=request.tools,
            maxTokens=request.max_tokens,
            purpose=request.purpose,
        )

    def read_output(self, call_id: str) -> ModelCallOutput:
        """Block until the call has new output or has ended."""
        return ModelCallOutput.model_validate(self._call_method("readModelCall", callId=call_id))

    def stop_call(self, call_id: str) -> None:
        self._call_method("stopModelCall", callId=call_id)

    def close_call(self, call_id: str) -> ModelCallResult:
        """Abort the call if it is still running, and return its result."""
        return ModelCallResult.model_validate(self._call_method("closeModelCall", callId=call_id))


def _serialize_history(history: RequestHistory) -> Json:
    reply = history.reply and {"turn": history.reply[0], "step": history.reply[1]}
    return {"sessionId": history.session_id, "reply": reply, "events": history.events}
