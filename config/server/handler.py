"""The ASGI application: synchronous views on a bounded thread pool, and I/O on the event loop."""

import asyncio
import io
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import IO, Any, override

from django.conf import settings
from django.core import signals
from django.core.exceptions import RequestAborted, RequestDataTooBig
from django.core.handlers.asgi import ASGIHandler
from django.db import close_old_connections
from django.http import FileResponse, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.urls import set_script_prefix
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from config import limits
from config.server.middleware import IS_FROM_PROXY

DOWNLOAD_BLOCK_BYTES = 256 * limits.KB
BODY_TIMEOUT_SECONDS = 120  # between two chunks of a request body


class ThreadPoolHandler(ASGIHandler):
    """Runs the whole middleware chain and the view in one call on a pooled thread.

    `ASGIHandler` switches threads for each synchronous middleware, and creates a thread and a
    database connection for each request. Here a client that is slow to send or to receive holds no
    thread, and a view runs to completion even if its client disconnects.
    """

    def __init__(self, thread_count: int, proxy_address: str | None = None) -> None:
        """Forwarded headers are trusted only on connections from `proxy_address`."""
        self.load_middleware(is_async=False)
        self._executor = ThreadPoolExecutor(thread_count, "request")
        self._proxy_address = proxy_address
        self._handle_proxied = ProxyHeadersMiddleware(self.handle, proxy_address or [])
        self._shutdown_event = asyncio.Event()

    def end_streams(self) -> None:
        """End all asynchronous streaming responses, now and later. They would block shutdown."""
        self._shutdown_event.set()

    @override
    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        scope[IS_FROM_PROXY] = bool(scope["client"]) and scope["client"][0] == self._proxy_address
        await (self._handle_proxied if scope[IS_FROM_PROXY] else self.handle)(scope, receive, send)

    @override
    async def handle(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            with closing(await self._read_limited_body(scope, receive)) as body_file:
                response = await asyncio.get_running_loop().run_in_executor(
                    self._executor, self._run_view, scope, body_file
                )
        except RequestAborted:
            return
        except RequestDataTooBig:
            limit_mb = limits.MAX_REQUEST_BYTES // limits.MB
            response = _create_error(f"The request body is over the limit of {limit_mb} MB.", 413)
        except TimeoutError:
            message = f"No part of the request body arrived for {BODY_TIMEOUT_SECONDS} seconds."
            response = _create_error(message, 408)
            response["Connection"] = "close"
        except OSError as error:  # a large body is buffered in a temporary file
            response = _create_error(f"Cannot store the request body: {error.strerror}", 503)
        except asyncio.CancelledError:  # the shutdown timeout expired
            response = _create_error("DSH Desk is shutting down.", 503)
        with suppress(asyncio.CancelledError):
            if isinstance(response, StreamingHttpResponse):
                await self._send_streaming_response(response, receive, send)
            else:
                await self.send_response(response, send)

    async def _read_limited_body(self, scope: Any, receive: Any) -> IO[bytes]:
        """Return the whole body. Raise RequestDataTooBig if it exceeds `MAX_REQUEST_BYTES`."""
        declared_length = dict(scope["headers"]).get(b"content-length")
        if int(declared_length or 0) > limits.MAX_REQUEST_BYTES:
            raise RequestDataTooBig
        byte_count = 0

        async def receive_limited() -> Any:
            nonlocal byte_count
            async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
                message = await receive()
            byte_count += len(message.get("body", b""))
            if byte_count > limits.MAX_REQUEST_BYTES:
                raise RequestDataTooBig
            return message

        body_file = await self.read_body(receive_limited)
        if byte_count and not declared_length:  # Django's parsers need it for a chunked body too
            scope["headers"].append((b"content-length", b"%d" % byte_count))
        return body_file

    def _run_view(self, scope: Any, body_file: IO[bytes]) -> HttpResponseBase:
        prefix = settings.URL_PREFIX
        if not f"{scope['path']}/".startswith(f"{prefix}/"):  # the proxy may have removed it
            scope["path"] = prefix + scope["path"]
        set_script_prefix(prefix)
        signals.request_started.send(sender=type(self), scope=scope)
        request, error_response = self.create_request(scope, body_file)
        if request is None:
            return error_response or _create_error("The request is invalid.", 400)
        request.META[IS_FROM_PROXY] = scope[IS_FROM_PROXY]
        response = self.get_response(request)
        # Both branches release this thread's database connection.
        if response.streaming:
            close_old_connections()
        else:
            response.close()
        return response

    async def _send_streaming_response(
        self, response: StreamingHttpResponse, receive: Any, send: Any
    ) -> None:
        """Send `response` until it ends or the client disconnects, and then close it."""
        stop_conditions = [receive()]  # after the body, the only message is a disconnect
        if response.is_async:
            stop_conditions.append(self._shutdown_event.wait())
        else:
            if isinstance(response, FileResponse):
                response.block_size = DOWNLOAD_BLOCK_BYTES
            response.streaming_content = self._read_blocks(iter(response))
        sender = asyncio.create_task(self.send_response(response, send))
        tasks = [sender, *map(asyncio.create_task, stop_conditions)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await asyncio.to_thread(response.close)
        if sender.cancelled():
            await send({"type": "http.response.body"})  # ignored after a disconnect
        else:
            sender.result()

    async def _read_blocks(self, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
        """Read `chunks` on the thread pool. Django would read all of them into memory."""
        loop, is_exhausted = asyncio.get_running_loop(), False
        while not is_exhausted:
            block = await loop.run_in_executor(self._executor, _read_block, chunks)
            is_exhausted = len(block) < DOWNLOAD_BLOCK_BYTES
            yield block


def _read_block(chunks: Iterator[bytes]) -> bytes:
    """Return at least `DOWNLOAD_BLOCK_BYTES` of `chunks`, or all that remains."""
    block = io.BytesIO()
    for chunk in chunks:
        block.write(chunk)
        if block.tell() >= DOWNLOAD_BLOCK_BYTES:
            break
    return block.getvalue()


def _create_error(message: str, status: int) -> HttpResponse:
    return HttpResponse(message, status=status, content_type="text/plain; charset=utf-8")
