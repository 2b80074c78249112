"""A fake Cited server on loopback, modelled on the source of Cited 0.1.0.

    with FakeCited() as cited:
        cited.set_fault("drip", seconds=5)
        ...  # call cited.url with cited.token
        cited.get_requests()

Fault modes, for the next calls to /api/mcp:
    401, 403, 404       as Cited sends them         502         a proxy's HTML page
    slow                silent for `seconds` (60)   drip        a byte every 50 ms for `seconds`
    huge                `size` bytes (64 MiB) of valid JSON, with no Content-Length
    redirect            307 to /_elsewhere on this server, where a visit is recorded
    sse                 the right reply, as an event stream
    malformed           half a JSON body            bad_shape   valid JSON, wrong fields
    drop                close without a reply       no_model    Cited has no model connected
    rate_limit          HTTP 200 with isError       echo_token  an error that repeats the bearer
    raw                 `data` as the whole HTTP reply, then `seconds` of silence (not in FAULTS)

Questions to try:
    answered    "How much is a telescope cleaning?"  "¿Cuánto cuesta el envío?"  "退货期限是多少天"
    lead > 0    "How long are uncollected instruments kept?"
    two sources "What does a loan telescope cost?"
    markup      "Which adapter fits the finder?"     (HTML, an emoji and list lines in the excerpt)
    refused     "Who won the World Cup?"

No model runs: an answer is the best matching sentences, each followed by its marker. Search is
SQLite FTS5 with bm25, like Cited's, plus character pairs for Chinese.
"""

import contextlib
import json
import re
import sqlite3
import threading
import time
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import quote

Json = dict[str, Any]
Documents = Mapping[str, Sequence[tuple[str | None, str]]]  # name -> [(heading, passage), ...]

DEFAULT_TOKEN = "fake+cited/token="  # the characters of a base64 token, which URLs must escape
TOOLS = ("cited_search", "cited_ask")
PROTOCOL_VERSIONS = ("2025-06-18", "2025-03-26")
MAX_BODY_BYTES = 1024 * 1024
MAX_QUESTION_LENGTH = 1000
MAX_PASSAGE_COUNT = 8
MAX_OVERLAP_LENGTH = 120
FAULTS = frozenset(
    {"401", "403", "404", "502", "slow", "drip", "huge", "redirect", "sse", "malformed"}
    | {"bad_shape", "drop", "no_model", "rate_limit", "echo_token"}
)
RATE_LIMIT_MESSAGE = "too many tool calls with this token in an hour"
NO_MODEL_MESSAGE = (
    "the AI is not connected yet: the owner connects it in the panel, "
    "or whoever installs Cited sets it on the server"
)
NO_ANSWER_EN = "I can't find that in this business's documents."
NO_ANSWER_ES = "No encuentro eso en los documentos de este negocio."
JSON_TYPE = "application/json; charset=utf-8"
TEXT_TYPE = "text/plain; charset=utf-8"
HTML_TYPE = "text/html; charset=utf-8"

# An invented telescope shop. As in Cited, a section's first passage starts with its heading, and
# a passage that continues a section may start with the last words of the one before.
DOCUMENTS: Documents = {
    "workshop-guide.md": [
        ("Northlight Optics", "Northlight Optics We sell, lend and repair telescopes."),
        (
            "Prices",
            (
                "Prices\n- Telescope cleaning: 45 euros.\n- Mirror alignment: 30 euros."
                "\n- Mount overhaul: 120 euros.\n- Loan telescope: 15 euros a night."
            ),
        ),
        (
            "Repairs",
            (
                "Repairs Every repair starts with a free inspection. "
                "A repair takes ten working days. Our work carries a warranty of 12 months. "
                "We write to you on the day it is ready."
            ),
        ),
        (
            "Repairs",
            (
                "We write to you on the day it is ready. "
                "Uncollected instruments are kept for 90 days. After that they go to a school."
            ),
        ),
        ("Loans", "Loans A loan telescope needs a deposit of 200 euros. Bring it back by noon."),
        (
            "Parts <new & used>",
            (
                "Parts <new & used> The 🔭 finder fits the <b>M42</b> adapter & no other."
                "\n1. Loosen both screws.\n2. Slide it in from the rear."
            ),
        ),
    ],
    "envíos y pagos.md": [
        ("Envíos", "Envíos El envío cuesta 8 euros. Los pedidos llegan en tres días hábiles."),
        ("Pagos", "Pagos Aceptamos tarjeta y transferencia. La factura se envía por correo."),
        ("Horario", "Horario Abrimos de martes a sábado, de 10:00 a 19:00. Cerramos en agosto."),
    ],
    "售后服务.md": [
        ("退货", "退货 退货期限是收货后 30 天。商品须保留原包装。"),
        ("保修", "保修 望远镜的保修期是 24 个月。人为损坏不在保修范围内。"),
    ],
    "notes.txt": [(None, "Stargazing evenings are held every Friday. Children join for free.")],
}

ENGLISH_WORDS = frozenset(
    re.findall(
        r"\w+",
        "the this that what when where which who why how much many do does did is are was can "
        "will have has cost costs price",
    )
)
SPANISH_WORDS = frozenset(
    re.findall(r"\w+", "que cual como cuanto donde cuando quien por para los las es hay cuesta")
)
STOP_WORDS = (
    ENGLISH_WORDS
    | SPANISH_WORDS
    | {"a", "an", "and", "of", "to", "in", "it", "i", "you", "for", "long"}
)
STOP_WORDS |= {"el", "la", "de", "en", "un", "y", "se", "是多", "多少", "少天", "什么", "多久"}
HAN_CHARACTERS = re.compile(r"[\u4e00-\u9fff]+")
SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=。)|\n")


def get_utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def tokenize_text(text: str) -> list[str]:
    """Split `text` into lowercase words without accents, and Chinese into character bigrams."""

    def split_bigrams(match: re.Match[str]) -> str:
        chars = match[0]
        return f" {' '.join(chars[i : i + 2] for i in range(max(1, len(chars) - 1)))} "

    text = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", text)).lower()
    return re.findall(r"[^\W_]+", HAN_CHARACTERS.sub(split_bigrams, text))


def find_overlap(previous: str, text: str) -> str:
    """Return the longest sequence of whole words that ends `previous` and starts `text`."""
    prefixes = (text[: word.end()] for word in re.finditer(r"\S+", text))
    overlaps = [
        prefix
        for prefix in prefixes
        if get_utf16_length(prefix) <= MAX_OVERLAP_LENGTH and previous.endswith(prefix)
    ]
    return overlaps[-1] if overlaps else ""


@dataclass(frozen=True)
class Passage:
    document: str
    heading: str | None
    position: int
    excerpt: str
    overlap: str

    def to_json(self, number: int) -> Json:
        fields = {"n": number, **asdict(self)}
        del fields["overlap"]
        return fields

    def format_location(self) -> str:
        return f"{self.document} · {self.heading}" if self.heading else self.document

    def split_sentences(self) -> list[str]:
        own_text = self.excerpt.removeprefix(self.overlap or self.heading or "")
        parts = (part.strip().removeprefix("- ") for part in SENTENCE_BREAK.split(own_text))
        return [part for part in parts if part]


class DocumentIndex:
    """A full-text index of the passages in `documents`."""

    def __init__(self, documents: Documents) -> None:
        self.passages: list[Passage] = []
        for name, parts in documents.items():
            previous = ""
            for position, (heading, text) in enumerate(parts):
                self.passages.append(
                    Passage(name, heading, position, text, find_overlap(previous, text))
                )
                previous = text
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("CREATE VIRTUAL TABLE passage USING fts5(text)")
        self._db.executemany(
            "INSERT INTO passage (rowid, text) VALUES (?, ?)",
            [
                (i, " ".join(tokenize_text(passage.excerpt)))
                for i, passage in enumerate(self.passages)
            ],
        )

    def close_database(self) -> None:
        with self._lock:
            self._db.close()

    def search_passages(self, query: str, limit: int) -> list[Passage]:
        terms = " OR ".join(f'"{word}"' for word in dict.fromkeys(tokenize_text(query)))
        if not terms:
            return []
        sql = "SELECT rowid FROM passage WHERE passage MATCH ? ORDER BY bm25(passage) LIMIT ?"
        with self._lock:
            return [self.passages[row] for (row,) in self._db.execute(sql, (terms, limit))]

    def find_answers(self, question: str, previous_questions: str) -> list[tuple[str, Passage]]:
        """Return the two best sentences that contain at least half the words of `question`.

        Words from `previous_questions` break ties.
        """
        question_words = set(tokenize_text(question)) - STOP_WORDS
        previous_words = set(tokenize_text(previous_questions)) - STOP_WORDS
        matches_by_score = defaultdict(list)
        for passage in self.search_passages(question, MAX_PASSAGE_COUNT):
            for sentence in passage.split_sentences():
                sentence_words = set(tokenize_text(sentence))
                match_count = len(sentence_words & question_words)
                if question_words and 2 * match_count >= len(question_words):
                    score = match_count, len(sentence_words & previous_words)
                    matches_by_score[score].append((sentence, passage))
        return matches_by_score[max(matches_by_score)][:2] if matches_by_score else []


class RpcError(Exception):
    def __init__(self, message: str, code: int = -32602) -> None:
        super().__init__(message)
        self.code = code


@dataclass
class Fault:
    mode: str
    times: int = 1  # 0 lasts until it is cleared
    seconds: float = 60.0
    size: int = 64 * 1024 * 1024
    data: bytes = b""


@dataclass
class Reply:
    status: int
    body: bytes = b""
    content_type: str = ""
    headers: dict[str, str] = field(default_factory=dict)


def build_json_reply(value: object, status: int = 200) -> Reply:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return Reply(status, text.encode("utf-8", "backslashreplace"), JSON_TYPE)


def build_rpc_result(request_id: object, result: Json) -> Reply:
    return build_json_reply({"jsonrpc": "2.0", "id": request_id, "result": result})


def build_rpc_error(request_id: object, code: int, message: str, status: int = 200) -> Reply:
    error = {"code": code, "message": message[:300]}
    return build_json_reply({"jsonrpc": "2.0", "id": request_id, "error": error}, status)


def build_tool_result(text: str, structured: Json) -> Json:
    return {"content": [{"type": "text", "text": text}], "structuredContent": structured}


def build_tool_error(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def get_request_id(message: object) -> object:
    value = message.get("id") if isinstance(message, dict) else None
    return value if type(value) in (str, int, float) else None


ERROR_REPLIES = {
    "401": Reply(401, b"unauthorized\n", TEXT_TYPE, {"WWW-Authenticate": "Bearer"}),
    "403": Reply(403, b"forbidden\n", TEXT_TYPE),
    "404": Reply(404),
    "405": Reply(405, b"method not allowed\n", TEXT_TYPE, {"Allow": "POST"}),
    "413": Reply(413, b"request body too large\n", TEXT_TYPE),
    "502": Reply(502, b"<html><body><h1>502 Bad Gateway</h1></body></html>", HTML_TYPE),
    "redirect": Reply(307, headers={"Location": "/_elsewhere"}),
}
NOT_JSON = object()


class FakeCited:
    """The fake server. Use it as a context manager."""

    def __init__(self, token: str = DEFAULT_TOKEN, *, documents: Documents = DOCUMENTS) -> None:
        self.token = token.strip()
        self.index = DocumentIndex(documents)
        self.shutdown_event = threading.Event()
        self._lock = threading.Lock()
        self._requests: list[Json] = []
        self._sessions: dict[str, list[Json]] = {}
        self._fault: Fault | None = None
        self._server = CitedHttpServer(("127.0.0.1", 0), CitedRequestHandler)
        self._server.cited = self
        self._thread = threading.Thread(
            target=self._server.serve_forever, args=(0.02,), daemon=True
        )
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> FakeCited:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown_event.set()
        if self._thread.is_alive():
            self._server.shutdown()
        self._server.server_close()
        self.index.close_database()

    def set_fault(self, mode: str | int | None, **options: Any) -> None:
        """Set the fault for the next calls (with the options of Fault); None clears it."""
        if mode is not None and str(mode) not in FAULTS | {"raw"}:
            raise ValueError(f"unknown fault {mode!r}; choose from {sorted(FAULTS)}")
        with self._lock:
            self._fault = None if mode is None else Fault(str(mode), **options)

    def consume_fault(self) -> Fault:
        with self._lock:
            fault = self._fault or Fault("")
            fault.times -= 1
            if fault.times == 0:
                self._fault = None
            return fault

    def record_request(self, request: Json) -> None:
        with self._lock:
            self._requests.append(request)

    def get_requests(self) -> list[Json]:
        with self._lock:
            return list(self._requests)

    def get_sessions(self) -> dict[str, list[Json]]:
        with self._lock:
            return {key: list(turns) for key, turns in self._sessions.items()}

    def handle_mcp_request(self, method: str, headers: Mapping[str, str], message: object) -> Reply:
        """Handle one request to /api/mcp, with the same checks in the same order as Cited."""
        origin = headers.get("origin", "").strip()
        if not self.token:
            return ERROR_REPLIES["404"]
        if origin and origin.partition("://")[2].rstrip("/") != headers.get("host"):
            return ERROR_REPLIES["403"]
        if headers.get("authorization") != f"Bearer {self.token}":
            return ERROR_REPLIES["401"]
        if method != "POST":
            return ERROR_REPLIES["405"]
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return ERROR_REPLIES["413"]
        if message is NOT_JSON:
            return build_rpc_error(None, -32700, "the body is not valid JSON", 400)
        call = message if isinstance(message, dict) else {}
        name = call.get("method")
        version = headers.get("mcp-protocol-version", "").strip()
        if version and version not in PROTOCOL_VERSIONS:
            return build_rpc_error(
                None, -32600, f"the protocol version {version} is not supported", 400
            )
        if call.get("jsonrpc") != "2.0" or not isinstance(name, str) or not name:
            return build_rpc_error(
                get_request_id(call), -32600, "the message is not a JSON-RPC request"
            )
        if "id" not in call:
            return Reply(202)
        try:
            return build_rpc_result(
                get_request_id(call), self._dispatch_method(name, call.get("params"))
            )
        except RpcError as error:
            return build_rpc_error(get_request_id(call), error.code, str(error))

    def _dispatch_method(self, method: str, params: object) -> Json:
        if method == "tools/list":
            return {"tools": [{"name": name} for name in TOOLS]}
        if method == "tools/call":
            return self._call_tool(params)
        raise RpcError(f"the method {method} is not implemented", -32601)

    def _call_tool(self, params: object) -> Json:
        if not isinstance(params, dict):
            raise RpcError("tools/call needs the name of a tool and its arguments")
        name, arguments = params.get("name"), params.get("arguments")
        if not isinstance(name, str) or not name:
            raise RpcError("tools/call needs the name of a tool")
        if name not in TOOLS:
            raise RpcError(f"Unknown tool: {name}")
        required_name, optional_name = (
            ("query", "limit") if name == "cited_search" else ("question", "sessionId")
        )
        if not isinstance(arguments, dict) or not set(arguments) <= {required_name, optional_name}:
            raise RpcError(
                f"the arguments of {name} are a {required_name} and an optional {optional_name}"
            )
        text = arguments.get(required_name)
        if not isinstance(text, str) or not text.strip():
            raise RpcError(f"the {required_name} must be a non-empty string")
        if name == "cited_search":
            return self._call_search(text.strip(), arguments.get("limit", 5))
        return self._call_ask(text.strip(), arguments.get("sessionId", ""))

    def _call_search(self, query: str, limit: Any) -> Json:
        if isinstance(limit, bool) or limit not in range(1, MAX_PASSAGE_COUNT + 1):
            raise RpcError(f"the limit must be an integer between 1 and {MAX_PASSAGE_COUNT}")
        if get_utf16_length(query) > MAX_QUESTION_LENGTH:
            return build_tool_error("the query is too long")
        hits = list(enumerate(self.index.search_passages(query, int(limit)), 1))
        text = f'No passage of the documents of this installation matches "{query}".'
        if hits:
            text = f'Cited found {len(hits)} passage(s) for "{query}". '
            text += "Cite each one by its number, like [1].\n\n"
            text += "\n".join(
                f"{number}. {hit.format_location()}\n{hit.excerpt}" for number, hit in hits
            )
        return build_tool_result(text, {"passages": [hit.to_json(number) for number, hit in hits]})

    def _call_ask(self, question: str, session: object) -> Json:
        if not isinstance(session, str):
            raise RpcError("the sessionId must be a string")
        if get_utf16_length(question) > MAX_QUESTION_LENGTH:
            return build_tool_error("the question cannot be asked")
        session = session.strip()
        previous_questions = " ".join(
            turn["question"] for turn in self.get_sessions().get(session, [])[-6:]
        )
        matches = self.index.find_answers(question, previous_questions)
        if not matches:
            words = tokenize_text(question)
            is_english = (
                sum((word in ENGLISH_WORDS) - (word in SPANISH_WORDS) for word in words) > 0
            )
            no_answer_text = NO_ANSWER_EN if is_english else NO_ANSWER_ES
            return build_tool_result(
                no_answer_text, {"status": "refused", "answer": no_answer_text, "citations": []}
            )
        numbers = {
            passage: number
            for number, passage in enumerate(dict.fromkeys(passage for _, passage in matches), 1)
        }
        answer = " ".join(
            f"{sentence.rstrip('.。')} [{numbers[passage]}]{'。' if sentence[-1] == '。' else '.'}"
            for sentence, passage in matches
        )
        if session:
            with self._lock:
                turn = {"question": question, "answer": answer}
                self._sessions.setdefault(session, []).append(turn)
        sources = "\n".join(
            f"{number}. {passage.format_location()} (position {passage.position})"
            for passage, number in numbers.items()
        )
        citations = [
            {**passage.to_json(number), "lead": get_utf16_length(passage.overlap)}
            for passage, number in numbers.items()
        ]
        return build_tool_result(
            f"{answer}\n\nSources:\n{sources}",
            {"status": "answered", "answer": answer, "citations": citations},
        )


class CitedHttpServer(ThreadingHTTPServer):
    cited: FakeCited
    request_queue_size = 128


class CitedRequestHandler(BaseHTTPRequestHandler):
    server: CitedHttpServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # clients disconnect on faults
            super().handle()

    def route_request(self) -> None:
        cited = self.server.cited
        if cited.shutdown_event.is_set():
            self.close_connection = True
            return
        raw_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            message = json.loads(raw_body)
        except ValueError:
            message = NOT_JSON
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = raw_body.decode("utf-8", "replace") if message is NOT_JSON else message
        request = {"method": self.command, "path": self.path, "headers": headers, "body": body}
        cited.record_request(request | {"client_port": self.client_address[1]})
        if self.path == "/api/mcp":
            self.send_mcp_reply(cited.consume_fault(), headers, message)
        else:
            self.send_reply(Reply(404, b"<h1>404</h1>", HTML_TYPE))

    do_GET = do_POST = route_request

    def send_mcp_reply(self, fault: Fault, headers: Mapping[str, str], message: object) -> None:
        cited, request_id = self.server.cited, get_request_id(message)
        if fault.mode == "drop" or (
            fault.mode == "slow" and cited.shutdown_event.wait(fault.seconds)
        ):
            self.close_connection = True
            return
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        match fault.mode:
            case mode if mode in ERROR_REPLIES:
                reply = ERROR_REPLIES[mode]
            case "rate_limit":
                reply = build_rpc_result(request_id, build_tool_error(RATE_LIMIT_MESSAGE))
            case "no_model":
                reply = build_rpc_result(request_id, build_tool_error(NO_MODEL_MESSAGE))
            case "echo_token":
                error_message = (
                    f"upstream refused Bearer {bearer} (?token={quote(bearer, safe='')})"
                )
                reply = build_rpc_error(request_id, -32603, error_message, 500)
            case "bad_shape":
                invalid_content = {"passages": [{"n": "one"}], "status": "maybe", "citations": None}
                reply = build_rpc_result(request_id, build_tool_result("wrong", invalid_content))
            case "raw":
                self.wfile.write(fault.data)
                cited.shutdown_event.wait(fault.seconds)
                self.close_connection = True
                return
            case "huge":
                self.send_chunked(
                    200, JSON_TYPE, generate_padded_reply(request_id, int(fault.size))
                )
                return
            case _:
                reply = cited.handle_mcp_request(self.command, headers, message)
        if fault.mode == "malformed":
            self.send_reply(Reply(200, reply.body[: len(reply.body) // 2], JSON_TYPE))
        elif fault.mode == "sse" and reply.status == 200:
            frames = [b": open\n\n", b"event: message\ndata: " + reply.body + b"\n\n"]
            self.send_chunked(200, "text/event-stream", frames)
        elif fault.mode == "drip" and reply.body:
            self.send_chunked(
                reply.status, reply.content_type, self.delay_body(reply.body, fault.seconds)
            )
        else:
            self.send_reply(reply)

    def delay_body(self, body: bytes, seconds: float) -> Iterator[bytes]:
        """Yield a space every 50 ms for `seconds`, so that no read times out, and then `body`."""
        end = time.monotonic() + seconds
        while time.monotonic() < end and not self.server.cited.shutdown_event.wait(0.05):
            yield b" "
        yield body

    def send_headers(self, status: int, content_type: str, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        self.send_header("Cache-Control", "no-store")
        if content_type:
            self.send_header("Content-Type", content_type)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def send_reply(self, reply: Reply) -> None:
        length = {"Content-Length": str(len(reply.body))}
        self.send_headers(reply.status, reply.content_type, reply.headers | length)
        self.wfile.write(reply.body)

    def send_chunked(self, status: int, content_type: str, chunks: Iterable[bytes]) -> None:
        self.send_headers(status, content_type, {"Transfer-Encoding": "chunked"})
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")


def generate_padded_reply(request_id: object, size: int) -> Iterator[bytes]:
    """Yield a reply that is valid for both tools, with a text block of `size` bytes."""
    empty_content = {"passages": [], "status": "refused", "answer": NO_ANSWER_EN, "citations": []}
    head, _, tail = build_rpc_result(
        request_id, build_tool_result("PAD", empty_content)
    ).body.rpartition(b"PAD")
    yield head
    for offset in range(0, size, 65536):
        yield b"x" * min(65536, size - offset)
    yield tail
