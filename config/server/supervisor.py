"""Starts, restarts and stops the server's child processes. A child imports this before Django."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

import django
from django.db import DatabaseError
from django.utils.module_loading import import_string

from config.core.errors import DeskError, gettext_noop
from config.core.termination import SIGNAL_NAMES
from config.lazy_imports import enable_lazy_imports
from config.server.garbage_collection import raise_gc_thresholds
from config.server.roles import ProcessRole, set_process_role

POLL_INTERVAL_SECONDS = 0.2
STOP_TIMEOUT_SECONDS = 25
# A child that exits sooner is restarted with exponential backoff.
MIN_UPTIME_SECONDS = 10
MAX_RESTART_DELAY_SECONDS = 8
logger = logging.getLogger(__name__)


class ChildProcess:
    """Calls `function_path(channel, *arguments)` in a new process, with a `SupervisorChannel`."""

    def __init__(self, role: ProcessRole, name: str, function_path: str, *arguments: Any) -> None:
        self.role, self.name = role, name
        self._arguments = (role, function_path, arguments)
        self._restart_delay = 0.0
        self._restart_time: float | None = None

    def start_process(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, child_pipe = context.Pipe()
        process = context.Process(
            target=_run_child, args=(child_pipe, *self._arguments), name=self.name
        )
        os.environ["PYTHONSAFEPATH"] = "1"  # keeps the current directory out of sys.path
        self._start_time = time.monotonic()
        with child_pipe:
            process.start()
        self.process = process

    def poll_ready(self) -> bool:
        """Return whether the child reported that it is ready. Raise DeskError if it exited."""
        try:
            return self._pipe.poll(POLL_INTERVAL_SECONDS) and bool(self._pipe.recv_bytes())
        except EOFError, OSError:
            raise DeskError(
                gettext_noop("The process “%(name)s” exited during startup."), name=self.name
            ) from None

    def restart_if_exited(self) -> None:
        if self.process.is_alive():
            return
        now = time.monotonic()
        if self._restart_time is None:
            if now - self._start_time > MIN_UPTIME_SECONDS:
                self._restart_delay = 0
            self._restart_time = now + self._restart_delay
            self._restart_delay = min(2 * self._restart_delay or 1, MAX_RESTART_DELAY_SECONDS)
            message = "The process “%s” (pid %s) exited with code %s; restarting it"
            logger.error(message, self.name, self.process.pid, self.process.exitcode)
        if now >= self._restart_time:
            self._restart_time = None
            try:
                self.start_process()
            except OSError as error:
                logger.error("Cannot restart the process “%s”: %s", self.name, error)

    def request_stop(self) -> None:
        with suppress(OSError):  # it has exited
            self._pipe.send_bytes(b"stop")


class Supervisor:
    def __init__(self, children: Sequence[ChildProcess]) -> None:
        self._children = children
        self._should_stop = False

    def request_shutdown(self) -> None:
        """This is safe to call from a signal handler."""
        self._should_stop = True

    def run_children(self, on_ready: Callable[[], object]) -> None:
        """Start the children, call `on_ready`, and keep them running until `request_shutdown`."""
        started_children = []
        try:
            for child in self._children:
                child.start_process()
                started_children.append(child)
            for child in self._children:
                while not child.poll_ready():
                    if self._should_stop:
                        return
            on_ready()
            while not self._should_stop:
                for child in self._children:
                    child.restart_if_exited()
                processes = [child.process for child in self._children]
                if sentinels := [process.sentinel for process in processes if process.is_alive()]:
                    wait(sentinels, POLL_INTERVAL_SECONDS)
                else:
                    time.sleep(POLL_INTERVAL_SECONDS)
        finally:
            _stop_children(started_children)


def _stop_children(children: Sequence[ChildProcess]) -> None:
    """Stop the web workers first, since their remaining requests need the agent process."""
    try:
        for role in (ProcessRole.WEB, ProcessRole.AGENT):
            group = [child for child in children if child.role is role]
            deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
            for child in group:
                child.request_stop()
            for child in group:
                child.process.join(max(0, deadline - time.monotonic()))
    finally:  # after a timeout or a second Ctrl+C
        for child in children:
            child.process.kill()


class SupervisorChannel:
    """A child's end of its pipe. It replaces signals, which Windows cannot send to one process."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self.stop_event = threading.Event()
        threading.Thread(target=self._receive_commands, daemon=True).start()

    def report_ready(self) -> None:
        self._pipe.send_bytes(b"ready")

    def _receive_commands(self) -> None:
        with suppress(EOFError, OSError):
            while self._pipe.recv_bytes():
                self.stop_event.set()
        os._exit(1)  # the supervisor was killed; its successor needs the port and the locks


def _run_child(
    pipe: Connection, role: ProcessRole, function_path: str, arguments: tuple[Any, ...]
) -> None:
    channel = SupervisorChannel(pipe)

    def handle_signal(number: int, _frame: object) -> None:
        # A terminal signals the whole process group, and the supervisor then stops its children in
        # order. SIG_IGN would be inherited by the agent's commands.
        if number == signal.SIGTERM:
            threading.Thread(target=channel.stop_event.set).start()  # `set` is not reentrant

    for number in signal.Signals:
        if number.name in SIGNAL_NAMES:
            signal.signal(number, handle_signal)
    del os.environ["PYTHONSAFEPATH"]  # it would change the agent's Python commands
    set_process_role(role)
    raise_gc_thresholds()
    enable_lazy_imports()
    django.setup()
    try:
        import_string(function_path)(channel, *arguments)
    except (DeskError, DatabaseError, OSError) as error:
        name = multiprocessing.current_process().name
        sys.exit(f"dsh-desk: {name}: {' '.join(str(error).split())}")
