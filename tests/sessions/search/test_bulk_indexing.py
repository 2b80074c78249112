import os
from concurrent.futures import Executor, Future
from typing import override

import pytest

from sessions.models import Session
from sessions.search import indexing, queries


class ImmediateExecutor(Executor):
    """Completes each task at once, like a worker that is as far ahead as possible."""

    @override
    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future


@pytest.mark.parametrize("change", ["turn", "name"])
def test_update_that_was_parsed_ahead_is_discarded_after_a_change(
    cli, create_log, monkeypatch, change
):
    logs = {log.id: log for log in (create_log().add_turn("U1", "A1") for _ in range(3))}
    indexing.scan_homes()
    monkeypatch.setattr(indexing, "FIRST_BATCH_SECONDS", 1e-9)
    monkeypatch.setattr(indexing, "MAX_SESSIONS_PER_SECOND", 1e10)
    monkeypatch.setattr(indexing, "LOCAL_SESSION_COUNT", 0)
    batch_sizes = indexing.index_stale_sessions(ImmediateExecutor())
    assert next(batch_sizes) == 1

    session = indexing.get_stale_sessions().first()
    if change == "turn":
        logs[session.dsh_id].add_turn("latecomer", "A2")
    else:
        Session.objects.filter(pk=session.pk).update(name="latecomer")
    assert sum(batch_sizes) == 2

    (hit,) = queries.search_sessions(cli.user, "latecomer", queries.SearchFilters(), 10).hits
    assert hit.session == session
    assert not indexing.get_stale_sessions().exists()


def test_limited_scan_lists_the_newest_logs_and_a_full_scan_the_rest(cli, create_log):
    logs = [create_log().add_turn("U1", "A1") for _ in range(4)]
    for number, log in enumerate(logs):
        os.utime(log.path, (1e9 + number, 1e9 + number))

    indexing.scan_homes(2)
    assert set(Session.objects.values_list("dsh_id", flat=True)) == {logs[2].id, logs[3].id}
    indexing.scan_homes()
    assert Session.objects.count() == 4


def test_cached_results_follow_an_index_commit_without_a_database_write(cli, create_log):
    create_log().add_turn("pelicans", "A1")
    cli("index")
    user = cli.user

    def count_hits():
        return len(queries.search_sessions(user, "pelicans", queries.SearchFilters(), 10).hits)

    assert count_hits() == count_hits() == 1
    indexing.delete_documents(list(Session.objects.all()))
    assert count_hits() == 0
