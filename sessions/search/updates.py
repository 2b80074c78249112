"""Computes the row and search index updates for a changed log, without writing either."""

import ntpath
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from copy import copy
from typing import NamedTuple

from config.core.errors import DeskError
from config.limits import MB
from sessions.catalog import discovery, logs
from sessions.log.frames import compute_fingerprint
from sessions.log.outline import Item
from sessions.log.reader import Log
from sessions.models import Session, Usage
from sessions.search import index
from sessions.search.visible_text import extract_visible_text

MAX_WORKER_LOG_BYTES = 16 * MB  # a worker returns all of a log's text in one message
MAX_PENDING_TASKS = 128


class IndexUpdate(NamedTuple):
    session: Session  # not saved; its index fields are set after `operations` is consumed
    usage: list[Usage] | None  # None if the row was up to date
    operations: Iterable[index.IndexOperation]


class UpdateBuilder:
    """Builds updates. The workers of `executor` parse ahead, also while a batch is committed."""

    def __init__(self, executor: Executor | None) -> None:
        self._executor = executor
        self._tasks: dict[int, tuple[object, Future[IndexUpdate]]] = {}  # by session pk

    def iter_updates(self, sessions: Sequence[Session], local_count: int) -> Iterator[IndexUpdate]:
        """Yield the update for each of `sessions`, in order.

        The first `local_count` are built in this process.
        """
        next_index = local_count
        for session_index, session in enumerate(sessions):
            while next_index < min(len(sessions), session_index + MAX_PENDING_TASKS):
                self._submit_task(sessions[next_index])
                next_index += 1
            inputs, future = self._tasks.pop(session.pk, (None, None))
            # The writer lock is released between batches, so the row or the log may have changed.
            is_current = future and inputs == _read_inputs(session)
            yield future.result() if future and is_current else _build_update(session)

    def cancel_tasks(self) -> None:
        for _inputs, future in self._tasks.values():
            future.cancel()
        self._tasks.clear()

    def _submit_task(self, session: Session) -> None:
        if not self._executor or session.pk in self._tasks:
            return
        inputs = _read_inputs(session)
        if inputs and inputs[0].size < MAX_WORKER_LOG_BYTES:
            # Copied, because the executor pickles it later, and `_build_update` may mutate it.
            future = self._executor.submit(_build_picklable_update, copy(session))
            self._tasks[session.pk] = inputs, future


def _read_inputs(session: Session) -> tuple[discovery.FileSignature, list[object]] | None:
    """Return all that the update of `session` depends on, or None if its log is inaccessible."""
    with suppress(OSError):
        values = [getattr(session, field.attname) for field in session._meta.concrete_fields]
        return discovery.read_file_signature(session.log_file), values
    return None


def _build_picklable_update(session: Session) -> IndexUpdate:
    update = _build_update(session)
    return update._replace(operations=list(update.operations))


def _build_update(session: Session) -> IndexUpdate:
    log, usage = (
        (None, None) if session.is_missing else logs.read_log_and_metadata(session, for_index=True)
    )
    return IndexUpdate(session, usage, _iter_operations(session, log))


def _iter_operations(
    session: Session, log: Log | DeskError | None
) -> Iterator[index.IndexOperation]:
    start_offset = (
        session.indexed_end_offset if isinstance(log, Log) and _is_append_only(session) else 0
    )
    if not start_offset:
        yield index.DeleteOperation("session", session.pk)
    session.indexed_end_offset = 0
    if isinstance(log, Log):
        changed_items = [
            (item, position, model)
            for item, position, model in _iter_items(log)
            if item.changed_offset >= start_offset
        ]
        for item, _position, _model in changed_items if start_offset else ():
            yield index.DeleteOperation("tags", index.build_item_tag(session.pk, item.id))
        with suppress(DeskError):  # the log was replaced: the watcher will report it again
            texts = (
                _read_item_text(log, item, position, model)
                for item, position, model in changed_items
                if not item.is_deleted
            )
            yield from index.build_item_documents(session, texts)
            yield from index.build_title_operations(session)
            session.indexed_end_offset = log.outline.end_offset
            session.indexed_fingerprint = log.outline.fingerprint


def _read_item_text(log: Log, item: Item, position: int, model: str) -> index.ItemText:
    source = log.read_text(item)
    text, path = extract_visible_text(log, item, source)
    if path:  # ntpath accepts the paths of every OS
        path = ntpath.join(log.outline.get_cwd_before(item.turn) or "", path)
    return index.ItemText(item, position, model, text, zlib.crc32(source.encode()), path)


def _is_append_only(session: Session) -> bool:
    with suppress(OSError):
        return (
            compute_fingerprint(session.log_file, session.indexed_end_offset)
            == session.indexed_fingerprint
        )
    return False


def _iter_items(log: Log) -> Iterator[tuple[Item, int, str]]:
    """Yield (item, 1-based position, model), newest first. A prompt gets the model that answered."""
    outline = log.outline
    model = outline.settings.route.model if outline.settings.route else ""
    for position in range(len(outline.transcript_ids), 0, -1):
        item = outline.items[outline.transcript_ids[position - 1]]
        if item.kind in ("assistant", "reasoning") and item.name:
            model = item.name
        yield item, position, model
