"""The private channel to the agent process: a Unix socket or a named pipe, with JSON messages.

Each call has its own connection, and both ends prove that they know the supervisor's `authkey`.
Its child processes inherit that key through a pipe. It is in no file, command line or environment
variable, all of which a command that the agent runs could read.
"""

import hashlib
import json
import logging
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import AuthenticationError, current_process
from multiprocessing.connection import Client, Listener, answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any

from django.conf import settings

from config.core.errors import AgentUnavailableError
from config.database import start_database_thread

type Message = dict[str, Any]

# For the handshake only, so that pages load while the agent process hangs. A call has no timeout.
HANDSHAKE_TIMEOUT_SECONDS = 5
ACCEPT_RETRY_SECONDS = 0.1
LISTEN_BACKLOG = 512
MAX_SOCKET_PATH_BYTES = 100  # `sun_path` has 104 bytes on macOS
CONNECTION_ERRORS = (OSError, EOFError, AuthenticationError)
logger = logging.getLogger(__name__)


def get_address() -> str:
    socket_path = Path(settings.DATA_DIR, "locks", "agent.sock")  # backups omit this directory
    if sys.platform != "win32" and len(bytes(socket_path)) <= MAX_SOCKET_PATH_BYTES:
        return str(socket_path)
    # These namespaces are shared with other users, so the name must be unpredictable.
    name = f"dsh-desk-{hashlib.sha256(current_process().authkey).hexdigest()[:24]}"
    if sys.platform == "win32":
        return rf"\\.\pipe\{name}"
    return str(Path(tempfile.gettempdir(), f"{name}.sock"))


def send_request(request: Message) -> Message:
    """Return the agent process's response to `request`."""
    authkey = current_process().authkey
    try:
        with Client(get_address()) as connection:
            if not connection.poll(HANDSHAKE_TIMEOUT_SECONDS):
                raise TimeoutError
            answer_challenge(connection, authkey)
            deliver_challenge(connection, authkey)
            connection.send_bytes(json.dumps(request).encode())
            response: Message = json.loads(connection.recv_bytes())
    except CONNECTION_ERRORS as error:
        raise AgentUnavailableError from error
    return response


@contextmanager
def serve_requests(handle_request: Callable[[Message], Message]) -> Iterator[None]:
    """Call `handle_request` in a new thread for each request, until the context exits."""
    address, stop_event = get_address(), threading.Event()
    if sys.platform != "win32":
        Path(address).parent.mkdir(exist_ok=True)
        Path(address).unlink(missing_ok=True)  # left by a killed agent process

    def serve_connection(connection: Any) -> None:
        # Not `Listener(authkey=...)`: there, one silent client would block all others.
        with connection, suppress(*CONNECTION_ERRORS):
            deliver_challenge(connection, current_process().authkey)
            answer_challenge(connection, current_process().authkey)
            response = handle_request(json.loads(connection.recv_bytes()))
            connection.send_bytes(json.dumps(response).encode())

    def accept_connections() -> None:
        while not stop_event.is_set():
            try:
                start_database_thread(serve_connection, listener.accept())
            except OSError as error:  # such as too many open files
                if not stop_event.wait(ACCEPT_RETRY_SECONDS):
                    logger.error("Accepting a connection at %s failed: %s", address, error)

    with Listener(address, backlog=LISTEN_BACKLOG) as listener:
        thread = start_database_thread(accept_connections, name="agent-listener")
        try:
            yield
        finally:
            stop_event.set()
            with suppress(OSError):
                Client(address).close()  # unblocks `accept`
            thread.join(HANDSHAKE_TIMEOUT_SECONDS)
