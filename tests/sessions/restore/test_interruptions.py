"""Kills a rewind, and fails its writes. Set CRASH_ROUNDS=100 for the full trial."""

import errno
import multiprocessing
import os
import random
import signal
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.db import connection

from sessions.agent.bridge_client import BridgeClient
from sessions.agent.errors import RuntimeStoppedError
from sessions.agent.run_manager import run_manager
from sessions.agent.runtime_pool import RuntimePool
from sessions.composer import drafts
from sessions.models.rewinds import Rewind
from sessions.restore import journal
from tests.support.rewinds import AgentSession, read_workspace

ROUND_COUNT = int(os.environ.get("CRASH_ROUNDS", "12"))
# It modifies, deletes and adds files, and turns a file into a directory and a directory into a link.
SHELL_COMMAND = (
    "echo changed > src/cart.py; rm 中文.txt; mkdir -p new/deep; echo new > new/deep/a.txt; "
    "rm tool; mkdir tool; echo new > tool/main; rm -r docs; ln -s src docs"
)
FILE_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.symlink", "os.chmod"}


@pytest.fixture
def agent(cli, mock_model, create_log, workspace):
    (workspace / "docs").mkdir()
    for path in ("中文.txt", "tool", "docs/guide.md"):
        (workspace / path).write_bytes(b"original\r\n")
    agent = AgentSession(cli, mock_model, create_log().add_turn("Start", "Ready"))
    agent.original_files = read_workspace(workspace)
    agent.run_turn("Change it", SHELL_COMMAND)
    agent.changed_files = read_workspace(workspace)
    return agent


def run_until_killed(agent, command, workspace, kill_index):
    """Run `command` in a child process, with a SIGKILL before its operation number `kill_index`.

    An operation is a file system call in `workspace`, an SQL write, or either end of the append.
    This process's runtime does the child's append, since starting one would take seconds.
    Return the number of operations if the child is not killed.
    """
    parent_pipe, child_pipe = multiprocessing.Pipe()

    def run_child():
        operation_count = 0

        def count_operation():
            nonlocal operation_count
            if operation_count == kill_index:
                os.kill(os.getpid(), signal.SIGKILL)
            operation_count += 1

        def append_events(*arguments):
            count_operation()
            child_pipe.send(arguments)
            count_operation()
            child_pipe.recv()
            count_operation()

        def execute_sql(execute, sql, *arguments):
            if sql.startswith(("INSERT", "UPDATE", "DELETE")):
                count_operation()
            return execute(sql, *arguments)

        def handle_audit_event(event, arguments):
            if event in FILE_EVENTS and str(arguments[0]).startswith(str(workspace)):
                count_operation()

        runtime = SimpleNamespace(bridge=SimpleNamespace(append_events=append_events))
        RuntimePool.lease_runtime = contextmanager(lambda pool: iter_once(runtime))
        sys.addaudithook(handle_audit_event)
        with connection.execute_wrapper(execute_sql):
            command()
        child_pipe.send(operation_count)

    pool = run_manager.get_runtime_pool(agent.session.home.directory)
    connection.close()
    process = multiprocessing.get_context("fork").Process(target=run_child)
    process.start()
    child_pipe.close()
    try:
        while isinstance(message := parent_pipe.recv(), tuple):
            with pool.lease_runtime() as runtime:
                runtime.bridge.append_events(*message)
            parent_pipe.send(None)
    except EOFError, ConnectionError:
        message = None
    process.join()
    assert process.exitcode == (-signal.SIGKILL if message is None else 0)
    return message


def iter_once(value):
    yield value


def is_rewound(agent, workspace):
    """Assert that files, conversation and draft agree, and return whether they are rewound."""
    is_deleted = list(agent.outline.iter_prompts())[-1].is_deleted
    assert read_workspace(workspace) == (
        agent.original_files if is_deleted else agent.changed_files
    )
    assert (workspace / "new").exists() != is_deleted
    assert not list(workspace.glob(".dsh-desk-*"))
    assert drafts.load_draft(agent.cli.user, agent.session)[0].text == "Change it" * is_deleted
    assert bool(agent.cli.run_json("changes", agent.id)) != is_deleted
    assert not Rewind.objects.filter(is_pending=True)
    return is_deleted


requires_fork = pytest.mark.skipif(
    connection.vendor != "sqlite" or sys.platform != "linux",
    reason="A forked child cannot share a connection pool.",
)


@requires_fork
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_next_start_finishes_or_rolls_back(cli, agent, workspace):
    generator, outcomes = random.Random(18), Counter()
    agent.rewind_turns(2)  # the first one also creates the draft's row
    agent.undo_edit()
    operation_count = run_until_killed(agent, lambda: agent.rewind_turns(2), workspace, -1)
    assert is_rewound(agent, workspace)
    agent.undo_edit()
    for round_index in range(ROUND_COUNT):
        kill_index = round_index * operation_count // ROUND_COUNT
        assert not run_until_killed(agent, lambda: agent.rewind_turns(2), workspace, kill_index)
        was_pending = Rewind.objects.filter(is_pending=True).exists()
        # The recovery is killed too.
        run_until_killed(agent, lambda: cli("list"), workspace, generator.randrange(30))
        cli("list")
        outcomes[was_pending, is_rewound(agent, workspace)] += 1
        if is_rewound(agent, workspace):
            run_until_killed(
                agent, agent.undo_edit, workspace, generator.randrange(operation_count)
            )
            cli("list")
        if is_rewound(agent, workspace):
            agent.undo_edit()
    print(f"{operation_count} operations; (was pending, is rewound): {dict(outcomes)}")
    assert outcomes[True, True]
    assert outcomes[True, False]


@requires_fork
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_rollback_keeps_edit_made_after_kill(cli, agent, workspace):
    def rewind_until_append():
        journal.FileJournal.swap_files = lambda *arguments, swap=journal.FileJournal.swap_files: (
            swap(*arguments),
            os.kill(os.getpid(), signal.SIGKILL),
        )
        agent.rewind_turns(2)

    run_until_killed(agent, rewind_until_append, workspace, -1)
    (workspace / "src/cart.py").write_text("mine")
    cli("list")
    assert (workspace / "src/cart.py").read_text() == "mine"
    assert [path.read_text() for path in workspace.glob("before-rewind-*/src/*")] == ["changed\n"]
    assert (workspace / "tool/main").read_text() == "new\n"


def test_failed_write_names_cause_and_loses_nothing(agent, workspace, monkeypatch):
    """Fails the nth `fsync` or `rename`, for each n, until the rewind makes no more of them."""
    failures = [
        (os, "fsync", OSError(errno.ENOSPC, "No space left on device")),
        (Path, "rename", PermissionError(errno.EACCES, "The file is in use by another process")),
    ]
    for owner, name, error in failures:
        function, failure_count = getattr(owner, name), 0
        while True:
            call_indexes = iter(range(1000))

            def fail_once(*arguments, state=(function, error, call_indexes, failure_count)):
                if next(state[2]) == state[3]:
                    raise state[1]
                return state[0](*arguments)

            with monkeypatch.context() as patch:
                patch.setattr(owner, name, fail_once)
                try:
                    agent.rewind_turns(2)
                    break
                except SystemExit as exit_error:
                    message = str(exit_error)
            assert message.startswith("dsh-desk: Cannot restore ")
            assert message.endswith(f": {error.strerror}. No file was changed.")
            assert not is_rewound(agent, workspace)
            failure_count += 1
        assert failure_count >= 4
        assert is_rewound(agent, workspace)
        agent.undo_edit()

    def fail_append(*arguments):
        raise RuntimeStoppedError("No space left on device")

    monkeypatch.setattr(BridgeClient, "append_events", fail_append)
    with pytest.raises(SystemExit, match="No space left on device"):
        agent.rewind_turns(2)
    assert not is_rewound(agent, workspace)
