"""Snapshots in the database: a least-recently-used store for each user."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from config import limits
from config.accounts.models import User
from config.core.errors import TooLargeError, gettext_noop
from config.core.text import sanitize_text
from quotes import plugin_store, tokens
from quotes.models import Snapshot, SnapshotHold, SnapshotQuerySet, SnapshotUse
from quotes.origins import Origin
from quotes.snapshot_message import CodeSnippet

REDACTED_ID_PREFIX = "qredacted"


@contextmanager
def _lock_user_snapshots(user: User) -> Iterator[SnapshotQuerySet]:
    """Open a transaction that locks the snapshots of `user`, and yield them.

    Without the lock, one writer could evict a snapshot on which another is about to create a hold.
    """
    with transaction.atomic():
        User.objects.select_for_update(no_key=True).filter(pk=user.pk).exists()
        yield Snapshot.objects.filter_by_owner(user)


def save_snapshot(
    user: User,
    code: CodeSnippet,
    *,
    holder: str = "",
    token: str = "",
    origin: Origin | None = None,
) -> Snapshot:
    if len(code.code) > limits.MAX_SNAPSHOT_CHARS:
        raise TooLargeError(
            gettext_noop("The paste stays as text: a snapshot holds at most %(limit)s characters."),
            limit=limits.MAX_SNAPSHOT_CHARS,
        )
    text = sanitize_text(code.code)
    fields = {"header": sanitize_text(code.header), "code": text, "size": len(text.encode())}
    fields["origin"] = origin.model_dump_json(exclude_defaults=True) if origin else ""
    with _lock_user_snapshots(user) as snapshots:
        token = token[:64] or tokens.generate_snapshot_id()
        snapshot, _created = snapshots.get_or_create(owner=user, token=token, defaults=fields)
        if holder:
            SnapshotHold.objects.get_or_create(snapshot=snapshot, holder=holder)
        snapshots.evict_excess()
    return snapshot


def load_snapshot(user: User, token: str) -> CodeSnippet | None:
    """Return the snapshot of `user` with the id `token`, and update its `last_used_at`."""
    matches = Snapshot.objects.filter_by_owner(user).filter(token=token)
    snapshot = matches.first()
    if snapshot is None:
        return None
    matches.update(last_used_at=timezone.now())
    return CodeSnippet(snapshot.header, snapshot.code)


def read_snapshots(
    user: User, snapshot_ids: Collection[str]
) -> dict[str, tuple[CodeSnippet, Origin | None]]:
    """Return the snapshots of `user` by id, in one query. Their `last_used_at` does not change."""
    rows = Snapshot.objects.filter_by_owner(user).filter(token__in=snapshot_ids)
    return {
        row.token: (
            CodeSnippet(row.header, row.code),
            Origin.model_validate_json(row.origin) if row.origin else None,
        )
        for row in rows
    }


def set_pinned(user: User, token: str, is_pinned: bool) -> None:
    with _lock_user_snapshots(user) as snapshots:
        snapshots.filter(token=token).update(pinned=is_pinned)


def delete_snapshot(user: User, token: str, is_in_use: Callable[[], bool]) -> None:
    """Delete the snapshot `token`, unless `is_in_use`, which is called under the lock."""
    with _lock_user_snapshots(user) as snapshots:
        if not is_in_use():
            snapshots.filter(token=token).delete()


def get_header(user: User, token: str) -> str | None:
    return (
        Snapshot.objects.filter_by_owner(user)
        .filter(token=token)
        .values_list("header", flat=True)
        .first()
    )


def set_holds(user: User, holder: str, snapshot_ids: Collection[str]) -> None:
    """Replace the holds of `holder` with holds on `snapshot_ids`, which prevents their eviction."""
    holds = SnapshotHold.objects.filter(holder=holder)
    if set(holds.values_list("snapshot__token", flat=True)) != set(snapshot_ids):
        with _lock_user_snapshots(user) as snapshots:
            holds.delete()
            snapshot_pks = snapshots.filter(token__in=snapshot_ids).values_list("pk", flat=True)
            SnapshotHold.objects.bulk_create(
                SnapshotHold(snapshot_id=pk, holder=holder) for pk in snapshot_pks
            )


def record_use(user: User, snapshot_ids: Collection[str], url: str, title: str) -> None:
    if snapshot_ids:
        with _lock_user_snapshots(user) as snapshots:
            for snapshot in snapshots.filter(token__in=snapshot_ids).only("pk"):
                SnapshotUse.objects.get_or_create(
                    snapshot=snapshot, url=url, defaults={"title": title}
                )


def read_plugin_snapshot(token: str) -> CodeSnippet | None:
    default_directory = Path(settings.DSH_HOME, "storages", "dsh-code-quote")
    directory = settings.ENVIRONMENT.dsh_code_quote_data_dir or default_directory
    return plugin_store.read_snapshots(directory / "snapshots.json").get(token)


def generate_redacted_id() -> str:
    """Return an id for a snapshot from which a secret was removed."""
    return REDACTED_ID_PREFIX + tokens.generate_snapshot_id()[1:]


def replace_code(snapshot: Snapshot, code: CodeSnippet) -> None:
    """Overwrite the content of `snapshot`, which is otherwise immutable."""
    Snapshot.objects.filter(pk=snapshot.pk).update(
        header=code.header, code=code.code, size=len(code.code.encode()), origin=""
    )
