"""Publishes session events to the event streams, and broadcasts to the server's processes."""

import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Protocol

MAX_BACKLOG = 5000  # a subscriber that lags further loses events, and recovers them from the log
EVENT_TOPIC, DISCONNECT_TOPIC = "event", "disconnect"


class Event(NamedTuple):
    session_pk: int | None  # None addresses every subscriber
    type: str
    details: dict[str, Any]


class Subscription(queue.Queue[Event]):
    """`get` raises `queue.ShutDown` after `EventBus.disconnect_all`."""

    def __init__(self, on_change: Callable[[], object]) -> None:
        super().__init__(MAX_BACKLOG)
        self.ignored_session_pks: set[int] = set()
        self.on_change = on_change


class Transport(Protocol):
    """Carries messages to the other processes, in order, and passes them to `dispatch_message`."""

    def send_message(self, message: Any) -> None: ...

    def flush_messages(self) -> None: ...


class EventBus:
    def __init__(self) -> None:
        self.transport: Transport | None = None  # None if the server is one process
        self._subscriptions: set[Subscription] = set()
        self._handlers: dict[str, Callable[..., object]] = {
            EVENT_TOPIC: self._deliver_event,
            DISCONNECT_TOPIC: self.close_subscriptions,
        }

    def publish_event(self, session_pk: int | None, type: str, **details: Any) -> None:
        """Send an event to the subscribers of every process. `details` must be JSON values."""
        self.broadcast_message(EVENT_TOPIC, session_pk=session_pk, type=type, details=details)

    def disconnect_all(self) -> None:
        """End every subscription and drop its backlog. Browsers reconnect and re-authenticate.

        Other processes receive this before any event that is published after it returns.
        """
        self.broadcast_message(DISCONNECT_TOPIC)
        if self.transport:
            self.transport.flush_messages()

    def register_handler(self, topic: str, handler: Callable[..., object]) -> None:
        self._handlers[topic] = handler

    def broadcast_message(self, topic: str, **arguments: Any) -> None:
        """Call the handler of `topic` now in this process, and asynchronously in the others."""
        if self.transport:
            self.transport.send_message([topic, arguments])
        self.dispatch_message([topic, arguments])

    def dispatch_message(self, message: list[Any]) -> None:
        topic, arguments = message
        if handler := self._handlers.get(topic):
            handler(**arguments)

    @contextmanager
    def open_subscription(
        self, on_change: Callable[[], object] = lambda: None
    ) -> Iterator[Subscription]:
        """`on_change` is called, in the publisher's thread, after each event and at the end."""
        subscription = Subscription(on_change)
        self._subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions.discard(subscription)

    def close_subscriptions(self) -> None:
        """End the subscriptions of this process only."""
        for subscription in list(self._subscriptions):
            subscription.shutdown(immediate=True)
            subscription.on_change()

    def _deliver_event(self, session_pk: int | None, type: str, details: dict[str, Any]) -> None:
        event = Event(session_pk, type, details)
        for subscription in list(self._subscriptions):
            if session_pk not in subscription.ignored_session_pks:
                with suppress(queue.Full, queue.ShutDown):
                    subscription.put_nowait(event)
                    subscription.on_change()


event_bus = EventBus()
