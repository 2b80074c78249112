"""A minimal HTTPS client. httpx would use as much CPU for each request as the server under test."""

import asyncio
import zlib
from urllib.parse import urlencode, urlsplit

import httptools

CSRF_TOKEN = "a" * 32
RESPONSE_TIMEOUT_SECONDS = 60


class BrowserConnection:
    """One keep-alive connection, for one request at a time."""

    def __init__(self, base_url, ssl_context, cookie_header):
        self._url, self._ssl_context, self._writer = urlsplit(base_url), ssl_context, None
        self._common_headers = (
            f"Host: {self._url.netloc}\r\nCookie: {cookie_header}\r\nReferer: {base_url}/\r\n"
            f"X-CSRFToken: {CSRF_TOKEN}\r\n"
        )

    async def send_request(self, path, *, is_htmx=False, form=None, on_data=None):
        """Raise OSError for an error status. `on_data` receives the body of an event stream."""
        body = urlencode(form or {})
        headers = [
            "HX-Request: true\r\n" * is_htmx,
            "Accept-Encoding: gzip\r\n" * (not on_data),
            "Content-Type: application/x-www-form-urlencoded\r\n" * bool(form),
            f"Content-Length: {len(body)}\r\n" * bool(form),
        ]
        request_line = f"{'POST' if form else 'GET'} {self._url.path}{path} HTTP/1.1\r\n"
        if not self._writer or self._reader.at_eof():
            self._reader, self._writer = await asyncio.open_connection(
                "127.0.0.1", self._url.port, ssl=self._ssl_context, server_hostname="localhost"
            )
        self._writer.write(
            f"{request_line}{self._common_headers}{''.join(headers)}\r\n{body}".encode()
        )
        response = Response(on_data)
        parser = httptools.HttpResponseParser(response)
        try:
            async with asyncio.timeout(None if on_data else RESPONSE_TIMEOUT_SECONDS):
                while not response.is_complete:
                    if not (data := await self._reader.read(1 << 18)):
                        raise OSError("the connection was closed")
                    parser.feed_data(data)
        except OSError:  # includes TimeoutError
            self.close_socket()
            raise
        if response.headers.get(b"connection") == b"close":
            self.close_socket()
        if parser.get_status_code() >= 400:
            raise OSError(f"status {parser.get_status_code()}")
        return response

    def close_socket(self):
        if self._writer:
            self._writer.transport.abort()
            self._writer = None


class Response:
    """The `on_*` methods are httptools's callbacks."""

    def __init__(self, on_data):
        self.headers, self.chunks, self.is_complete = {}, [], False
        self.on_body = on_data or self.chunks.append

    def on_header(self, name, value):
        self.headers[name.lower()] = value

    def on_message_complete(self):
        self.is_complete = True

    def decode_text(self):
        body = b"".join(self.chunks)
        return (zlib.decompress(body, 31) if b"content-encoding" in self.headers else body).decode()
