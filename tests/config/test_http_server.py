"""Request bodies, downloads, streams and shutdown, on a real server."""

import socket
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
from django.contrib.staticfiles import finders

from config import limits
from config.server.handler import DOWNLOAD_BLOCK_BYTES
from tests.support.server import TOKEN, wait_until


def open_connection(server, request_line, *headers):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    lines = [f"{request_line} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {TOKEN}"]
    connection.sendall("\r\n".join([*lines, *headers, "", ""]).encode())
    return connection


def test_request_bodies_are_limited_and_never_truncated(server, create_log):
    url = create_log().add_turn("U1", "A1").url
    http, draft_url = server.start_process().http, f"{url}draft/"
    form_type = "application/x-www-form-urlencoded"
    chunks = iter([b"text=Chunked", b"+draft"])
    assert http.post(draft_url, content=chunks, headers={"Content-Type": form_type}).is_success

    oversized_chunks = (bytes(limits.MB) for _ in range(limits.MAX_REQUEST_BYTES // limits.MB + 1))
    for content in (bytes(limits.MAX_REQUEST_BYTES + 1), oversized_chunks):
        response = http.post(draft_url, content=content)
        assert (response.status_code, "64 MB" in response.text) == (413, True)

    with ExitStack() as stack:  # more incomplete uploads than there are request threads
        for _ in range(40):
            headers = f"Content-Type: {form_type}", "Content-Length: 99"
            connection = stack.enter_context(open_connection(server, f"POST {draft_url}", *headers))
            connection.sendall(b"text=Truncated")
        assert http.get("/healthz").text == "ok"
    server.stop_process()
    assert "Chunked draft" in server.start_process().http.get(url).text


def test_download_of_several_blocks_is_complete_and_can_be_aborted(server):
    name = "admin/js/vendor/xregexp/xregexp.js"
    content, http = Path(finders.find(name)).read_bytes(), server.start_process().http
    assert len(content) > DOWNLOAD_BLOCK_BYTES
    with open_connection(server, f"GET /static/{name}") as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
    for encoding in ("identity", "gzip"):
        assert http.get(f"/static/{name}", headers={"Accept-Encoding": encoding}).content == content
    assert http.head(f"/static/{name}").status_code == 200


def test_streams_hold_no_thread_and_end_on_disconnect_and_shutdown(server):
    process = psutil.Process(server.start_process().process.pid)

    def open_stream():
        return server.http.send(server.http.build_request("GET", "/events/"), stream=True)

    streams = [open_stream()]
    server.http.get("/search/?q=word").raise_for_status()  # starts the search index's threads
    thread_count = process.num_threads()
    streams += [open_stream() for _ in range(limits.MAX_STREAMS_PER_USER - 1)]
    line_iterators = [stream.iter_lines() for stream in streams]
    assert all(next(lines).startswith("retry") for lines in line_iterators)
    wait_until(lambda: process.num_threads() - thread_count < len(streams) - 3)
    assert server.http.get("/events/").status_code == httpx.codes.CONFLICT

    streams.pop().close()
    wait_until(lambda: (streams.append(open_stream()), streams[-1].is_success)[1])
    server.process.terminate()
    assert all("connected" in "".join(lines) for lines in line_iterators[:-1])
    assert server.process.wait(30) == 0
    assert server.log.read_text() == ""


def test_unavailable_port_is_a_one_line_error(server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for port in (listener.getsockname()[1], 70_000):
            result = server.run_command("--no-browser", "--port", port, check=False)
            assert (result.returncode, result.stderr.count("\n")) == (1, 1)
            assert f"Cannot listen on port {port}" in result.stderr
