"""What each of the server's processes runs. docs/architecture.md describes the roles."""

import gc
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.conf import settings
from django.db import connection
from django.urls import get_resolver

from config.core.termination import handle_termination
from config.server.allocator import configure_allocator
from config.server.counters import Counters, create_counter_file
from config.server.http_server import HttpServer
from config.server.notifications import NotifyTransport
from config.server.roles import ProcessRole
from config.server.supervisor import ChildProcess, Supervisor, SupervisorChannel
from sessions.agent.private_home import remove_abandoned_homes
from sessions.agent.run_manager import run_manager
from sessions.delivery import run_control
from sessions.delivery.agent_process import serve_agent_calls
from sessions.event_bus import DISCONNECT_TOPIC, event_bus
from sessions.projection.rewind_transactions import try_recover_rewinds
from sessions.search import indexing, watcher
from sessions.views.warmup import warm_up

WARMUP_DELAY_SECONDS = 0.7
EXIT_TIMEOUT_SECONDS = 5
# How long a thread waits for the GIL while another computes. Python's default is 5 ms.
SWITCH_INTERVAL_SECONDS = 0.001
# Longer than most views compute, so that under load they finish in turn instead of all being slow.
WEB_SWITCH_INTERVAL_SECONDS = 0.02


def run_standalone(listener: socket.socket, on_ready: Callable[[], object]) -> None:
    """Run the whole server in this process, until a termination signal."""
    configure_allocator()
    _recover_state()
    server = HttpServer()
    get_resolver().reverse_dict  # noqa: B018 (imports the views before the first request does)
    handle_termination(server.request_shutdown)
    on_ready()
    _finish_startup()
    with _run_background_work():
        _start_timer(WARMUP_DELAY_SECONDS, warm_up)
        server.run([listener])
    _limit_exit_time()


def run_supervisor(listener: socket.socket, on_ready: Callable[[], object]) -> None:
    """Run the agent process and `DESK_READERS` web workers, until a termination signal."""
    create_counter_file()
    children = [ChildProcess(ProcessRole.AGENT, "agent", f"{__name__}.run_agent_process")]
    children += [
        ChildProcess(ProcessRole.WEB, f"web-{number}", f"{__name__}.run_web_worker", listener)
        for number in range(1, settings.ENVIRONMENT.desk_readers + 1)
    ]
    supervisor = Supervisor(children)

    def report_ready() -> None:
        on_ready()
        connection.close()
        connection.close_pool()  # type: ignore[attr-defined]

    handle_termination(supervisor.request_shutdown)
    supervisor.run_children(report_ready)


def run_agent_process(channel: SupervisorChannel) -> None:
    configure_allocator()
    with _connect_event_bus():
        _recover_state()
        with serve_agent_calls(), _run_background_work():
            event_bus.disconnect_all()  # pages may show the runs of a killed predecessor
            _finish_startup()
            channel.report_ready()
            channel.stop_event.wait()


def run_web_worker(channel: SupervisorChannel, listener: socket.socket) -> None:
    configure_allocator()
    with _connect_event_bus():
        Counters().remove_abandoned_streams()
        server = HttpServer(channel.stop_event.is_set)
        warm_up()
        _finish_startup(WEB_SWITCH_INTERVAL_SECONDS)
        channel.report_ready()
        server.run([listener])
    _limit_exit_time()


def _recover_state() -> None:
    """Repair what a killed process left unfinished, and list the logs that changed since."""
    remove_abandoned_homes()
    try_recover_rewinds()
    indexing.scan_homes(indexing.INITIAL_SCAN_COUNT)


def _finish_startup(switch_interval_seconds: float = SWITCH_INTERVAL_SECONDS) -> None:
    connection.close()
    gc.freeze()
    sys.setswitchinterval(switch_interval_seconds)


@contextmanager
def _run_background_work() -> Iterator[None]:
    """Watch and index the logs. On exit, also stop all runs and runtimes."""
    watcher.start_threads()
    try:
        yield
    finally:
        run_control.stop_all_runs()
        watcher.stop_threads()
        run_manager.close_runtimes()


@contextmanager
def _connect_event_bus() -> Iterator[None]:
    # A browser whose stream ends reconnects, and then reloads what it may have missed.
    transport = NotifyTransport(event_bus.dispatch_message, resync_message=[DISCONNECT_TOPIC, {}])
    transport.start_threads()
    event_bus.transport = transport
    try:
        yield
    finally:
        transport.flush_messages()


def _limit_exit_time() -> None:
    """Python joins the request threads at exit, and a view can block on Cited for minutes."""
    _start_timer(EXIT_TIMEOUT_SECONDS, lambda: os._exit(0))


def _start_timer(delay_seconds: float, function: Callable[[], object]) -> None:
    timer = threading.Timer(delay_seconds, function)
    timer.daemon = True
    timer.start()
