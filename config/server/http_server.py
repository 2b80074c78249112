"""The HTTP server of one process: uvicorn, configured for Desk."""

import asyncio
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import override

from django.conf import settings
from uvicorn.config import Config
from uvicorn.server import Server

from config.server.handler import ThreadPoolHandler
from config.server.listening import BACKLOG, get_proxy_address
from config.server.protocol import LimitedHttpProtocol

# For short blocking calls from the event loop, such as a stream's permission query.
AUXILIARY_THREAD_COUNT = 2
# Longer than clients keep an idle connection, so that they never reuse one that is closing.
KEEP_ALIVE_SECONDS = 120
SHUTDOWN_TIMEOUT_SECONDS = 5


class HttpServer(Server):
    """`run([listener])` serves until `request_shutdown`, or until `should_stop` returns True."""

    def __init__(self, should_stop: Callable[[], bool] = lambda: False) -> None:
        self._should_stop = should_stop
        self.handler = ThreadPoolHandler(settings.REQUEST_THREAD_COUNT, get_proxy_address())
        config = Config(
            self.handler,
            interface="asgi3",
            # Windows's default loop cannot share a listener between processes.
            loop="asyncio:SelectorEventLoop" if sys.platform == "win32" else "uvloop",
            http=LimitedHttpProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,  # the handler applies them
            server_header=False,
            workers=1,  # overrides WEB_CONCURRENCY
            backlog=BACKLOG,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        super().__init__(config)

    def request_shutdown(self) -> None:
        """This is safe to call from a signal handler."""
        self.should_exit = True

    @override
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn's handlers omit SIGHUP, and raise the signal again before Desk's cleanup

    @override
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        executor = ThreadPoolExecutor(AUXILIARY_THREAD_COUNT, "auxiliary")
        asyncio.get_running_loop().set_default_executor(executor)
        await super().startup(sockets)

    @override
    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._should_stop()

    @override
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.handler.end_streams()
        await super().shutdown(sockets)
