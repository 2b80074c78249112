"""Updates Session rows and the search index from the logs, newest first, in short batches."""

import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import suppress

from django.db import transaction
from django.db.models import F, QuerySet

from config.core.errors import DeskError
from config.database import get_writer_lock
from sessions.catalog import discovery, logs, outline_cache
from sessions.catalog.row_updates import save_fields
from sessions.event_bus import event_bus
from sessions.models import Home, Session, Usage
from sessions.search import index, updates

BULK_SESSION_THRESHOLD = 100  # a larger backlog is indexed in separate processes
# The new logs that a server lists before it accepts requests. If there are more, this is a bulk
# backlog, and the watcher lists the rest before it starts the indexer.
INITIAL_SCAN_COUNT = BULK_SESSION_THRESHOLD + 20
INITIAL_METADATA_COUNT = 10  # so that the top of the session list gets its titles first
LOCAL_SESSION_COUNT = 20  # these are parsed in this process, while the workers start
FIRST_BATCH_SECONDS = 0.6
BATCH_SECONDS = 3.0
MAX_SESSIONS_PER_SECOND = 400  # an upper bound on indexing throughput
MAX_EVENTS_PER_BATCH = 20
INDEX_FIELDS = ("indexed_signature", "indexed_end_offset", "indexed_fingerprint")


def scan_homes(max_new_count: int | None = None) -> None:
    discovery.sync_dsh_home()
    for home in Home.objects.in_use():
        discovery.scan_home(home, max_new_count)


def get_stale_sessions(signature_field: str = "indexed_signature") -> QuerySet[Session]:
    stale_sessions = Session.objects.filter(home__in=Home.objects.in_use()).exclude(
        file_signature=F(signature_field)
    )
    return stale_sessions.select_related("home").order_by("-updated_at")


def has_bulk_backlog() -> bool:
    return get_stale_sessions()[BULK_SESSION_THRESHOLD:].exists()


def refresh_metadata() -> None:
    """Refresh the metadata that session lists need, without updating the search index."""
    while refresh_newest_metadata(MAX_SESSIONS_PER_SECOND):
        pass
    infer_lineage()


def refresh_newest_metadata(session_count: int = INITIAL_METADATA_COUNT) -> int:
    batch = list(get_stale_sessions("metadata_signature").filter(is_missing=False)[:session_count])
    usage = [logs.read_log_and_metadata(session, for_index=True)[1] for session in batch]
    logs.save_metadata(batch, [row for rows in usage for row in rows or ()])
    return len(batch)


def index_stale_sessions(executor: Executor | None = None) -> Iterator[int]:
    """Index all stale sessions, and yield the size of each batch after it is committed."""
    batch_seconds = FIRST_BATCH_SECONDS
    indexed_pks: set[int] = set()  # so that a growing log cannot keep this loop running
    builder = updates.UpdateBuilder(executor)
    try:
        while session_count := _index_batch(batch_seconds, indexed_pks, builder):
            batch_seconds = min(batch_seconds * 5, BATCH_SECONDS)
            yield session_count
    finally:
        builder.cancel_tasks()
    if indexed_pks:
        infer_lineage()


def _index_batch(
    batch_seconds: float, indexed_pks: set[int], builder: updates.UpdateBuilder
) -> int:
    with get_writer_lock(), index.use_index():
        batch = [
            session
            for session in get_stale_sessions()[: int(batch_seconds * MAX_SESSIONS_PER_SECOND)]
            if session.pk not in indexed_pks
        ]
        if not batch:
            return 0
        local_count = 0 if indexed_pks else LOCAL_SESSION_COUNT
        deadline = time.monotonic() + batch_seconds
        indexed_sessions: list[Session] = []
        refreshed_sessions: list[Session] = []
        usage: list[Usage] = []
        with index.open_writer() as writer:
            for session, usage_rows, operations in builder.iter_updates(batch, local_count):
                index.apply_operations(writer, operations)
                if usage_rows is not None:
                    refreshed_sessions.append(session)
                    usage += usage_rows
                indexed_sessions.append(session)
                if time.monotonic() > deadline:
                    break
        # Commit the index before the signatures: reindexing after a crash is safe, because it
        # deletes before it adds.
        with transaction.atomic():
            logs.save_metadata(refreshed_sessions, usage)
            for session in indexed_sessions:
                session.indexed_signature = session.file_signature
            # Matching `name` leaves a concurrently renamed session stale.
            save_fields(indexed_sessions, INDEX_FIELDS, match_names=["name"])
    indexed_pks.update(session.pk for session in indexed_sessions)
    # A browser reloads its session list on this event, so publish per session: one agent's writes
    # must not reload every user's list.
    changed_pks = {None if session.is_missing else session.pk for session in indexed_sessions}
    for pk in changed_pks if len(changed_pks) <= MAX_EVENTS_PER_BATCH else {None}:
        event_bus.publish_event(pk, "listed")
    return len(indexed_sessions)


def purge_sessions(sessions: list[Session]) -> None:
    """Delete the documents of `sessions` from the index. The caller must hold the writer lock.

    Their text leaves the results at once, and the disk on the next indexing pass: tantivy only
    marks a document as deleted, and keeps its segment while that has any live document. So all
    sessions are marked stale, and remain searchable until they are reindexed. Sessions in unused
    homes are never reindexed, so their documents are deleted now.
    """
    Session.objects.exclude(indexed_signature="").mark_index_stale(indexed_end_offset=0)
    hidden_sessions = Session.objects.exclude(home__in=Home.objects.in_use())
    delete_documents([*sessions, *hidden_sessions])


def delete_documents(sessions: list[Session]) -> None:
    """Mark the documents of `sessions` as deleted. The caller must hold the writer lock."""
    operations = [index.DeleteOperation("session", session.pk) for session in sessions]
    with index.use_index(), index.open_writer() as writer:
        index.apply_operations(writer, operations)


def infer_lineage() -> None:
    """Set the parent of each fork whose header names none.

    The parent is the oldest session that contains the last item that the fork inherited.
    """
    orphans = Session.objects.filter(has_inherited_events=True, parent=None, is_missing=False)
    orphans = orphans.filter(parent_dsh_id="").exclude(last_inherited_item_id="")
    for fork in orphans.select_related("home"):
        candidates = fork.home.sessions.filter(
            first_item_id=fork.first_item_id, is_missing=False, created_at__lt=fork.created_at
        )
        for candidate in candidates.order_by("created_at"):
            with suppress(DeskError, OSError):
                outline = outline_cache.read_log(candidate.log_file).outline
                if fork.last_inherited_item_id in outline.items:
                    fields = {"parent": candidate, "parent_dsh_id": candidate.dsh_id}
                    Session.objects.filter(pk=fork.pk).update(**fields)
                    break
