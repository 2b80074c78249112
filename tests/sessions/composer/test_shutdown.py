"""After any server exit, each typed text is in the log, the outbox or the draft exactly once."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath, PureWindowsPath

import httpx
import psutil
import pytest

from sessions.agent.private_home import get_working_directory
from sessions.log.fold import fold_log
from sessions.log.reader import Log
from tests.support.server import DESK_EXECUTABLE, assert_processes_exit, wait_until

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX process groups")
SLOW_REPLY = {"text": "partial " * 2000, "chunk_size": 8, "delay": 0.2}


def start_in_terminal(server):
    def reset_signals():  # a background job inherits an ignored SIGINT
        for signal_number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(signal_number, signal.SIG_DFL)

    return server.start_process(process_group=0, preexec_fn=reset_signals)


def send_text(server, log, text, **fields):
    return server.http.post(f"{log.url}send/", data={"text": text, **fields})


def get_page(server, log):
    return server.http.get(log.url).text


def read_logged_texts(log, kind):
    reader = Log(log.path, fold_log(log.path))
    return [
        reader.read_text(item) for item in reader.outline.iter_transcript() if item.kind == kind
    ]


def count_copies(server, log, text):
    """Count `text` in the log's prompts, the queue and the draft."""
    page = get_page(server, log)
    queue = re.findall(r'class="queued".*?class="bubble plain">(.*?)</div>', page, re.DOTALL)
    draft = re.search(r"data-composer.*?>(.*?)</textarea>", page, re.DOTALL)[1]
    return sum(copy.count(text) for copy in [*read_logged_texts(log, "user"), *queue, draft])


def list_runtimes(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if "deepseek" in " ".join(child.cmdline())]


def list_key_files(server):
    return list(server.data.glob("runtimes/*/.credentials.yaml"))


def start_command(server, log, mock_model):
    """Return the process of an approved shell command that runs for ten minutes."""
    arguments = {"command": "sleep 600", "description": "Wait", "timeoutMs": 600_000}
    mock_model.enqueue_replies({"tool_calls": [{"name": "bash", "arguments": arguments}]})
    server.http.post(f"{log.url}options/", data={"permission": "no-sandbox"})
    send_text(server, log, "Typed-command")
    match = wait_until(lambda: re.search(r'name="request" value="(.*?)"', get_page(server, log)))
    server.http.post(f"{log.url}answer/", data={"request": match[1], "verdict": "once"})
    server_process = psutil.Process(server.process.pid)

    def find_sleep():
        with contextlib.suppress(psutil.NoSuchProcess):
            return [
                process
                for process in server_process.children(recursive=True)
                if process.name() == "sleep"
            ]

    return wait_until(find_sleep)


@posix_only
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGHUP", "SIGTERM", "SIGKILL"])
def test_signal_at_any_stage_of_a_send_keeps_each_text_once(
    server, create_log, mock_model, signal_name
):
    """One session is at each stage when the signal arrives."""
    draft_log, finished_log, streaming_log, executing_log = (
        create_log().add_turn("U1", "A1") for _ in range(4)
    )
    starting_log = create_log(agentPreset="minimal").add_turn(
        "U1", "A1"
    )  # it needs a second runtime
    start_in_terminal(server)
    server.http.post(f"{draft_log.url}draft/", data={"text": "Typed-draft"})
    send_text(server, finished_log, "Typed-finished")
    wait_until(lambda: "echo: Typed-finished" in read_logged_texts(finished_log, "assistant"))
    command_processes = start_command(server, executing_log, mock_model)
    mock_model.enqueue_replies(SLOW_REPLY)
    send_text(server, streaming_log, "Typed-streaming")
    wait_until(lambda: "partial partial" in get_page(server, streaming_log))
    send_text(server, streaming_log, "Typed-steer", steer="1")
    send_text(server, streaming_log, "Typed-queued")

    with ThreadPoolExecutor() as pool:
        request = pool.submit(send_text, server, starting_log, "Typed-starting")
        runtimes = wait_until(lambda: len(processes := list_runtimes(server)) > 1 and processes)
        os.killpg(server.process.pid, getattr(signal, signal_name))
        with contextlib.suppress(httpx.TransportError):
            request.result()
    server.process.wait(60)
    server.stop_process()

    assert_processes_exit([*runtimes, *command_processes])
    if signal_name != "SIGKILL":  # a runtime that is still starting cannot clean up by itself
        assert list_key_files(server) == []
        assert "partial partial" in read_logged_texts(streaming_log, "assistant")[-1]
    server.start_process()
    assert list_key_files(server) == []
    log_by_text = {
        "Typed-draft": draft_log,
        "Typed-finished": finished_log,
        "Typed-command": executing_log,
        "Typed-streaming": streaming_log,
        "Typed-steer": streaming_log,
        "Typed-queued": streaming_log,
        "Typed-starting": starting_log,
    }
    copy_counts = {text: count_copies(server, log, text) for text, log in log_by_text.items()}
    assert copy_counts == dict.fromkeys(log_by_text, 1)

    send_text(server, streaming_log, "Next")
    wait_until(lambda: "echo: Next" in read_logged_texts(streaming_log, "assistant"))
    assert "Typed-queued" not in str(mock_model.get_requests("chat"))
    assert [
        count_copies(server, streaming_log, text) for text in ("Typed-steer", "Typed-queued")
    ] == [1, 1]


@posix_only
@pytest.mark.parametrize("kills_runtime", [False, True])
def test_sigkill_preserves_unread_steer_and_removes_key_files(
    server, create_log, mock_model, kills_runtime
):
    """With `kills_runtime`, as in a power failure, the steering message stays in DSH's own queue."""
    log = create_log().add_turn("U1", "A1")
    mock_model.enqueue_replies(SLOW_REPLY)
    send_text(server.start_process(), log, "Start")
    wait_until(mock_model.get_requests)
    send_text(server, log, "Typed-steer", steer="1")
    runtimes = list_runtimes(server)
    if kills_runtime:
        runtimes[0].suspend()
    server.process.kill()
    if kills_runtime:
        runtimes[0].kill()
    server.stop_process()
    assert_processes_exit(runtimes)
    assert kills_runtime or list_key_files(server) == []

    assert count_copies(server.start_process(), log, "Typed-steer") == 1
    assert list_key_files(server) == []
    send_text(server, log, "Next")
    wait_until(lambda: "echo: Next" in read_logged_texts(log, "assistant"))
    assert count_copies(server, log, "Typed-steer") == 1
    assert "Typed-steer" not in str(mock_model.get_requests("chat"))


@posix_only
def test_send_command_stops_its_turn_on_sigterm(server, create_log, mock_model):
    log = create_log().add_turn("U1", "A1")
    mock_model.enqueue_replies(SLOW_REPLY)
    with subprocess.Popen([DESK_EXECUTABLE, "send", log.id, "Typed"], env=server.env) as command:
        wait_until(mock_model.get_requests, 60)
        command.terminate()
    assert command.returncode == 130
    assert not fold_log(log.path).is_turn_open
    assert read_logged_texts(log, "user") == ["U1", "Typed"]
    assert list_key_files(server) == []


@pytest.mark.parametrize(
    ("private_home", "expected"),
    [
        (PureWindowsPath(r"D:\desk\runtimes\home-1"), "C:\\"),
        (PureWindowsPath(r"\\nas\share\desk\home-1"), "C:\\"),
        (PureWindowsPath(r"c:\Users\张三\home-1"), r"c:\Users\张三\home-1"),
        (PurePosixPath("/data/home-1"), "/data/home-1"),
    ],
)
def test_on_windows_the_runtime_starts_on_drive_c(private_home, expected):
    assert get_working_directory(private_home) == expected
