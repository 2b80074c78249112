"""The server-sent event stream, one per browser: change events and streamed model output.

The view authenticates on a request thread. The body is produced on the event loop.
"""

import asyncio
import json
import queue
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache, lru_cache

from django.core.handlers.asgi import ASGIRequest
from django.db import close_old_connections
from django.http import HttpResponseBase, StreamingHttpResponse
from django.utils import translation
from django.views.decorators.http import require_GET

from config import limits
from config.accounts.middleware import AuthenticatedRequest
from config.accounts.models import User
from config.core.errors import ConflictError, gettext_noop
from config.server.counters import Counters
from sessions.event_bus import Event, Subscription, event_bus
from sessions.markdown.render import render_markdown
from sessions.models import Session

HEARTBEAT_SECONDS = 15
# After this the browser reconnects, which authenticates it again.
MAX_STREAM_SECONDS = 300
CONNECTED_MESSAGE = 'retry: 500\ndata: {"type": "connected"}\n\n'
HEARTBEAT_MESSAGE = ":\n\n"

_get_counters = cache(Counters)


@require_GET
def stream_events(request: AuthenticatedRequest) -> HttpResponseBase:
    user_stream_count, total_stream_count = _get_counters().count_streams(request.user.pk)
    if user_stream_count >= limits.MAX_STREAMS_PER_USER or total_stream_count >= limits.MAX_STREAMS:
        raise ConflictError(
            gettext_noop(
                "At most %(own)s browsers can follow live for a user, and %(all)s in all."
            ),
            own=limits.MAX_STREAMS_PER_USER,
            all=limits.MAX_STREAMS,
        )
    stream = EventStream(request.user, translation.get_language())
    # A WSGI server would buffer an asynchronous body until it ends.
    body = stream.generate_messages() if isinstance(request, ASGIRequest) else [CONNECTED_MESSAGE]
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(body, content_type="text/event-stream", headers=headers)


class EventStream:
    """The events of the sessions that are visible to `user`."""

    def __init__(self, user: User, language: str | None) -> None:
        self._user, self._language = user, language
        self._titles: dict[int | None, str] = {None: ""}  # by pk, for visible sessions
        self._change_event = asyncio.Event()

    async def generate_messages(self) -> AsyncIterator[str]:
        loop = asyncio.get_running_loop()

        def wake_stream() -> None:
            if not self._change_event.is_set():
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(self._change_event.set)

        end_time = time.monotonic() + MAX_STREAM_SECONDS
        stream_id = _get_counters().add_stream(self._user.pk)
        try:
            with event_bus.open_subscription(wake_stream) as subscription, suppress(queue.ShutDown):
                yield CONNECTED_MESSAGE
                while time.monotonic() < end_time:
                    yield await self._wait_for_messages(subscription)
        finally:
            _get_counters().remove_stream(stream_id)

    async def _wait_for_messages(self, subscription: Subscription) -> str:
        """Return the messages of all queued events, or a heartbeat if none arrives in time."""
        deadline = time.monotonic() + HEARTBEAT_SECONDS
        while True:
            self._change_event.clear()
            messages = [
                await self._format_event(subscription, subscription.get_nowait())
                for _ in range(subscription.qsize())
            ]
            if subscription.is_shutdown:
                raise queue.ShutDown
            if any(messages):
                return "".join(messages)
            if subscription.empty():
                try:
                    await asyncio.wait_for(self._change_event.wait(), deadline - time.monotonic())
                except TimeoutError:
                    return HEARTBEAT_MESSAGE

    async def _format_event(self, subscription: Subscription, event: Event) -> str:
        """Return the message for `event`, or "" if its session is not visible."""
        pk = event.session_pk
        if pk and pk not in self._titles and pk not in subscription.ignored_session_pks:
            title = await asyncio.to_thread(self._find_title, pk)
            if title is None:
                subscription.ignored_session_pks.add(pk)
            else:
                self._titles[pk] = title
        if pk not in self._titles:
            return ""
        payload = {"session": pk, "type": event.type, **event.details}
        if markdown := payload.pop("markdown", None):
            payload["html"] = await asyncio.shield(_start_rendering(str(markdown)))
        if "status" in payload:
            payload["title"] = self._titles[pk]
        return f"data: {json.dumps(payload)}\n\n"

    def _find_title(self, session_pk: int) -> str | None:
        try:
            session = Session.objects.visible_to(self._user).filter(pk=session_pk).first()
            with translation.override(self._language):
                return str(session) if session else None
        finally:
            close_old_connections()


@lru_cache(maxsize=16)
def _start_rendering(markdown: str) -> asyncio.Future[str]:
    """Render `markdown` off the event loop, once for all the streams of this process."""
    return asyncio.get_running_loop().run_in_executor(None, render_markdown, markdown)
