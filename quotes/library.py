"""Lists, pins and deletes a user's own snapshots, for the Snapshots page."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from django.db.models import Value
from django.db.models.functions import Greatest, Lower, StrIndex, Substr

from config.accounts.models import User
from quotes import store
from quotes.models import Snapshot, SnapshotQuerySet

PAGE_SIZE = 20
MAX_SENT_REFERENCES = 3
_PREVIEW_CHARS, _CHARS_BEFORE_MATCH = 160, 40


@dataclass(frozen=True, slots=True)
class Reference:
    """A session whose draft, waiting message or log has a snapshot."""

    kind: Literal["draft", "waiting", "sent"]
    title: str
    url: str


# Returns the references to each of the user's snapshot ids.
type ReferenceFinder = Callable[[User, Collection[str]], Mapping[str, Sequence[Reference]]]


@dataclass(frozen=True, slots=True)
class LibraryEntry:
    snapshot: Snapshot
    preview: str
    holders: Sequence[Reference]
    uses: Sequence[Reference]

    @property
    def chip_json(self) -> str:
        return json.dumps(
            {"type": "code", "id": self.snapshot.token, "header": self.snapshot.header}
        )


def list_entries(
    user: User, find_references: ReferenceFinder, query: str, *, is_pinned: bool, page_number: int
) -> tuple[list[LibraryEntry], bool]:
    """Return one page of matches, most recently used first, and whether another follows."""
    snapshots = Snapshot.objects.filter_by_owner(user).filter_by_text(query)
    if is_pinned:
        snapshots = snapshots.filter(pinned=True)
    offset = (page_number - 1) * PAGE_SIZE
    ordered_pks = snapshots.order_by("-last_used_at", "-pk").values_list("pk", flat=True)
    pks = list(ordered_pks[offset : offset + PAGE_SIZE + 1])
    page = Snapshot.objects.filter(pk__in=pks[:PAGE_SIZE])
    return _build_entries(user, find_references, page, query), len(pks) > PAGE_SIZE


def apply_action(
    user: User, find_references: ReferenceFinder, snapshot_id: str, action: str
) -> LibraryEntry | None:
    """Pin, unpin or delete a snapshot, and return its entry if it still exists.

    A snapshot in a draft or in a waiting message is not deleted.
    """

    def is_in_use() -> bool:
        references = find_references(user, [snapshot_id]).get(snapshot_id, ())
        return any(reference.kind != "sent" for reference in references)

    if action == "delete":
        store.delete_snapshot(user, snapshot_id, is_in_use)
    else:
        store.set_pinned(user, snapshot_id, action == "pin")
    snapshots = Snapshot.objects.filter_by_owner(user).filter(token=snapshot_id)
    return next(iter(_build_entries(user, find_references, snapshots, "")), None)


def _build_entries(
    user: User, find_references: ReferenceFinder, snapshots: SnapshotQuerySet, query: str
) -> list[LibraryEntry]:
    match_position = StrIndex(Lower("code"), Value(query.lower().partition(" ")[0]))
    start = Greatest(match_position - _CHARS_BEFORE_MATCH, 1) if query else 1
    rows = list(
        snapshots.defer("code", "origin")
        .annotate(preview=Substr("code", start, _PREVIEW_CHARS))
        .order_by("-last_used_at", "-pk")
    )
    references = find_references(user, [row.token for row in rows])
    entries = []
    for row in rows:
        holders = [each for each in references.get(row.token, ()) if each.kind != "sent"]
        uses = [each for each in references.get(row.token, ()) if each.kind == "sent"]
        entries.append(LibraryEntry(row, row.preview, holders, uses[:MAX_SENT_REFERENCES]))
    return entries
