"""Limits the storage of checkpoints: eviction, clearing, and garbage collection of blobs."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from filelock import Timeout

from config.accounts.models import User
from config.core.errors import ConflictError, gettext_noop
from config.limits import MB
from sessions import permissions
from sessions.checkpoints import baselines, records, states, store
from sessions.models import BlobHold, Checkpoint, Session

COLLECTION_INTERVAL_SECONDS = 24 * 60 * 60
LOCK_TIMEOUT_SECONDS = 30
EVICTION_TARGET = 0.9  # of the limit, so that the next turn does not evict again


class _Owner(NamedTuple):
    """A checkpoint, hold or stat cache that references blobs, and that eviction can remove."""

    used_at: float
    blob_ids: set[str]
    evict: Callable[[], object]


def hold_blobs(
    session: Session, holder: str, blob_ids: Iterable[str], *, is_evictable: bool
) -> None:
    """Keep `blob_ids`, in place of those that `holder` had. Call this inside `store.use_store`."""
    fields = {"session": session, "blob_ids": sorted(set(blob_ids)), "is_evictable": is_evictable}
    BlobHold.objects.update_or_create(holder=holder, defaults=fields)


def release_blobs(holder: str) -> None:
    BlobHold.objects.filter(holder=holder).delete()


def purge_workspaces(workspaces: Iterable[str]) -> None:
    """Delete every blob that no row references, once the current transaction commits.

    The stat caches of `workspaces` go too, since they reference old contents until the next scan.
    """
    for workspace in set(workspaces):
        states.get_stat_cache_path(workspace).unlink(missing_ok=True)
    _get_marker_path().unlink(missing_ok=True)  # if the store is in use, the next turn collects
    transaction.on_commit(enforce_storage_limit, robust=True)


def enforce_storage_limit() -> None:
    """Collect garbage if the store is too large or that is due, unless the store is in use."""
    try:
        is_due = time.time() - _get_marker_path().stat().st_mtime > COLLECTION_INTERVAL_SECONDS
    except OSError:
        is_due = True
    if is_due or store.read_size() > settings.ENVIRONMENT.desk_checkpoint_mb * MB:
        collect_garbage(timeout_seconds=0)


def clear_session(user: User, session: Session) -> None:
    """Delete the stored file contents of `session`. Its changes are then shown from the log."""
    permissions.require_owner(user, session)
    _clear_rows(session.checkpoints.all(), session.blob_holds.all())


def clear_all_sessions() -> None:
    _clear_rows(Checkpoint.objects.all(), BlobHold.objects.all())


def collect_garbage(timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> bool:
    """Evict the oldest data past the storage limit, and delete unreferenced blobs.

    If the store stays in use for `timeout_seconds`, return False and leave it to the next turn.
    """
    if not store.get_repository_directory().exists():
        return True
    _get_marker_path().unlink(missing_ok=True)
    try:
        with store.lock_store(timeout_seconds):
            _delete_unused_stat_caches()
            sizes = store.measure_blobs()
            retained_ids = _evict_oldest_owners(sizes)
            for blob_id in sizes.keys() - retained_ids:
                with suppress(PermissionError):  # on Windows, a page is reading it
                    store.delete_blob(blob_id)
            store.write_size(sum(sizes.get(blob_id, 0) for blob_id in retained_ids))
            _get_marker_path().touch()
    except Timeout:
        return False
    return True


def _clear_rows(checkpoints: QuerySet[Checkpoint], holds: QuerySet[BlobHold]) -> None:
    _evict_checkpoints(checkpoints)
    holds.filter(is_evictable=True).delete()
    purge_workspaces(checkpoints.values_list("workspace", flat=True))
    if not _get_marker_path().exists() and not collect_garbage():
        raise ConflictError(
            gettext_noop(
                "The checkpoints are cleared. Their disk space is freed when the running turn ends."
            )
        )


def _evict_checkpoints(checkpoints: QuerySet[Checkpoint]) -> None:
    error = gettext_noop("It was cleared, or evicted by the storage limit.")
    checkpoints.update(files="{}", is_evicted=True, error=[error, {}], updated_at=timezone.now())


def _evict_oldest_owners(sizes: dict[str, int]) -> set[str]:
    """Return the ids of the blobs that are still referenced afterwards."""
    retained_ids = set[str]()
    for path in baselines.list_baseline_paths():
        retained_ids |= _read_state_blob_ids(path)
    for hold in BlobHold.objects.filter(is_evictable=False):
        retained_ids.update(hold.blob_ids)
    owners = sorted(_iter_owners(), key=lambda owner: owner.used_at, reverse=True)
    referenced_ids = retained_ids.union(*(owner.blob_ids for owner in owners))
    max_bytes = settings.ENVIRONMENT.desk_checkpoint_mb * MB
    if sum(sizes.get(blob_id, 0) for blob_id in referenced_ids) <= max_bytes:
        return referenced_ids
    byte_count = sum(sizes.get(blob_id, 0) for blob_id in retained_ids)
    for owner in owners:
        byte_count += sum(sizes.get(blob_id, 0) for blob_id in owner.blob_ids - retained_ids)
        if byte_count > max_bytes * EVICTION_TARGET:
            owner.evict()
        else:
            retained_ids |= owner.blob_ids
    return retained_ids


def _iter_owners() -> Iterator[_Owner]:
    for checkpoint in Checkpoint.objects.exclude(files="{}").iterator(100):
        evict = partial(_evict_checkpoints, Checkpoint.objects.filter(pk=checkpoint.pk))
        yield _Owner(
            checkpoint.updated_at.timestamp(), records.get_blob_ids(checkpoint.files), evict
        )
    for hold in BlobHold.objects.filter(is_evictable=True):
        yield _Owner(hold.updated_at.timestamp(), set(hold.blob_ids), hold.delete)
    for path in states.get_stat_cache_directory().glob("*.state"):
        yield _Owner(path.stat().st_mtime, _read_state_blob_ids(path), path.unlink)


def _delete_unused_stat_caches() -> None:
    checkpoints = Checkpoint.objects.filter(is_evicted=False)
    workspaces = checkpoints.values_list("workspace", flat=True).distinct()
    used_paths = set(map(states.get_stat_cache_path, workspaces))
    for path in set(states.get_stat_cache_directory().glob("*.state")) - used_paths:
        path.unlink()


def _read_state_blob_ids(path: Path) -> set[str]:
    state = states.read_state(path)
    return state.blob_ids if state else set()


def _get_marker_path() -> Path:
    """Return the file whose modification time is that of the last garbage collection."""
    return store.get_root_directory() / "collected"
