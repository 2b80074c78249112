"""Carries JSON messages between the server's processes with PostgreSQL's LISTEN and NOTIFY."""

import json
import logging
import queue
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import connection as django_connection
lazy import psycopg

CHANNEL = "dsh_desk"
MAX_CHUNK_CHARS = 7900  # a payload, with its header, must be shorter than 8,000 bytes
BATCH_INTERVAL_SECONDS = 0.02  # a streaming reply publishes hundreds of messages a second
RECONNECT_DELAY_SECONDS = 0.5
TIMEOUT_SECONDS = 5
logger = logging.getLogger(__name__)


def split_batch(sender_id: str, batch: str) -> list[str]:
    """Split the ASCII text `batch` into payloads: "SENDER_ID REMAINING_COUNT CHUNK".

    The count also makes each payload unique. PostgreSQL drops duplicates within a transaction.
    """
    offsets = range(0, len(batch), MAX_CHUNK_CHARS)
    return [
        f"{sender_id} {len(offsets) - index - 1} {batch[offset : offset + MAX_CHUNK_CHARS]}"
        for index, offset in enumerate(offsets)
    ]


class NotifyTransport:
    """One thread sends batches, each in one transaction, and another receives those of others.

    Each has its own connection, so a message is independent of its publisher's transaction. A
    process that may have missed messages receives `resync_message`.
    """

    def __init__(self, on_message: Callable[[Any], object], resync_message: Any) -> None:
        self._on_message, self._resync_message = on_message, resync_message
        self._sender_id = secrets.token_hex(8)
        self._parameters: dict[str, Any] = django_connection.get_connection_params() | {
            "autocommit": True,
            "application_name": "dsh-desk events",
            "connect_timeout": TIMEOUT_SECONDS,
            "keepalives_idle": 30,
        }
        # An Event is set once all that precedes it has been sent or dropped.
        self._outbox: queue.SimpleQueue[str | threading.Event] = queue.SimpleQueue()
        self._send_connection: psycopg.Connection[Any] | None = None

    def start_threads(self) -> None:
        """Return once this process is listening. The threads run until it exits."""
        with django_connection.wrap_database_errors:
            connection = self._open_listener()
        threading.Thread(target=self._run_receiver, args=[connection], daemon=True).start()
        threading.Thread(target=self._run_sender, daemon=True).start()

    def send_message(self, message: Any) -> None:
        self._outbox.put(json.dumps(message))

    def flush_messages(self) -> None:
        """Wait, for at most `TIMEOUT_SECONDS`, until all earlier messages are committed."""
        self._outbox.put(flushed_event := threading.Event())
        flushed_event.wait(TIMEOUT_SECONDS)

    def _run_sender(self) -> None:
        has_dropped_messages = False
        while True:
            entries = [
                json.dumps(self._resync_message) if has_dropped_messages else self._outbox.get()
            ]
            entries += [self._outbox.get() for _ in range(self._outbox.qsize())]
            if messages := [entry for entry in entries if isinstance(entry, str)]:
                payloads = split_batch(self._sender_id, f"[{','.join(messages)}]")
                # The first attempt fails if the idle connection was closed.
                has_dropped_messages = not any(self._try_notify(payloads) for _ in range(2))
            for entry in entries:
                if isinstance(entry, threading.Event):
                    entry.set()
            time.sleep(RECONNECT_DELAY_SECONDS if has_dropped_messages else BATCH_INTERVAL_SECONDS)

    def _try_notify(self, payloads: list[str]) -> bool:
        try:
            self._send_connection = self._send_connection or psycopg.connect(**self._parameters)
            self._send_connection.execute(
                "SELECT pg_notify(%s, payload) FROM unnest(%s::text[]) AS payload",
                [CHANNEL, payloads],
            )
        except psycopg.Error:
            if self._send_connection:
                self._send_connection.close()
            self._send_connection = None
            return False
        return True

    def _open_listener(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(**self._parameters)
        connection.execute(f"LISTEN {CHANNEL}")
        return connection

    def _run_receiver(self, connection: psycopg.Connection[Any]) -> None:
        while True:
            try:
                self._receive_batches(connection)
            except psycopg.Error as error:
                reason = " ".join(str(error).split())
                logger.warning("The LISTEN connection was lost; reconnecting: %s", reason)
            connection.close()
            while connection.closed:
                time.sleep(RECONNECT_DELAY_SECONDS)
                with suppress(psycopg.Error):
                    connection = self._open_listener()
                # After a failure too, since a revocation may have been missed.
                self._on_message(self._resync_message)

    def _receive_batches(self, connection: psycopg.Connection[Any]) -> None:
        chunks: list[str] = []  # the notifications of one transaction are consecutive
        for notification in connection.notifies():
            if notification.payload.startswith(self._sender_id):
                continue
            try:
                _sender_id, remaining_count, chunk = notification.payload.split(" ", 2)
                chunks.append(chunk)
                if remaining_count == "0":
                    batch, chunks = "".join(chunks), []
                    for message in json.loads(batch):
                        self._dispatch_message(message)
            except ValueError:
                logger.error("Ignored a malformed notification on the channel %s", CHANNEL)

    def _dispatch_message(self, message: Any) -> None:
        try:
            self._on_message(message)
        except Exception:
            logger.exception("The handler of a notification failed")
