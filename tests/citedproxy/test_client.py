import gzip
import json
import logging
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from citedproxy import tools
from citedproxy.client import ask_question, check_connection, search_passages
from citedproxy.schemas import CitedError
from citedproxy.sources import read_result
from citedproxy.transport import ConnectionConfig
from citedproxy.url_validation import (
    build_document_url,
    build_endpoint_url,
    is_loopback_url,
    redact_credentials,
    validate_token,
)
from config.limits import MAX_CITED_REPLY_BYTES
from tests.support.fakes.cited import DEFAULT_TOKEN, FAULTS, NO_ANSWER_EN, FakeCited

ROOT = Path(__file__).parents[2]
VECTORS = json.loads((ROOT / "tests/data/cited_vectors.json").read_bytes())["groups"]
TOKEN_PREFIX = "fake"  # the prefix of the token in every encoding
EMPTY_SEARCH_REPLY = b'{"id":1,"result":{"structuredContent":{"passages":[]}}}'
FAULT_MESSAGES = {
    "401": "refused the token",
    "403": "forbade",
    "404": "Check CITED_URL",
    "502": "HTTP 502",
    "slow": "within 200 ms",
    "drip": "within 200 ms",
    "huge": "over 2 MB",
    "redirect": "final URL",
    "malformed": "malformed",
    "bad_shape": "malformed",
    "drop": "broke",
    "no_model": "no model",
    "rate_limit": "rate limit",
    "echo_token": "Bearer <token> (?token=<token>)",
}


@pytest.fixture
def cited():
    with FakeCited() as server:
        yield server


@pytest.fixture
def connection(cited):
    return ConnectionConfig(cited.url, cited.token, timeout_ms=5000)


def capture_error_message(call, *args):
    with pytest.raises(CitedError) as raised:
        call(*args)
    error = raised.value
    assert error.__cause__ is None and error.__context__ is None
    assert TOKEN_PREFIX not in f"{error!r} {error.values}"
    return str(error)


def set_raw_reply(cited, body, *headers, status="200 OK"):
    head = [f"HTTP/1.1 {status}", "Connection: close", *headers, "", ""]
    cited.set_fault("raw", data="\r\n".join(head).encode() + body, seconds=0)


@pytest.mark.parametrize("case", VECTORS["url"], ids=lambda case: case["name"])
def test_url_is_normalized_to_endpoint_or_rejected(case):
    if case["expected"]:
        assert build_endpoint_url(case["input"]) == case["expected"]
    else:
        assert "CITED_URL" in capture_error_message(build_endpoint_url, case["input"])


@pytest.mark.parametrize(
    "url_suffix",
    ["", "dev:fake", "dev:fake@[::1", "a b", "a..b", "a:0", "a\nb", "a/\ud800", "a" * 9999],
)
def test_invalid_url_error_omits_the_url(url_suffix):
    assert "CITED_URL" in capture_error_message(build_endpoint_url, f"https://{url_suffix}")


@settings(derandomize=True, deadline=None)
@given(st.text("ab1:/@[]%?#. \\é℀"))
def test_endpoint_normalization_is_idempotent(url_suffix):
    with suppress(CitedError):
        assert build_endpoint_url(build_endpoint_url(f"http://{url_suffix}")) == build_endpoint_url(
            f"http://{url_suffix}"
        )


def test_only_loopback_addresses_and_localhost_are_loopback():
    for host in ("localhost", "LOCALHOST:3000", "127.0.0.2", "[::1]", "[::ffff:127.0.0.1]"):
        assert is_loopback_url(f"http://{host}")
    for host in ("localhost.example.com", "127.0.0.1.example.com", "localhost@example.com", "["):
        assert not is_loopback_url(f"http://{host}")


@pytest.mark.parametrize("case", VECTORS["redact"], ids=lambda case: case["name"])
def test_redaction_hides_the_token_and_url_credentials(case):
    assert redact_credentials(**case["input"]) == case["expected"]


def test_redaction_matches_other_percent_encodings():
    assert redact_credentials("a%2bb%2fc a%2Bb/c", "a+b/c") == "<token> <token>"


def test_token_must_be_a_valid_header_value():
    assert validate_token(" abc\n") == "abc"
    for token in ("fake\nx", "fakeé", "fake\0", "fake" * 9999):
        assert "CITED_MCP_TOKEN" in capture_error_message(validate_token, token)


def test_a_document_link_escapes_the_name():
    base = "https://example.com/team"
    page = f"{base}/admin/information/a%2Fb%20%C3%AD.md"
    assert build_document_url(build_endpoint_url(base), "a/b í.md", 0) == f"{page}?highlight=0"
    assert build_document_url(build_endpoint_url(base), "a/b í.md", None) == page


def test_search_returns_numbered_passages(cited, connection):
    (passage,) = search_passages(connection, " envio ", 1).passages
    assert (passage.n, passage.location, passage.position) == (1, "envíos y pagos.md · Envíos", 0)
    assert cited.get_requests()[0]["body"]["params"]["arguments"] == {"query": "envio", "limit": 1}
    assert search_passages(connection, "zeppelin").passages == ()


def test_ask_returns_citations_or_refused_status(connection):
    reply = ask_question(connection, "How long are uncollected instruments kept?")
    assert reply.citations[0].split_overlap()[0] == "We write to you on the day it is ready."
    assert ask_question(connection, "Who won the World Cup?").status == "refused"


def test_connection_check_requires_both_tools(cited, connection):
    check_connection(connection)
    set_raw_reply(cited, b'{"id":1,"result":{"tools":[7,{"name":"cited_search"}]}}')
    assert "cited_ask" in capture_error_message(check_connection, connection)


def test_error_names_the_missing_setting(connection):
    assert "CITED_URL is not set" in capture_error_message(
        check_connection, replace(connection, url=" ")
    )
    assert "CITED_MCP_TOKEN is not set" in capture_error_message(
        check_connection, replace(connection, token="")
    )


def test_url_credentials_are_neither_sent_nor_shown(cited):
    connection = ConnectionConfig(cited.url.replace("://", "://dev:fake@"), cited.token)
    check_connection(connection)
    assert TOKEN_PREFIX not in repr(connection)


def test_plain_http_requires_an_allowed_host(cited, connection, monkeypatch):
    monkeypatch.setattr("citedproxy.transport.is_loopback_url", lambda url: False)
    monkeypatch.setenv("no_proxy", "*")
    assert "Use https://" in capture_error_message(check_connection, connection)
    assert cited.get_requests() == []
    check_connection(replace(connection, plain_http_hosts=frozenset({"127.0.0.1"})))


def test_loopback_bypasses_the_system_proxy(cited):
    script = (
        "from citedproxy import client, transport; "
        f"client.check_connection(transport.ConnectionConfig({cited.url!r}, {cited.token!r}))"
    )
    with FakeCited() as proxy:
        env = os.environ | {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}
        subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=env, check=True, timeout=30)
        assert proxy.get_requests() == []


def test_connection_error_names_the_host():
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed_socket.getsockname()[1]}"
        message = capture_error_message(
            check_connection, ConnectionConfig(f"http://dev:fake@{host}", DEFAULT_TOKEN)
        )
    assert f"Cannot reach Cited at {host}" in message


@pytest.mark.parametrize("call", [search_passages, ask_question])
@pytest.mark.parametrize("fault", sorted(FAULTS - {"sse"}))
def test_each_fault_raises_its_message_within_the_timeout(cited, connection, caplog, fault, call):
    caplog.set_level(logging.DEBUG)
    check_connection(connection)
    cited.set_fault(fault)
    timeout_ms = 200 if fault in ("slow", "drip") else 2000
    start_time = time.monotonic()

    message = capture_error_message(call, replace(connection, timeout_ms=timeout_ms), "telescope")

    assert time.monotonic() - start_time < timeout_ms / 1000 + 0.5
    assert FAULT_MESSAGES[fault] in message
    assert TOKEN_PREFIX not in caplog.text
    assert len(cited.get_requests()) == 2  # neither retried nor redirected
    assert search_passages(connection, "telescope").passages


def test_event_stream_reply_is_parsed(cited, connection):
    cited.set_fault("sse")
    assert search_passages(connection, "退货") == search_passages(connection, "退货")


def test_response_event_is_returned_before_the_stream_closes(cited, connection):
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
    other_events = b'data: {"method":"x"}\r\n\r\ndata: {"id":2,"result":{}}\r\n\r\ndata: ?\r\n\r\n'
    response_event = b"data: " + EMPTY_SEARCH_REPLY.replace(b",", b",\r\ndata:") + b"\r\n\r\n"
    cited.set_fault("raw", data=head + other_events + response_event)
    assert search_passages(connection, "x").passages == ()


def test_size_is_counted_after_decompression(cited, connection):
    set_raw_reply(
        cited,
        gzip.compress(EMPTY_SEARCH_REPLY.ljust(MAX_CITED_REPLY_BYTES)),
        "Content-Encoding: gzip",
    )
    assert search_passages(connection, "x").passages == ()
    oversized_body = gzip.compress(EMPTY_SEARCH_REPLY.ljust(MAX_CITED_REPLY_BYTES + 1))
    set_raw_reply(cited, oversized_body, "Content-Encoding: gzip")
    assert "over 2 MB" in capture_error_message(search_passages, connection, "x")


@pytest.mark.parametrize(
    ("body", "header"),
    [
        pytest.param(b"[" * 100_000, "A: b", id="deep"),
        pytest.param(b"9" * 100_000, "A: b", id="long number"),
        (b"\xff\xfe\xfd", "A: b"),
        (b'{"id":1,"result":{"isError":true}}', "A: b"),
        (EMPTY_SEARCH_REPLY.replace(b"1", b"2"), "A: b"),
        (EMPTY_SEARCH_REPLY, "Content-Encoding: gzip"),
        (b"data: {}", "Content-Type: text/event-stream"),
    ],
)
def test_invalid_body_raises_malformed_reply_error(cited, connection, body, header):
    set_raw_reply(cited, body, header)
    assert "malformed" in capture_error_message(search_passages, connection, "x")


def test_token_echoed_in_headers_is_redacted_in_the_log(cited, connection, caplog):
    caplog.set_level(logging.DEBUG)
    set_raw_reply(cited, b"", f"X-Echo: {cited.token}", status=f"500 {cited.token}")
    capture_error_message(check_connection, connection)
    assert "<token>" in caplog.text and TOKEN_PREFIX not in caplog.text


def test_results_are_redacted_and_sanitized(cited, connection):
    unsafe_text = f"{cited.token} \0\ud800"
    passage = {
        "n": 1,
        "document": unsafe_text,
        "heading": unsafe_text,
        "position": 0,
        "excerpt": unsafe_text,
    }
    content = {"status": "answered", "answer": unsafe_text}
    content["citations"] = [passage | {"lead": len(cited.token)}]
    set_raw_reply(cited, json.dumps({"id": 1, "result": {"structuredContent": content}}).encode())

    reply = ask_question(connection, "x")

    (passage,) = reply.citations
    assert {reply.answer, passage.document, passage.heading} == {"<token> \ufffd\ufffd"}
    assert passage.split_overlap() == ("<token>", " \ufffd\ufffd")


def test_calls_share_a_connection(cited, connection):
    for _ in range(3):
        check_connection(connection)
    assert len({request["client_port"] for request in cited.get_requests()}) == 1


def test_stalled_calls_do_not_delay_another(cited, connection):
    cited.set_fault("slow", times=20)
    with ThreadPoolExecutor(20) as executor:
        stalled_calls = [executor.submit(check_connection, connection) for _ in range(20)]
        while len(cited.get_requests()) < 20 and not stalled_calls[0].done():
            time.sleep(0.01)
        time.sleep(0.05)  # A request is recorded just before it consumes its fault.
        assert search_passages(replace(connection, timeout_ms=1000), "telescope").passages
        assert not any(call.done() for call in stalled_calls)
        cited.shutdown_event.set()


def test_each_thread_gets_its_own_reply(connection):
    queries = ["envio", "stargazing", "deposit", "退货"] * 10
    with ThreadPoolExecutor(10) as executor:
        replies = list(executor.map(lambda query: search_passages(connection, query), queries))
    assert replies == [search_passages(connection, query) for query in queries[:4]] * 10


def test_tool_result_contains_text_and_structured_reply(connection):
    result = tools.run_tool(connection, "cited_search", {"query": "stargazing", "limit": None})
    assert result["text"] == (
        'Cited found 1 passage(s) for "stargazing". Cite each one by its number, like [1].\n\n'
        "1. notes.txt\nStargazing evenings are held every Friday. Children join for free."
    )
    assert read_result("cited_search", **result).passages[0].position == 0


def test_refused_result_text_has_no_source_list(connection):
    result = tools.run_tool(connection, "cited_ask", {"question": "Who won the World Cup?"})
    assert result["text"] == NO_ANSWER_EN
    assert result["meta"]["cited"] == {"status": "refused", "answer": NO_ANSWER_EN, "citations": []}


def test_the_models_session_id_is_mapped_before_it_is_sent(cited, connection):
    for session_id in ("a", " ", None):
        args = {"question": "How much is a telescope cleaning?", "sessionId": session_id}
        tools.run_tool(connection, "cited_ask", args, map_session_id=lambda name: f"alice-{name}")
    assert list(cited.get_sessions()) == ["alice-a"]


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("cited_delete", {}, "no such tool"),
        ("cited_search", [], "query, limit"),
        ("cited_search", {"query": "x", "url": "y"}, "query, limit"),
        ("cited_search", {"query": " "}, "query is empty"),
        ("cited_search", {"query": 1}, "query as a string"),
        *[("cited_search", {"query": "x", "limit": n}, "1 to 8") for n in (0, 9, True, "3", 1.5)],
        ("cited_ask", {}, "question is empty"),
        ("cited_ask", {"question": "x", "sessionId": 1}, "sessionId as a string"),
    ],
)
def test_invalid_arguments_are_rejected_before_the_request(name, args, message):
    assert message in capture_error_message(tools.run_tool, ConnectionConfig("", ""), name, args)


def test_overlong_question_error_suggests_shortening(connection):
    assert "Shorten" in capture_error_message(ask_question, connection, "x" * 1001)
