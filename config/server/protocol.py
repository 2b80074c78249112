"""uvicorn's HTTP protocol, with the limits that it leaves to a proxy."""

import asyncio
import math
import sys
from typing import override

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from config import limits

# On Windows, `select` raises for more than 512 sockets, which would stop the event loop.
MAX_CONNECTIONS = 500 if sys.platform == "win32" else math.inf


class LimitedHttpProtocol(HttpToolsProtocol):
    """Limits the number of connections, the size of headers and the wait for them."""

    _header_byte_count = 0  # received since the last complete header section or part of a body

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > MAX_CONNECTIONS:
            self.logger.warning("Refused a connection: %s are open", MAX_CONNECTIONS)
            transport.abort()
        self._start_idle_timer()

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        self._header_byte_count += len(data)
        super().data_received(data)
        if self._header_byte_count > limits.MAX_HEADER_BYTES and not self.transport.is_closing():
            limit_kb = limits.MAX_HEADER_BYTES // limits.KB
            self.send_400_response(f"The request headers are over the limit of {limit_kb} KB.")
        self._start_idle_timer()

    @override
    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._header_byte_count = 0
        # uvicorn appends the trailers of a chunked body to this list. They must not reach the
        # request's scope: a proxy that removes the single sign-on header may forward trailers.
        self.headers = []

    @override
    def on_body(self, body: bytes) -> None:
        self._header_byte_count = 0
        super().on_body(body)

    def _start_idle_timer(self) -> None:
        """Apply the keep-alive timeout also before a request's headers are complete."""
        if not self.transport.is_closing() and (not self.cycle or self.cycle.response_complete):
            self._unset_keepalive_if_required()
            self.timeout_keep_alive_task = self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )
