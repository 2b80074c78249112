"""The HTTP transport to Cited: one POST per call, bounded in time and size, and never retried.

An error from httpx or json can quote the token, so a CitedError is always raised after the
`except` block has ended. `raise ... from None` would keep the original as `__context__`.
"""

import asyncio
import codecs
import io
import json
import logging
import os
import threading
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.parse import urlsplit

import httpx

from citedproxy.error_messages import MALFORMED_MESSAGE, MESSAGES_BY_STATUS, sanitize_detail
from citedproxy.schemas import CitedError
from citedproxy.url_validation import (
    build_endpoint_url,
    is_loopback_url,
    redact_credentials,
    validate_token,
)
from config.core.errors import gettext_noop
from config.limits import MAX_CITED_REPLY_BYTES, MB

MAX_TIMEOUT_MS = 24 * 60 * 60 * 1000
KEEP_ALIVE_SECONDS = 4  # Node closes idle connections after 5, and calls are not retried
DNS_THREAD_COUNT = 64
AUTO_DETECT_WBITS = zlib.MAX_WBITS | 32
REQUEST_ID = 1
REQUEST_HEADERS = frozendict(
    {
        "Accept": "application/json, text/event-stream",
        "Accept-Encoding": "gzip",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": "2025-06-18",
        "User-Agent": "dsh-desk",
    }
)


@dataclass(frozen=True, slots=True)
class ConnectionConfig:
    url: str = field(repr=False)  # raw input, which may contain a password
    token: str = field(repr=False)
    timeout_ms: int = 30_000
    plain_http_hosts: frozenset[str] = frozenset()


def _validate_endpoint(config: ConnectionConfig) -> str:
    url = build_endpoint_url(config.url)
    parts = urlsplit(url)
    allowed_hosts = {host.strip().strip("[]").lower() for host in config.plain_http_hosts}
    if parts.scheme == "https" or parts.hostname in allowed_hosts or is_loopback_url(url):
        return url
    raise CitedError(
        gettext_noop(
            "Plain HTTP would expose the token on its way to %(host)s. Use https://, or ask the "
            "administrator to allow that host."
        ),
        host=parts.hostname,
    )


def post_request(config: ConnectionConfig, body: bytes) -> tuple[int, object]:
    """POST `body`. Return the HTTP status and the JSON-RPC message, or None if there is none."""
    url = _validate_endpoint(config)
    token = validate_token(config.token)
    host = urlsplit(url).netloc
    timeout_seconds = max(0, min(config.timeout_ms, MAX_TIMEOUT_MS)) / 1000
    with _transport_lock:
        transport = _get_transport()
    future = asyncio.run_coroutine_threadsafe(
        _send_request(transport, url, token, body), transport.loop
    )
    try:
        return future.result(timeout_seconds)
    except TimeoutError:
        sanitized_error = CitedError(
            gettext_noop("Cited did not answer within %(ms)s ms. Try again, or raise the timeout."),
            ms=config.timeout_ms,
        )
    except CitedError as error:
        sanitized_error = CitedError(error.template, **error.values)
    except zlib.error:
        sanitized_error = CitedError(MALFORMED_MESSAGE)
    except httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError:
        sanitized_error = CitedError(
            gettext_noop("The connection to %(host)s broke before Cited had answered. Try again."),
            host=host,
        )
    except Exception as error:  # A bad proxy or certificate setting raises outside httpx's types.
        sanitized_error = CitedError(
            gettext_noop(
                "Cannot reach Cited at %(host)s (%(detail)s). Check CITED_URL, and that Cited is "
                "running."
            ),
            host=host,
            detail=sanitize_detail(str(error) or type(error).__name__, token),
        )
    finally:
        future.cancel()
    raise sanitized_error


class _Transport:
    """An event loop on its own thread, and the HTTP clients that only it uses.

    httpx's timeouts apply to each read, so they do not bound a slow response. A task can be
    cancelled at any await.
    """

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(ThreadPoolExecutor(DNS_THREAD_COUNT, "cited-lookup"))
        self._clients: dict[bool, httpx.AsyncClient] = {}
        threading.Thread(target=self.loop.run_forever, name="cited", daemon=True).start()

    def get_client(self, *, use_system_proxy: bool) -> httpx.AsyncClient:
        if use_system_proxy not in self._clients:
            self._clients[use_system_proxy] = httpx.AsyncClient(
                trust_env=use_system_proxy,
                verify=httpx.create_ssl_context(),  # honours SSL_CERT_FILE on loopback too
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
                timeout=None,
                # With a connection limit, stalled calls would block new ones.
                limits=httpx.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_SECONDS),
            )
        return self._clients[use_system_proxy]


_transport_lock = threading.Lock()
_get_transport = cache(_Transport)
if hasattr(os, "register_at_fork"):  # The loop's thread does not survive a fork.
    os.register_at_fork(after_in_child=_get_transport.cache_clear)

_current_token: ContextVar[str] = ContextVar("current_token", default="")


def _redact_record(record: logging.LogRecord) -> bool:
    """Redact the token from `record`: httpx logs response headers, which may echo it."""
    if token := _current_token.get():
        record.msg, record.args = redact_credentials(record.getMessage(), token), None
    return True


for _logger_name in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy"):
    logging.getLogger(_logger_name).addFilter(_redact_record)


async def _send_request(
    transport: _Transport, url: str, token: str, body: bytes
) -> tuple[int, object]:
    _current_token.set(token)
    headers = REQUEST_HEADERS | {"Authorization": f"Bearer {token}"}
    request = httpx.Request("POST", url, headers=headers, content=body)
    http_client = transport.get_client(use_system_proxy=not is_loopback_url(url))
    async with aclosing(await http_client.send(request, stream=True)) as response:
        status = response.status_code
        if response.is_redirect:
            raise CitedError(
                gettext_noop("Cited's address redirects elsewhere. Set CITED_URL to the final URL.")
            )
        if status in MESSAGES_BY_STATUS:
            raise CitedError(MESSAGES_BY_STATUS[status])
        async with aclosing(_read_bounded_body(response)) as chunks:
            if response.headers.get("Content-Type", "").lower().startswith("text/event-stream"):
                return status, await _read_response_event(chunks)
            return status, _parse_json(b"".join([chunk async for chunk in chunks]))


async def _read_bounded_body(response: httpx.Response) -> AsyncGenerator[bytes]:
    """Yield the decompressed body of `response`. Raise CitedError above the size limit.

    httpx would decompress a whole chunk before its size could be checked.
    """
    is_compressed = response.headers.get("Content-Encoding", "").lower() in ("gzip", "deflate")
    decompressor = zlib.decompressobj(AUTO_DETECT_WBITS)
    remaining_bytes = MAX_CITED_REPLY_BYTES
    async for raw_chunk in response.aiter_raw():
        chunk = (
            decompressor.decompress(raw_chunk, remaining_bytes + 1) if is_compressed else raw_chunk
        )
        remaining_bytes -= len(chunk)
        if remaining_bytes < 0 or response.num_bytes_downloaded > MAX_CITED_REPLY_BYTES:
            raise CitedError(
                gettext_noop(
                    "Cited's reply is over %(size)s MB. Check that CITED_URL points to Cited."
                ),
                size=MAX_CITED_REPLY_BYTES // MB,
            )
        yield chunk


async def _read_response_event(chunks: AsyncIterator[bytes]) -> object:
    """Return the JSON-RPC response among the events in `chunks`, without awaiting their end."""
    utf8_decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
    decoder = io.IncrementalNewlineDecoder(utf8_decoder, translate=True)
    partial_line: list[str] = []
    data_lines: list[str] = []
    while True:
        chunk = await anext(chunks, None)
        *line_ends, remainder = ("\n\n" if chunk is None else decoder.decode(chunk)).split("\n")
        for line_end in line_ends:
            line = "".join(partial_line) + line_end
            partial_line.clear()
            if line.startswith("data:"):
                data_lines.append(line.removeprefix("data:"))
            elif data_lines and not line:
                message = _parse_json("\n".join(data_lines))
                match message:
                    case {"id": reply_id, "result": _} if reply_id == REQUEST_ID:
                        return message
                    case {"id": reply_id, "error": _} if reply_id in (REQUEST_ID, None):
                        return message
                data_lines.clear()
        if chunk is None:
            return None
        partial_line.append(remainder)


def _parse_json(text: str | bytes) -> object:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return None
