"""Team mode on PostgreSQL, with real processes: web workers, the agent process and their events."""

import os
import re
import signal
import sqlite3

import psutil
import psycopg

from config import limits
from tests.support.server import assert_processes_exit, wait_until
from tests.team.cluster import USER_COUNT


def test_streams_add_no_thread_and_limits_span_the_workers(cluster, server):
    workers = server.start_process().find_processes("web")
    assert (len(workers), len(server.find_processes("agent"))) == (2, 1)
    clients = [cluster.connect_to_worker(worker, 1) for worker in workers]
    for client in clients:
        client.get("/healthz").raise_for_status()
    thread_count = sum(worker.num_threads() for worker in workers)
    streams = []
    for user_index in range(2, USER_COUNT):
        client = cluster.create_client(user_index)
        streams += [cluster.open_stream(client) for _ in range(limits.MAX_STREAMS_PER_USER)]
    assert sum(worker.num_threads() for worker in workers) - thread_count < len(streams) // 4

    for index in range(limits.MAX_STREAMS_PER_USER):
        streams.append(cluster.open_stream(cluster.connect_to_worker(workers[index % 2], 1)))
    assert [client.get("/events/").status_code for client in clients] == [409, 409]

    clients = [cluster.connect_to_worker(worker) for worker in workers]
    with sqlite3.connect(server.data / "locks" / "counters.sqlite3") as counters:
        clients[0].get("/healthz").raise_for_status()
        counters.execute("UPDATE windows SET count = ?", [limits.MAX_REQUESTS_PER_MINUTE - 2])
    counters.close()
    statuses = [client.get("/healthz").status_code for client in clients * 2]
    assert statuses == [200, 200, 429, 429]

    children = psutil.Process(server.process.pid).children()
    server.process.terminate()
    assert all(event["type"] == "listed" for stream in streams for event in stream)
    assert server.process.wait(60) == 0
    assert_processes_exit(children)
    assert "ERROR" not in server.log.read_text()


def test_killed_web_workers_lose_no_turn_approval_or_draft(cluster, server, create_log, mock_model):
    log = create_log().add_turn("U1", "A1")
    workers, (agent,) = server.start_process().find_processes("web"), server.find_processes("agent")
    client = cluster.connect_to_worker(workers[0])
    events = cluster.open_stream(cluster.connect_to_worker(workers[1]))
    paragraph = "长段落 " * 3000  # longer than a NOTIFY payload
    tool_call = {"name": "bash", "arguments": {"command": "touch approved", "description": "Touch"}}
    mock_model.enqueue_replies(
        {"text": f"{paragraph}\n\n", "chunk_size": 500, "tool_calls": [tool_call]}, "Finished."
    )
    client.post(f"{log.url}options/", data={"permission": "no-sandbox"})
    client.post(f"{log.url}send/", data={"text": "Start"}).raise_for_status()
    text_events = []
    while (event := next(events)).get("status") != "waiting":
        text_events += [event] * (event["type"] == "text")
    assert "".join(event["text"] for event in text_events) == f"{paragraph}\n\n"
    assert paragraph.strip() in text_events[-1]["html"]
    page = client.get(log.url).text
    request_id = re.search(r'name="request" value="(.*?)"', page)[1]
    client.post(f"{log.url}draft/", data={"text": "Unsent draft"}).raise_for_status()

    for worker in workers:
        worker.kill()
    assert_processes_exit(workers)
    client = cluster.create_client()
    page = client.get(log.url).text  # waits in the listener's backlog for a replacement
    assert "Unsent draft" in page and request_id in page
    client.post(f"{log.url}answer/", data={"request": request_id, "verdict": "once"})
    wait_until(lambda: "Finished." in client.get(log.url).text)
    assert (server.home.parent / "shop" / "approved").exists()
    assert len(mock_model.get_requests("chat")) == 2
    assert server.find_processes("agent") == [agent]
    wait_until(lambda: len(server.find_processes("web")) == 2)

    descendants = psutil.Process(server.process.pid).children(recursive=True)
    server.stop_process(kill=True)
    assert_processes_exit(descendants)


def test_streams_end_on_revocation_and_after_missed_events(cluster, server, create_log, tmp_path):
    (tmp_path / "signal.py").write_text("raise SystemExit('imported from the current directory')")
    log = create_log().add_turn("U1", "A1")
    server.start_process(
        process_group=0, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    workers = server.find_processes("web")
    client = cluster.connect_to_worker(workers[0])

    def open_remote_stream():
        return cluster.open_stream(cluster.connect_to_worker(workers[1]))

    events = open_remote_stream()
    client.post("/settings/tokens/").raise_for_status()
    list(events)

    events = open_remote_stream()
    server.find_processes("agent")[0].kill()
    list(events)  # ends once its replacement is ready

    events = open_remote_stream()
    with psycopg.connect(server.env["DATABASE_URL"], autocommit=True) as connection:
        condition = "datname = current_database() AND application_name = 'dsh-desk events'"
        connection.execute(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {condition}"
        )
    list(events)
    log.add_turn("U2", "A2")
    wait_until(lambda: "A2" in client.get(log.url).text)

    def receives_change():
        stream = open_remote_stream()
        log.add_turn("U3", "A3")
        return any(event["type"] == "changed" for event in stream)

    wait_until(receives_change)

    children = psutil.Process(server.process.pid).children()
    os.killpg(server.process.pid, signal.SIGINT)  # as Ctrl+C does
    assert server.process.wait(60) == 0
    assert_processes_exit(children)
    assert server.log.read_text().count("restarting") == 1
