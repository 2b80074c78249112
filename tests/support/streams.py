"""Reads an event stream in the test's process, with no server."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from sessions.views.stream import CONNECTED_MESSAGE, EventStream


@contextmanager
def open_event_stream(user):
    """Yield an iterator over the messages that `user` receives after "connected"."""
    messages, runner = EventStream(user, "en").generate_messages(), asyncio.Runner()

    async def read_message():
        return await asyncio.wait_for(anext(messages, None), 30)

    with ThreadPoolExecutor(1) as executor:  # Playwright may run an event loop in this thread
        try:
            stream = iter(lambda: executor.submit(runner.run, read_message()).result(), None)
            assert next(stream) == CONNECTED_MESSAGE
            yield stream
        finally:
            executor.submit(runner.close).result()
