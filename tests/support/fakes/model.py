"""A scriptable model on loopback, which speaks Anthropic Messages and OpenAI chat.

Like DeepSeek, it responds with 400 to an invalid history: see `find_history_error`.

A reply is a string (its text) or an object with any of:
    text, reasoning      strings
    tool_calls           [{"name", "arguments": object or raw string, "id": optional}]
    chunk_size, delay    characters per chunk (16) and seconds before each chunk (0)
    status, error        answer with this HTTP status and message (DSH retries 429 and 5xx)
    cut_after            drop the connection after this many chunks
    stop_reason          "max_tokens" to report a truncated answer
    input_tokens         the prompt size to report (default: body bytes / 4)
    purpose              "chat" (default), "title" or "compaction": which requests may take it

With nothing queued, a chat request gets "echo: <last user text>". Title and compaction requests
get fixed texts and never take a chat reply from the queue.
"""

import contextlib
import itertools
import json
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
Frame = tuple[bool, str]  # (carries content, server-sent event text)

# Other providers' logs have unsigned thinking, so only thinking with this prefix is checked.
SIGNED_THINKING_PREFIX = "Think"
TITLE_PROMPT_PREFIX = "Create a concise title for an AI coding-assistant session"
DEFAULT_REPLIES_BY_PURPOSE = {
    "title": "Mock title",
    "compaction": "Mock summary of the earlier conversation.",
}
# DSH adds user-role context of its own after the prompt; the echo skips it.
CONTEXT_PREFIXES = ("<system-reminder>", "Current runtime context")
REPLY_KEYS = frozenset(
    {"text", "reasoning", "tool_calls", "chunk_size", "delay", "status", "error"}
    | {"cut_after", "stop_reason", "input_tokens", "purpose"}
)


def get_text_parts(content: Any) -> list[str]:
    """Return the text parts of a message's `content`, in either protocol."""
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in content or [] if part.get("type") == "text"]


def detect_purpose(headers: dict[str, str], body: Json) -> str:
    if "x-deepseek-harness-compact" in headers:
        return "compaction"
    system = get_text_parts(body.get("system"))
    for message in body.get("messages", []):
        if message.get("role") in ("system", "developer"):
            system += get_text_parts(message.get("content"))
    return "title" if any(text.startswith(TITLE_PROMPT_PREFIX) for text in system) else "chat"


def build_echo_text(body: Json) -> str:
    for message in reversed(body.get("messages", [])):
        if message.get("role") == "user":
            for text in reversed(get_text_parts(message.get("content"))):
                if not text.startswith(CONTEXT_PREFIXES):
                    return f"echo: {text}"
    return "echo:"


def find_history_error(messages: list[Json]) -> str | None:
    conversation = [message for message in messages if message["role"] != "system"]
    if conversation[0]["role"] != "user":
        return "the first message must be the user's"
    pending_call_ids: list[str] = []
    for message in conversation:
        blocks = message["content"]
        if not blocks or any(
            block["type"] == "text" and not block["text"].strip() for block in blocks
        ):
            return "a message is empty"
        if sorted(
            block["tool_use_id"] for block in blocks if block["type"] == "tool_result"
        ) != sorted(pending_call_ids):
            return "tool calls and results are not paired"
        pending_call_ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if any(block["type"] == "thinking" and not block["thinking"] for block in blocks):
            return "thinking must be passed back"
        thinking_blocks = [block for block in blocks if block["type"] == "thinking"]
        if any(
            block["thinking"].startswith(SIGNED_THINKING_PREFIX) and not block.get("signature")
            for block in thinking_blocks
        ):
            return "thinking must keep its signature"
    return "a tool call has no result" if pending_call_ids else None


def split_chunks(text: str, reply: Json) -> list[str]:
    size = max(1, reply.get("chunk_size", 16))
    return [text[start : start + size] for start in range(0, len(text), size)]


def build_anthropic_blocks(reply: Json) -> list[Json]:
    blocks: list[Json] = []
    if reply["reasoning"]:
        blocks.append({"type": "thinking", "thinking": reply["reasoning"], "signature": "mock"})
    if reply["text"]:
        blocks.append({"type": "text", "text": reply["text"]})
    for call in reply["tool_calls"]:
        blocks.append(
            {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["arguments"]}
        )
    return blocks


def build_anthropic_message(reply: Json) -> Json:
    blocks = build_anthropic_blocks(reply)
    return {
        "id": reply["id"],
        "type": "message",
        "role": "assistant",
        "model": reply["model"],
        "content": blocks,
        "stop_reason": reply.get("stop_reason")
        or ("tool_use" if reply["tool_calls"] else "end_turn"),
        "usage": {"input_tokens": reply["input_tokens"], "output_tokens": reply["output_tokens"]},
    }


def generate_anthropic_stream(reply: Json) -> Iterator[Frame]:
    def build_frame(kind: str, **fields: Any) -> Frame:
        return (
            kind == "content_block_delta",
            f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n",
        )

    message = build_anthropic_message(reply)
    usage = {**message["usage"], "output_tokens": 0}
    yield build_frame(
        "message_start", message={**message, "content": [], "stop_reason": None, "usage": usage}
    )
    for index, block in enumerate(message["content"]):
        kind = block["type"]
        if kind == "tool_use":
            start, content = {**block, "input": {}}, block["input"]
            delta_type, field = "input_json_delta", "partial_json"
        else:
            start, content = {"type": kind, kind: ""}, block[kind]
            delta_type, field = f"{kind}_delta", kind
        yield build_frame("content_block_start", index=index, content_block=start)
        for chunk in split_chunks(content, reply):
            yield build_frame(
                "content_block_delta", index=index, delta={"type": delta_type, field: chunk}
            )
        if kind == "thinking":
            signature = {"type": "signature_delta", "signature": block["signature"]}
            yield False, build_frame("content_block_delta", index=index, delta=signature)[1]
        yield build_frame("content_block_stop", index=index)
    yield build_frame(
        "message_delta", delta={"stop_reason": message["stop_reason"]}, usage=message["usage"]
    )
    yield build_frame("message_stop")


def build_openai_completion(reply: Json) -> Json:
    message: Json = {"role": "assistant", "content": reply["text"]}
    if reply["reasoning"]:
        message["reasoning_content"] = reply["reasoning"]
    if reply["tool_calls"]:
        message["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": call["arguments"]},
            }
            for call in reply["tool_calls"]
        ]
    finish_reason = "tool_calls" if reply["tool_calls"] else "stop"
    if reply.get("stop_reason") == "max_tokens":
        finish_reason = "length"
    input_tokens, output_tokens = reply["input_tokens"], reply["output_tokens"]
    return {
        "id": reply["id"],
        "object": "chat.completion",
        "created": 0,
        "model": reply["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": input_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        },
    }


def generate_openai_stream(reply: Json) -> Iterator[Frame]:
    completion = build_openai_completion(reply)

    def build_frame(
        delta: Json, finish_reason: str | None = None, usage: Json | None = None
    ) -> str:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        return f"data: {json.dumps({**completion, 'object': 'chat.completion.chunk', 'choices': choices, 'usage': usage})}\n\n"

    yield False, build_frame({"role": "assistant"})
    for chunk in split_chunks(reply["reasoning"], reply):
        yield True, build_frame({"reasoning_content": chunk})
    for chunk in split_chunks(reply["text"], reply):
        yield True, build_frame({"content": chunk})
    for index, call in enumerate(reply["tool_calls"]):
        function = {"name": call["name"], "arguments": ""}
        yield (
            False,
            build_frame(
                {
                    "tool_calls": [
                        {"index": index, "id": call["id"], "type": "function", "function": function}
                    ]
                }
            ),
        )
        for chunk in split_chunks(call["arguments"], reply):
            yield (
                True,
                build_frame({"tool_calls": [{"index": index, "function": {"arguments": chunk}}]}),
            )
    yield False, build_frame({}, completion["choices"][0]["finish_reason"], completion["usage"])
    yield False, "data: [DONE]\n\n"


class MockModel(ThreadingHTTPServer):
    """The mock server. Use it as a context manager."""

    daemon_threads = True

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), ModelRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._lock = threading.Lock()
        self._requests: list[Json] = []
        self._queue: list[Json] = []
        self.sent_at: list[float] = []  # the send time of each content chunk
        # Answers a chat request instead of the queue, unless it returns None. It may block.
        self.responder: Callable[[Json], Json | None] = lambda request: None
        self._serial = itertools.count(1)

    def __enter__(self) -> MockModel:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def enqueue_replies(self, *replies: Json | str) -> None:
        """Queue replies. Raises ValueError, and queues none, if one is malformed."""
        normalized_replies = [
            {"text": reply} if isinstance(reply, str) else reply for reply in replies
        ]
        for reply in normalized_replies:
            if not isinstance(reply, dict) or set(reply) - REPLY_KEYS:
                raise ValueError(
                    f"a reply is a string or an object with keys from {sorted(REPLY_KEYS)}: {reply!r}"
                )
        with self._lock:
            self._queue += normalized_replies

    def get_pending_replies(self) -> list[Json]:
        with self._lock:
            return list(self._queue)

    def get_requests(self, purpose: str | None = None) -> list[Json]:
        with self._lock:
            return [request for request in self._requests if purpose in (None, request["purpose"])]

    def build_reply(self, request: Json) -> Json:
        """Record a request and return its reply with every default filled in."""
        body, purpose = request["body"], request["purpose"]
        responder_reply = self.responder(request) if purpose == "chat" else None
        with self._lock:
            self._requests.append(request)
            serial = next(self._serial)
            matching_indexes = (
                i for i, reply in enumerate(self._queue) if reply.get("purpose", "chat") == purpose
            )
            index = next(matching_indexes, None)
            selected_reply = responder_reply or (
                {"text": DEFAULT_REPLIES_BY_PURPOSE.get(purpose) or build_echo_text(body)}
                if index is None
                else self._queue.pop(index)
            )
        reply: Json = {
            "text": "",
            "reasoning": "",
            "input_tokens": len(json.dumps(body)) // 4,
            **selected_reply,
        }
        # The history length keeps call ids unique when a session is continued against a new server.
        id_prefix = f"call_{len(body.get('messages', []))}_{serial}"
        calls = []
        for number, call in enumerate(reply.get("tool_calls", [])):
            arguments = call.get("arguments", {})
            arguments_json = (
                arguments
                if isinstance(arguments, str)
                else json.dumps(arguments, ensure_ascii=False)
            )
            calls.append(
                {
                    "id": call.get("id", f"{id_prefix}_{number}"),
                    "name": call["name"],
                    "arguments": arguments_json,
                }
            )
        output_chars = (
            len(reply["text"])
            + len(reply["reasoning"])
            + sum(len(call["arguments"]) for call in calls)
        )
        model = body.get("model", "mock")
        return {
            **reply,
            "id": f"msg_{serial}",
            "model": model,
            "tool_calls": calls,
            "output_tokens": output_chars // 4 + 1,
        }


class ModelRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: MockModel

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a cancelled turn disconnects mid-stream
            super().handle()

    @property
    def route(self) -> str:
        return self.path.partition("?")[0].rstrip("/")

    def do_GET(self) -> None:
        if self.route.endswith("/models"):
            self.send_json({"object": "list", "data": [{"id": "mock", "object": "model"}]})
        else:
            self.send_api_error(404, "no such route")

    def do_POST(self) -> None:
        raw_body = self.read_body()
        if self.route.endswith(("/messages", "/chat/completions")):
            self.send_completion(json.loads(raw_body))
        else:
            self.send_api_error(404, "no such route")

    def read_body(self) -> bytes:
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        parts = []
        while size := int(self.rfile.readline().split(b";")[0], 16):
            parts.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(parts)

    def send_completion(self, body: Json) -> None:
        is_anthropic = self.route.endswith("/messages")
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.build_reply(
            {
                "path": self.path,
                "protocol": "anthropic" if is_anthropic else "openai",
                "purpose": detect_purpose(headers, body),
                "headers": headers,
                "body": body,
            }
        )
        if is_anthropic and (history_error := find_history_error(body["messages"])):
            self.send_api_error(400, history_error)
        elif "status" in reply or "error" in reply:
            self.send_api_error(reply.get("status", 500), reply.get("error", "scripted failure"))
        else:
            self.send_stream(
                generate_anthropic_stream(reply) if is_anthropic else generate_openai_stream(reply),
                reply,
            )

    def send_stream(self, frames: Iterator[Frame], reply: Json) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.send_header("connection", "close")
        self.end_headers()
        chunk_count = 0
        for has_content, text in frames:
            if chunk_count == reply.get("cut_after"):
                return
            if has_content:
                time.sleep(reply.get("delay", 0))
                chunk_count += 1
                self.server.sent_at.append(time.time())
            data = text.encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def send_api_error(self, status: int, message: str) -> None:
        kinds = {401: "authentication_error", 429: "rate_limit_error"}
        kind = kinds.get(status, "api_error" if status >= 500 else "invalid_request_error")
        self.send_json({"type": "error", "error": {"type": kind, "message": message}}, status)

    def send_json(self, value: Any, status: int = 200) -> None:
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
