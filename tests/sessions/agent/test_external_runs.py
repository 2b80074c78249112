"""The running mark of a session whose turn another process runs."""

import fcntl
import os

import pytest

from sessions.agent import external_runs, locks
from sessions.models import Session
from tests.support.server import wait_until
from tests.support.session_trees import create_subagent


@pytest.fixture(autouse=True)
def clear_cache(monkeypatch):
    monkeypatch.setattr(external_runs, "_results_by_pk", {})


def has_running_mark(cli, client):
    cli("index")
    return "status running" in client.get("/sidebar/").text


def test_turn_of_another_dsh_is_marked_as_running(cli, owner_client, log, mock_model, desktop):
    """I6: a session that DSH only displays is locked too, but has no mark."""
    desktop("view")
    assert locks.is_locked(log.path.parent)
    assert not has_running_mark(cli, owner_client)
    mock_model.enqueue_replies({"text": "x" * 600, "chunk_size": 1, "delay": 0.2})
    desktop("prompt", text="U2")
    wait_until(lambda: has_running_mark(cli, owner_client))


def test_mark_ends_with_the_turn_or_the_process(cli, owner_client, create_log, log, monkeypatch):
    """I6: a collapsed parent shows its subagent's mark. Desk never calls `flock` on DSH's lock."""
    subagent = create_subagent(create_log, log).write_event("turn/start", {"turn": 2})
    monkeypatch.setattr(external_runs, "RUNNING_CACHE_SECONDS", 0)
    monkeypatch.setattr(locks, "fcntl", None)
    with subagent.path.with_name(locks.LOCK_NAME).open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        assert has_running_mark(cli, owner_client)
        subagent.write_event("turn/end", {"turn": 2, "reason": {"kind": "completed"}})
        assert not has_running_mark(cli, owner_client)
        subagent.write_event("turn/start", {"turn": 3})
        assert has_running_mark(cli, owner_client)
    assert not has_running_mark(cli, owner_client)

    monkeypatch.setattr(external_runs, "_has_writer", None)  # the cached result needs no file
    assert not has_running_mark(cli, owner_client)


def test_systems_without_a_lock_table(cli, log, monkeypatch, tmp_path):
    """I6: macOS relies on the log's age, and Windows on DSH's semaphore, which is mocked."""
    log.write_event("turn/start", {"turn": 2}).path.with_name(locks.LOCK_NAME).touch()
    cli("index")
    session = Session.objects.get()
    monkeypatch.setattr(external_runs, "LOCK_TABLE_PATH", tmp_path / "missing")
    monkeypatch.setattr(external_runs, "_has_cached_result", lambda *_: False)
    assert external_runs.find_running_pks([session]) == {session.pk}
    os.utime(log.path, (0, 0))
    assert external_runs.find_running_pks([session]) == set()
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", "win32")
        patch.setattr(locks, "has_semaphore", locks.get_semaphore_name(log.path.parent).__eq__)
        running_pks = external_runs.find_running_pks([session])
    assert running_pks == {session.pk}
