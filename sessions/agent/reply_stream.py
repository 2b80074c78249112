"""Publishes the agent's streaming reply to the event bus."""

from collections.abc import Callable

from sessions.agent.live_reply import LiveReply
from sessions.event_bus import event_bus
from sessions.log.events import ASSISTANT_MESSAGE, Json


class ReplyStream:
    """Updates `live_reply` from the bridge's notifications about one session."""

    def __init__(self, session_pk: int, on_change: Callable[[], None]) -> None:
        """`on_change` is called when pages must reload the session's state."""
        self.live_reply = LiveReply()
        self.is_retrying = False  # whether DSH is retrying a failed model request
        self._session_pk = session_pk
        self._on_change = on_change

    def handle_notification(self, method: str, payload: Json) -> None:
        match method:
            case "bridge.stream" if payload["type"] == "start":
                self.live_reply.start_attempt()
                self._on_change()
            case "bridge.stream":
                self._publish_delta(payload)
            case "bridge.replied":
                self.live_reply.mark_complete()
            case "bridge.logged":
                if payload["type"] == ASSISTANT_MESSAGE:
                    self.live_reply.discard_logged_segments()
                self.is_retrying = payload["type"] == "llm/retry"
                self._on_change()

    def _publish_delta(self, delta: Json) -> None:
        self.is_retrying = False
        kind = "assistant" if delta["type"] == "text-delta" else "reasoning"
        for payload in self.live_reply.append_text(kind, delta["index"], delta["text"]):
            event_bus.publish_event(self._session_pk, "text", **payload)
