"""Runs stock DSH, with no bridge or plugin, to verify what Desk writes and to record real logs."""

import atexit
import json
import shutil
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

from deepseek_harness import DeepSeekHarness
from deepseek_harness.errors import JsonRpcError
from zstandard import compress

from sessions.agent.dsh_config import dump_yaml
from sessions.log import layout
from sessions.log.frames import read_frames
from tests.support.fakes.model import CONTEXT_PREFIXES, MockModel, get_text_parts
from tests.support.server import USER_HOME

PROBE_PROMPT = "PROBE"
MAX_PROBES_PER_RUNTIME = 150
OFFLINE_ROWS = [
    {"id": row, "disabled": True}
    for row in (
        "web-search-deepseek",
        "web-deepseek-api",
        "web-fetch-http",
        "session-log-deepseek",
        "plugin-package-inventory-deepseek",
    )
]
INJECTED_CONTEXT_PREFIXES = (
    *CONTEXT_PREFIXES,
    "The working directory changed from",
    "Time sampled while",
)


def create_runtime(home, temporary_directory, mock_model, cwd=None, rows=()):
    """Create a runtime with settings in `temporary_directory` and sessions in `home`."""
    temporary_directory.mkdir(parents=True, exist_ok=True)
    store = {"root": str(home / "sessions")} | (
        {} if layout.is_compressed(home) else {"compression": "none"}
    )
    storage_rows = [
        {"id": "session-persistence-jsonl", "config": store},
        {"id": "attachment-local", "config": {"dshHome": str(home)}},
    ]
    (temporary_directory / "rows.yml").write_text(
        dump_yaml([*OFFLINE_ROWS, *storage_rows, *rows]), encoding="utf-8"
    )
    return DeepSeekHarness(
        dsh_home=str(temporary_directory / "home"),
        cwd=str(cwd or temporary_directory),
        runtime_cwd=str(temporary_directory),
        patches=(str(temporary_directory / "rows.yml"),),
        model="deepseek-flash",
        base_url=mock_model.url,
        api_key="mock-key",
        env={"DSH_TELEMETRY_DISABLED": "1", "HOME": USER_HOME, "NO_PROXY": "127.0.0.1"},
        request_timeout_seconds=120,
        shutdown_timeout_seconds=10,
    )


def record_session(home, cwd, *turns):
    """Run `turns`, each a prompt followed by the model's replies, and return the session id."""
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        MockModel() as model,
        create_runtime(home, Path(temporary_directory), model, cwd) as dsh,
    ):
        session = dsh.start_session(f"session-{uuid.uuid4()}")
        for prompt, *replies in turns:
            model.enqueue_replies(*replies)
            assert session.run(prompt).finish_reason == "completed"
    return session.id


class _ProbeRuntime:
    """A stock runtime that is reused, because starting one takes ten times as long as a turn."""

    def __init__(self):
        self.stack, self.probe_count = ExitStack(), 0
        self.directory = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.model = self.stack.enter_context(MockModel())
        self.dsh = self.stack.enter_context(
            create_runtime(self.directory / "copy", self.directory / "settings", self.model)
        )
        atexit.register(self.stack.close)

    def copy_session(self, home, session_id):
        """Copy the log under a new id: the SDK cannot close a session, or resume one twice."""
        path, name = layout.find_log(home, session_id), f"session-{uuid.uuid4()}"
        header_frame = next(read_frames(path))
        header = json.dumps(json.loads(header_frame.rows[0]) | {"id": name}).encode() + b"\n"
        event_bytes = path.read_bytes()[header_frame.size :]
        copy_path = (
            self.directory
            / "copy"
            / "sessions"
            / path.parts[-3]
            / name
            / f"{path.name.removesuffix('.zstd')}.zstd"
        )
        copy_path.parent.mkdir(parents=True)
        copy_path.write_bytes(
            compress(header) + (event_bytes if path.suffix == ".zstd" else compress(event_bytes))
        )
        if (home / "attachments").is_dir():
            shutil.copytree(
                home / "attachments", self.directory / "copy" / "attachments", dirs_exist_ok=True
            )
        return name


_probe_runtimes = []


def capture_next_request(home, session_id):
    """Resume a copy of the session, send one more prompt, and return the request's body."""
    if _probe_runtimes and _probe_runtimes[0].probe_count >= MAX_PROBES_PER_RUNTIME:
        _probe_runtimes.pop().stack.close()
    if not _probe_runtimes:
        _probe_runtimes.append(_ProbeRuntime())
    (probe_runtime,) = _probe_runtimes
    probe_runtime.probe_count += 1
    previous_request_count = len(probe_runtime.model.get_requests("chat"))
    session = probe_runtime.dsh.resume_session(probe_runtime.copy_session(home, session_id))
    try:
        session.get_working_directory()
    except JsonRpcError:  # the log came from another machine
        session.set_working_directory(str(probe_runtime.directory))
    result = session.run(PROBE_PROMPT)
    assert result.finish_reason == "completed", result.events[-1]
    return probe_runtime.model.get_requests("chat")[previous_request_count]["body"]


def capture_context_texts(home, session_id):
    """Return the texts that stock DSH would send before the next prompt."""
    request_texts = extract_request_texts(capture_next_request(home, session_id))
    assert request_texts.pop() == PROBE_PROMPT
    return request_texts


def extract_request_texts(body):
    """Return one string for each block of the request `body`, except context that DSH injects."""
    blocks = [
        b for message in body["messages"] if message["role"] != "system" for b in message["content"]
    ]
    lines = [_format_block(block) for block in blocks if block["type"] != "image"]
    return [line for line in lines if not line.startswith(INJECTED_CONTEXT_PREFIXES)]


def extract_context_texts(context):
    """Convert the output of `dsh-desk context --json` to the format of `extract_request_texts`."""
    lines = [
        _format_tool_call(e["text"]) if e["kind"] == "tool_call" else e["text"] for e in context
    ]
    return [line for line in lines if not line.startswith(INJECTED_CONTEXT_PREFIXES)]


def _format_block(block):
    match block["type"]:
        case "tool_use":
            return f"{block['name']} {json.dumps(block['input'], ensure_ascii=False)}"
        case "tool_result":
            return "".join(get_text_parts(block["content"]))
    return block.get("text", block.get("thinking"))


def _format_tool_call(text):
    name, _, arguments = text.partition(" ")
    try:
        return f"{name} {json.dumps(json.loads(arguments), ensure_ascii=False)}"
    except ValueError:
        return f"{name} {{}}"  # DSH sends arguments that are not JSON as none
