"""Loads, locks and clears the changes and removals that one user has staged in a session.

The changes to an item apply in the order of their rows, and the removals apply after all of them.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Any, NamedTuple

from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils.crypto import salted_hmac

from config.accounts.models import User
from config.core.errors import ConflictError, DeskError, gettext_noop
from config.core.json_codec import encode_json
from config.prepared_queries import prepare_query
from sessions.agent.errors import StalePlanError
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.editing.changes import (
    DELETED,
    FILE_ACTION,
    Change,
    ChangeAction,
    TargetVersions,
    get_target_text,
    is_item_retained,
    list_digested_ids,
)
from sessions.editing.composition import Composition, compose_changes
from sessions.log.outline import Item
from sessions.log.reader import Log
from sessions.models import Session, StagedChange, StagedRemoval

DELETE_BATCH_SIZE = 10_000  # SQLite limits the parameters of one statement


class StalePreviewError(ConflictError):
    def __init__(self) -> None:
        super().__init__(
            gettext_noop("The staged changes have changed since the preview. Review again.")
        )


class StagedRow(NamedTuple):
    """The columns of a `StagedChange`. Loading thousands of model instances would be slow."""

    pk: int
    item_id: str
    action: ChangeAction
    text: str
    last_item_id: str = ""
    options: str = ""


@dataclass(frozen=True)
class StagedState:
    """One user's staged changes and removals in a session, at one revision of its log."""

    log: Log
    rows: list[StagedRow]
    removals: list[StagedRemoval]

    def __len__(self) -> int:
        return len({row.item_id for row in self.rows}) + len(self.removals)

    @cached_property
    def changes(self) -> list[Change]:
        rows = (row for row in self.rows if row.item_id in self.log.outline.items)
        return [Change(*row[1:]) for row in rows if row.action != FILE_ACTION]

    @property
    def file_rows(self) -> list[StagedRow]:
        return [row for row in self.rows if row.action == FILE_ACTION]

    @property
    def secrets(self) -> list[str]:
        return [removal.text for removal in self.removals]

    @cached_property
    def composition(self) -> Composition | DeskError:
        """The combined result, or the error if the changes are invalid for the current log."""
        try:
            return compose_changes(self.log, self.changes, self.secrets)
        except DeskError as error:
            return error

    @cached_property
    def versions(self) -> TargetVersions:
        return {} if isinstance(self.composition, DeskError) else self.composition.versions

    @property
    def range_changes(self) -> Sequence[Change]:
        return () if isinstance(self.composition, DeskError) else self.composition.range_changes

    @cached_property
    def digested_items(self) -> dict[str, list[Item]]:
        """The items that only a staged digest deletes, by the id of the item that holds it."""
        versions, items = self.versions, self.log.outline.items
        changed_ids = {change.item_id for change in self.changes}
        return {
            change.item_id: [
                items[item_id]
                for item_id in list_digested_ids(change)
                if versions.get(item_id) is DELETED and item_id not in changed_ids
            ]
            for change in self.changes
            if change.action == "digest"
            and versions.get(change.item_id, DELETED).text_state == "digest"
        }

    def require_composition(self) -> Composition:
        if isinstance(self.composition, DeskError):
            raise self.composition
        return self.composition

    @cached_property
    def digest(self) -> str:
        """The preview's id: the log's revision, and a checksum of the changes and their results.

        The revision ignores title events, which can be logged at any time and change no preview.
        """
        outline = self.log.outline
        items, event_count = outline.items, outline.fold_state.next_seq - outline.title_event_count
        diffs = [(items[item_id], version) for item_id, version in sorted(self.versions.items())]
        changes = [row[1:] for row in self.rows]
        checksum = _compute_checksum((changes, self.secrets, diffs))
        return f"{event_count}-{outline.updated_at:.0f}.{checksum}"

    def get_text(self, item: Item) -> str:
        """Return the text that the editor opens for `item`."""
        if isinstance(self.composition, DeskError):
            texts = [c.text for c in self.changes if c.item_id == item.id and c.text]
            return texts[-1] if texts else self.log.read_text(item, item.context_location)
        return get_target_text(self.log, item, self.versions)

    def get_text_checksum(self, item: Item) -> str:
        return _compute_checksum(self.get_text(item))

    def is_staged_for_deletion(self, item: Item) -> bool:
        return not item.is_deleted and not is_item_retained(item, self.versions)


def load_staged(user: User, session: Session, log: Log) -> StagedState:
    rows = map(StagedRow._make, _fetch_changes(user, session))
    return StagedState(log, list(rows), _fetch_removals(user, session))


@prepare_query
def _fetch_changes(user: User, session: Session) -> QuerySet[StagedChange, tuple[Any, ...]]:
    changes = StagedChange.objects.filter(user=user, session=session).order_by("pk")
    return changes.values_list("pk", "item", "action", "text", "last_item", "options")


@prepare_query
def _fetch_removals(user: User, session: Session) -> QuerySet[StagedRemoval]:
    return StagedRemoval.objects.filter(user=user, session=session).order_by("pk")


@contextmanager
def lock_staged(user: User, session: Session) -> Iterator[StagedState]:
    with run_manager.get_lock(session):
        yield load_staged(user, session, open_log(session))


def check_digest(staged: StagedState, digest: str, *, check_revision: bool = True) -> None:
    """Raise unless `digest` is that of the preview of `staged`."""
    revision, _, checksum = digest.rpartition(".")
    current_revision, _, current_checksum = staged.digest.rpartition(".")
    if check_revision and revision != current_revision:
        raise StalePlanError
    if checksum != current_checksum:
        raise StalePreviewError


def clear_staged(staged: StagedState) -> None:
    """Delete exactly the rows of `staged`."""
    batches = batched((row.pk for row in staged.rows), DELETE_BATCH_SIZE, strict=False)
    erase_rows(
        *(StagedChange.objects.filter(pk__in=pks) for pks in batches),
        StagedRemoval.objects.filter(pk__in=[removal.pk for removal in staged.removals]),
    )


def erase_rows(*querysets: QuerySet[StagedChange] | QuerySet[StagedRemoval]) -> None:
    """Delete rows that may hold a secret. SQLite would keep it in free pages and in its WAL."""
    is_sqlite = connection.vendor == "sqlite"
    with connection.cursor() as cursor:
        if is_sqlite:
            cursor.execute("PRAGMA secure_delete=ON")
        with transaction.atomic():
            deleted_models = {label for queryset in querysets for label in queryset.delete()[1]}
        if (
            is_sqlite
            and StagedRemoval._meta.label in deleted_models
            and not connection.in_atomic_block
        ):
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _compute_checksum(value: object) -> str:
    """Return an HMAC of `value` as JSON. An unkeyed hash could reveal a staged secret."""
    return salted_hmac(__name__, encode_json(value), algorithm="sha256").hexdigest()[:32]
