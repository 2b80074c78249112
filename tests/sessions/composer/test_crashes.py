"""Kills Desk or its runtime after a random delay. Set CRASH_ROUNDS=200 for more rounds."""

import contextlib
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import psutil
import pytest

from sessions.log import layout
from sessions.log.fold import fold_log
from tests.support import dsh_runtime
from tests.support.logs import build_step
from tests.support.server import DESK_EXECUTABLE, assert_processes_exit

ROUND_COUNT = int(os.environ.get("CRASH_ROUNDS", "4"))
ROUNDS_PER_TEST = 20
CASES = [
    (action, target_process)
    for action in ("send", "edit", "fork", "index")
    for target_process in ("desk", "runtime")
]
PASTE = "a.py:1-2\nfirst = 1000000\nsecond = 2000000"


def kill_during_request(server, send_request, target_process, delay_seconds):
    with ThreadPoolExecutor() as pool:
        future = pool.submit(send_request)
        time.sleep(delay_seconds)
        runtimes = psutil.Process(server.process.pid).children()
        for process in [server.process] if target_process == "desk" else runtimes:
            process.kill()
        with contextlib.suppress(httpx.TransportError):
            assert future.result().status_code != 500
    server.stop_process(kill=target_process == "desk")
    assert_processes_exit(runtimes)


@pytest.mark.parametrize("first_round", range(0, ROUND_COUNT, ROUNDS_PER_TEST))
def test_kill_preserves_valid_logs_atomic_edits_and_drafts(
    first_round, server, create_log, home, mock_model
):
    for round_index in range(first_round, min(first_round + ROUNDS_PER_TEST, ROUND_COUNT)):
        rng, log = random.Random(round_index), create_log()
        action, target_process = CASES[round_index * 3 % len(CASES)]
        for turn in range(40):
            log.add_turn(
                f"U{turn}",
                build_step("Look", calls=[("read", {}, f"{rng.random()} " * 300)]),
                f"A{turn} round{round_index}z",
            )
        context_before, existing_logs = (
            dsh_runtime.extract_context_texts(server.run_json("context", log.id)),
            set(layout.iter_logs(home)),
        )

        if action == "index":
            with subprocess.Popen(
                [DESK_EXECUTABLE, "index"], env=server.env, stdout=subprocess.DEVNULL
            ) as indexer:
                time.sleep(rng.uniform(0.3, 0.9))
                indexer.kill()
            assert len(server.run_json("search", f"round{round_index}z")) == 40
            continue

        post = server.start_process().http.post
        snapshot_id = (
            post(f"{log.url}paste/", data={"pasted": PASTE}).text.split("?id=")[1].split('"')[0]
        )
        reply_id = next(
            item.id for item in fold_log(log.path).iter_transcript() if item.kind == "assistant"
        )
        post(f"{log.url}draft/", data={"text": f"Draft{round_index}"})
        post(
            f"{log.url}edit/stage/", data={"action": "rewrite", "item": reply_id, "text": "Edited"}
        )
        post(f"{log.url}options/")  # start the runtime, so that the kill interrupts the action
        action_path = {"send": "send/", "edit": "edit/apply/", "fork": "fork/"}[action]
        form_data = {"text": f"Draft{round_index}", "revision": 1} if action == "send" else {}
        kill_during_request(
            server,
            partial(post, log.url + action_path, data=form_data),
            target_process,
            rng.uniform(0, 0.35),
        )

        context_after = dsh_runtime.capture_context_texts(home, log.id)
        assert context_after[: len(context_before)] in (
            context_before,
            [context_before[0], "Edited", *context_before[2:]],
        )
        for fork in set(layout.iter_logs(home)) - existing_logs:
            assert dsh_runtime.capture_context_texts(home, fork.parent.name) == context_before
        with server:
            assert (
                f"Draft{round_index}" in server.http.get(log.url).text
                or f"Draft{round_index}" in context_after
            )
            assert "2000000" in server.http.get(f"{log.url}snapshot/?id={snapshot_id}").text
