"""The limits of the HTTP protocol, with a fake transport."""

import asyncio
from unittest.mock import Mock

import pytest
from uvicorn.config import Config
from uvicorn.server import ServerState

from config import limits
from config.server import protocol

REQUEST_START = b"POST / HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture
def open_connection():
    """Return a function that creates a connected protocol. Its event loop and application are mocks."""
    config = Config(Mock(), interface="asgi3", ws="none", log_config=None, proxy_headers=False)
    server_state = ServerState()

    def create_protocol():
        transport = Mock(asyncio.Transport)
        transport.get_extra_info.return_value = None
        transport.is_closing.side_effect = lambda: transport.close.called or transport.abort.called
        connection = protocol.LimitedHttpProtocol(config, server_state, {}, Mock())
        connection._start_asgi_task = Mock()
        connection.connection_made(transport)
        return connection

    return create_protocol


def test_size_limit_applies_to_headers_and_not_to_a_body(open_connection):
    block = b"x" * (limits.MAX_HEADER_BYTES // 2)
    upload, long_header = open_connection(), open_connection()
    upload.data_received(REQUEST_START + b"Content-Length: %d\r\n\r\n" % (3 * len(block)))
    long_header.data_received(REQUEST_START + b"Cookie: ")
    for _ in range(3):
        upload.data_received(block)
        long_header.data_received(block)
    assert not upload.transport.is_closing()
    assert long_header.transport.is_closing()
    (response,) = long_header.transport.write.call_args.args
    assert response.startswith(b"HTTP/1.1 400") and b"256 KB" in response


def test_trailers_are_not_request_headers(open_connection):
    connection = open_connection()
    connection.data_received(
        REQUEST_START + b"Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nX-Desk-User: ann\r\n\r\n"
    )
    assert not connection.cycle.more_body
    assert list(dict(connection.cycle.scope["headers"])) == [b"host", b"transfer-encoding"]


def test_idle_timeout_runs_until_the_headers_are_complete(open_connection):
    connection = open_connection()
    assert connection.timeout_keep_alive_task
    connection.data_received(REQUEST_START)
    assert connection.timeout_keep_alive_task
    connection.data_received(b"\r\n")
    assert not connection.timeout_keep_alive_task


def test_connections_over_the_limit_are_refused(open_connection, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_CONNECTIONS", 2)
    connections = [open_connection() for _ in range(3)]
    assert [connection.transport.is_closing() for connection in connections] == [False, False, True]
    for connection in connections[1:]:
        connection.connection_lost(None)
    assert not open_connection().transport.is_closing()
