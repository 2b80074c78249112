"""A streamed, stoppable model call that is not logged, runs no tool, and counts in Usage."""

import threading
import uuid
from collections.abc import Generator
from contextlib import ExitStack, suppress
from typing import Literal

from django.db import connection
from django.utils import timezone

from config.core.errors import DeskError, gettext_noop
from config.core.text import sanitize_text
from sessions.agent.model_call_client import Delta, ModelCallClient, ModelCallResult, ModelRequest
from sessions.agent.providers import read_provider_config
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import is_peak_time
from sessions.log import events as ev
from sessions.log.measure import estimate_tokens
from sessions.models import Session, Usage

__all__ = ["Delta", "ModelCall", "ModelCallError", "ModelRequest", "build_text_message"]

MAX_REASON_CHARS = 300
CLOSE_TIMEOUT_SECONDS = 10


class ModelCallError(DeskError):
    def __init__(self, model: str, reason: str) -> None:
        for key in read_provider_config().keys.values():  # a provider's error may repeat the key
            reason = reason.replace(key, "…") if len(key) > 4 else reason
        super().__init__(
            gettext_noop("%(model)s did not answer: %(reason)s"),
            model=model,
            reason=reason[:MAX_REASON_CHARS],
        )


def build_text_message(role: Literal["system", "user"], text: str) -> ev.Json:
    return {
        "id": str(uuid.uuid4()),
        "role": role,
        "source": {"kind": "system-prompt" if role == "system" else "user"},
        "content": [{"type": "text", "text": text}],
    }


class ModelCall:
    """One call on behalf of `session`. The caller checks permissions.

    `model` names the model in Usage and in errors, if `request.route` is None. `history_tokens` is
    the size of `request.history`, for the estimate of a call that ends before its usage is reported.
    """

    def __init__(
        self, session: Session, request: ModelRequest, *, model: str = "", history_tokens: int = 0
    ) -> None:
        self.id = uuid.uuid4().hex
        self.session = session
        self.request = request
        self.model = request.route.model if request.route else model
        self.is_stopped = False
        self.result = ModelCallResult(blocks=[], finish_reason="")  # set when the call ends
        self._history_tokens = history_tokens
        self._deltas: list[Delta] = []
        self._client: ModelCallClient | None = None
        self._closed_event = threading.Event()  # clear while the request is open
        self._closed_event.set()

    @property
    def text(self) -> str:
        """The reply's text so far."""
        return "".join([delta.text for delta in self._deltas if delta.kind == "text"])

    @property
    def reasoning(self) -> str:
        return "".join([delta.text for delta in self._deltas if delta.kind == "reasoning"])

    @property
    def blocks(self) -> list[ev.Json]:
        return self.result.blocks

    @property
    def usage(self) -> ev.Usage | None:
        return self.result.usage

    @property
    def finish_reason(self) -> str:
        return self.result.finish_reason

    def stream_reply(self) -> Generator[Delta]:
        """Send the request, and yield its output. Closing the generator aborts the call."""
        runtime_pool = run_manager.get_runtime_pool(self.session.home.directory)
        with runtime_pool.lease_runtime() as runtime, ExitStack() as stack:
            self._closed_event.clear()
            stack.callback(self._closed_event.set)
            if self.is_stopped:
                return
            client = runtime.bridge.model_calls
            client.start_call(self.id, self.request)
            self._client = client
            if not connection.in_atomic_block:
                connection.close()  # a pooled connection must not be held until the reply ends
            try:
                has_ended = False
                while not has_ended and not self.is_stopped:
                    output = client.read_output(self.id)
                    has_ended = output.has_ended
                    self._deltas += output.deltas
                    yield from output.deltas
            finally:
                self._client = None
                self.result = client.close_call(self.id)
                self._save_usage()
        if failure := self.result.failure:
            raise ModelCallError(self.model, failure.message or failure.code)

    def stop_reply(self) -> None:
        """Make `stream_reply` end. Any thread may call this."""
        self.is_stopped = True
        if client := self._client:
            with suppress(DeskError):  # the runtime has exited, which also ends the call
                client.stop_call(self.id)

    def wait_until_closed(self) -> None:
        """After `stop_reply`, wait until the call's Usage row is written."""
        self._closed_event.wait(CLOSE_TIMEOUT_SECONDS)

    def _estimate_usage(self) -> ev.Usage | None:
        """Estimate what the provider bills for a call that it began to answer."""
        if not self._deltas:
            return None
        messages = map(ev.Message.model_validate, self.request.messages)
        return ev.Usage(
            input_tokens=self._history_tokens + sum(estimate_tokens(m.text) for m in messages),
            output_tokens=estimate_tokens(self.reasoning + self.text),
        )

    def _save_usage(self) -> None:
        has_report = self.usage and self.usage.prompt_tokens
        usage, now = self.usage if has_report else self._estimate_usage(), timezone.now()
        if usage and Session.objects.filter(pk=self.session.pk).exists():
            Usage.objects.create(
                session=self.session,
                period_start=now,
                is_peak=is_peak_time(now),
                model=sanitize_text(self.model),
                requests=1,
                input=usage.input_tokens,
                output=usage.output_tokens,
                cache_read=usage.cache_read_tokens,
                cache_write=usage.cache_write_tokens,
                is_logged=False,
            )
