"""Invariant: a script of turns gives the same requests and files in Desk as in stock DSH.

Stock DSH keeps the session open throughout. Desk restarts or forks between the turns.
"""

import json
import re
import shutil
import sys
import threading
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import pytest

from sessions.agent import profile
from sessions.agent.agent_requests import Answer
from sessions.agent.run_manager import run_manager
from sessions.composer.chips import DraftMessage
from sessions.delivery import sending
from sessions.models import Session
from tests.conftest import require_program
from tests.support import dsh_runtime
from tests.support.agent import (
    build_bash,
    build_call,
    build_edit,
    build_read,
    build_reply,
    list_results,
)
from tests.support.compactions import compact_in_dsh
from tests.support.fakes.model import get_text_parts
from tests.support.server import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses bash under bubblewrap")

RESTART, FORK = "restart", "fork"
TIMEOUT_SECONDS = 60
GENERATED_ID_PATTERN = re.compile(
    r"call_\w+|(?<=bash-)[0-9a-f]{16}|(?:session-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
DRIVER_ROWS = [
    {"id": "driver", "name": (Path(__file__).parent / "commands.mjs").as_uri()},
]


class ScriptedModel:
    """Takes replies in order, from one queue for the session and one for its subagents."""

    def __init__(self, workspace):
        self.workspace, self.session_id = workspace, ""
        self.replies, self.bodies = defaultdict(list), defaultdict(list)
        self.has_parent_replied = threading.Event()
        self.first_fork_index = 0  # of the first request that a fork sent

    def __call__(self, request):
        is_parent = request["headers"]["x-deepseek-harness-session-id"] == self.session_id
        role, body = "parent" if is_parent else "subagent", request["body"]
        if not is_parent:  # so that its result arrives at the same step in both runs
            assert self.has_parent_replied.wait(TIMEOUT_SECONDS)
        self.bodies[role].append(body)
        reply = self.replies[role].pop(0) if self.replies[role] else "Unscripted"
        reply = reply(self, body) if callable(reply) else reply
        if is_parent and isinstance(reply, str):
            self.has_parent_replied.set()
        return {"text": reply} if isinstance(reply, str) else reply

    def queue_turn(self, session_id, replies, subagent_replies=()):
        self.session_id = session_id
        self.has_parent_replied.clear()
        self.replies["parent"] += replies
        self.replies["subagent"] += subagent_replies


def find_in_results(pattern, body):
    return re.findall(pattern, "\n".join(list_results(body)))[-1]


def finish_job(scripted_model, body):
    (scripted_model.workspace / "go").touch()
    return "Started"


def read_job_output(_, body):
    job_id = find_in_results(r"bash-[0-9a-f]{16}", body)
    return build_reply(build_call("job_output", job_id=job_id), build_call("job_list"))


def message_subagent(_, body):
    agent_id = find_in_results(r"subagent ([\w-]{8,})", body)
    return build_reply(build_call("send_message", agent_id=agent_id, message="Now edit it"))


def complete_goal(_, body):
    goal_id = find_in_results(r"goal-[\w-]+", body)
    return build_reply(build_call("update_goal", goal_id=goal_id, revision=1, action="complete"))


START_JOB = build_bash("until test -e go; do sleep 0.1; done; echo built", run_in_background=True)
START_SUBAGENT = build_call("subagent", description="Helper", prompt="Read c.txt")
# A step is RESTART, FORK, or a turn: a prompt, the model's replies, and its subagent's replies.
DEFAULT_SCRIPT = [
    ("Plan it", [build_reply(*map(build_read, ("a.txt", "b.txt", "d.txt"))), "Read"]),
    RESTART,
    ("Present it", [build_reply(build_call("exit_plan_mode", plan="# Plan\nEdit")), "Approved"]),
    ("Edit", [build_reply(build_edit("a.txt"), build_edit("c.txt")), "Edited"]),
    ("Build", [build_reply(START_JOB), finish_job, "The job has ended"]),
    FORK,
    ("Show the output", [read_job_output, build_reply(build_edit("b.txt")), "Shown"]),
    (
        "Delegate",
        [build_reply(START_SUBAGENT), "Delegated", "It has read it"],
        [build_reply(build_read("c.txt")), "I have read it"],
    ),
    RESTART,
    (
        "Follow up",
        [message_subagent, "Sent", "It has edited it"],
        [build_reply(build_read("c.txt"), build_edit("c.txt")), "I have edited it"],
    ),
    (
        "Set a goal",
        [
            build_reply(build_call("create_goal", objective="Ship it")),
            "Created",
            "Round 1 is over",
            complete_goal,
            "Shipped",
        ],
    ),
    ("/compact", []),
    FORK,
    ("Edit again", [build_reply(build_edit("d.txt"), build_call("get_goal")), "Edited"]),
]
MINIMAL_SCRIPT = [
    ("Set up", [build_reply(build_call("bash", command="cd src; export A=1; b=2")), "Done"]),
    RESTART,
    ("Use it", [build_reply(build_call("bash", command="b=$((A + b)); pwd > here")), "Done"]),
    FORK,
    ("Again", [build_reply(build_call("bash", command="echo $A $b | tee sum; cd -")), "Done"]),
]


@contextmanager
def open_in_stock(home, directory, mock_model, log, preset):
    """Yield a function that calls a method of stock DSH, which has `log` open."""
    ask_user = {"id": "tool-ask-user", "name": "@deepseek-ai/dsh-tool-ask-user"}
    rows = profile._build_preset_rows() if preset else [{"insert": [ask_user]}]
    with dsh_runtime.create_runtime(
        home, directory, mock_model, rows=[*rows, {"insert": DRIVER_ROWS}]
    ) as dsh:

        def call_method(method, **params):
            return dsh.client._request_raw(method, {"sessionId": log.id, **params})

        call_method("test/open", preset=preset)
        yield call_method


def run_in_stock(call_method, scripted_model, session_id, script):
    for prompt, *replies in (step for step in script if step not in (RESTART, FORK)):
        scripted_model.queue_turn(session_id, *replies)
        call_method("test/command" if prompt.startswith("/") else "test/prompt", line=prompt)
        wait_until(lambda: not scripted_model.replies["parent"], TIMEOUT_SECONDS)
        call_method("session/wait")


def approve_request(request):
    answers = [{"id": question.id, "selected": ["Approve"]} for question in request.questions]
    return Answer("once", answers=answers)


def run_in_desk(cli, scripted_model, session_id, script):
    cli("show", session_id)
    for step in script:
        if step == RESTART:
            run_manager.close_runtimes()
        elif step == FORK:
            session_id = cli("fork", session_id)
            if not scripted_model.first_fork_index:
                scripted_model.first_fork_index = len(scripted_model.bodies["parent"])
        elif step[0] == "/compact":  # Desk's own /compact writes another summary
            assert compact_in_dsh(cli.settings.DSH_HOME, session_id)
        else:
            prompt, *replies = step
            scripted_model.queue_turn(session_id, *replies)
            session, message = Session.objects.get(dsh_id=session_id), DraftMessage(text=prompt)
            run = sending.send_message(cli.user, session, message, request_handler=approve_request)
            assert run.closed_event.wait(TIMEOUT_SECONDS)
            assert scripted_model.replies["parent"] == [], prompt


def merge_system_updates(body):
    """A fork has the system prompt and the tools at its start, where its parent has updates."""
    updates = [message for message in body["messages"] if message["role"] == "system"]
    prompts = [
        body["system"],
        *(text for update in updates for text in get_text_parts(update["content"])),
    ]
    return body | {
        "system": prompts[-1],
        "messages": [message for message in body["messages"] if message["role"] != "system"],
        "tools": [tool | {"defer_loading": None} for tool in body.get("tools", ())],
    }


def normalize_request(body, *, is_fork):
    """Return the request as lines of JSON, with a placeholder for each generated id."""
    body = merge_system_updates(body) if is_fork else body
    return GENERATED_ID_PATTERN.sub("ID", json.dumps(body, indent=1, sort_keys=True)).splitlines()


def reset_workspace(workspace):
    shutil.rmtree(workspace)
    (workspace / "src").mkdir(parents=True)
    for name in "abcd":
        (workspace / f"{name}.txt").write_text(f"{name}\nold\n")


def read_files(workspace):
    return {path.name: path.read_text() for path in workspace.rglob("*") if path.is_file()}


@pytest.mark.parametrize("preset", [None, "minimal"])
def test_desk_sends_the_requests_that_stock_dsh_sends(
    cli, create_log, mock_model, home, workspace, tmp_path, preset
):
    """Covers reads, plan mode, jobs, subagents, goals, compaction and the persistent shell."""
    require_program(shutil.which("bwrap"), "Install bubblewrap (apt install bubblewrap).")
    script = MINIMAL_SCRIPT if preset else DEFAULT_SCRIPT
    logs = [
        create_log(**({"agentPreset": preset} if preset else {})).add_turn("U1", "A1") for _ in "ab"
    ]
    expected, actual = ScriptedModel(workspace), ScriptedModel(workspace)

    reset_workspace(workspace)
    mock_model.responder = expected
    with open_in_stock(home, tmp_path / "stock", mock_model, logs[0], preset) as call_method:
        if not preset:  # both sessions enter plan mode in DSH
            call_method("test/open", sessionId=logs[1].id)
            for log in logs:
                call_method("test/command", sessionId=log.id, line="/plan")
        run_in_stock(call_method, expected, logs[0].id, script)
    expected_files = read_files(workspace)

    reset_workspace(workspace)
    mock_model.responder = actual
    run_in_desk(cli, actual, logs[1].id, script)

    for role, expected_bodies in expected.bodies.items():
        for index, bodies in enumerate(zip(actual.bodies[role], expected_bodies, strict=True)):
            is_fork = role == "parent" and index >= actual.first_fork_index
            actual_lines, expected_lines = (
                normalize_request(body, is_fork=is_fork) for body in bodies
            )
            assert actual_lines == expected_lines, (role, index)
    assert read_files(workspace) == expected_files
    if preset:
        assert expected_files["sum"] == "1 3\n"
    else:
        assert [expected_files[f"{name}.txt"] for name in "abcd"] == [
            f"{name}\nnew\n" for name in "abcd"
        ]
        compactions = [
            normalize_request(request["body"], is_fork=True)
            for request in mock_model.get_requests("compaction")
        ]
        assert compactions[1:] == compactions[:1] != []
