"""Reads and updates `Checkpoint.files`, a JSON object with one `FileRecord` for each path."""

import json
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from config.core.errors import DeskError
from sessions.checkpoints import texts
from sessions.checkpoints.store import FileVersion
from sessions.models import Checkpoint


class ObservedChange(NamedTuple):
    """A difference between the captures before and after a tool call."""

    path: str
    before: FileVersion | None
    after: FileVersion | None
    is_uncertain: bool = False  # something other than the tool call may have caused it


class FileRecord(NamedTuple):
    before: FileVersion | None  # the turn's first change
    after: FileVersion | None  # the turn's last change
    added_lines: int
    removed_lines: int
    is_binary: bool
    is_uncertain: bool
    recorded_at: float

    @property
    def is_changed(self) -> bool:
        return are_versions_different(self.before, self.after)


def are_versions_different(before: FileVersion | None, after: FileVersion | None) -> bool:
    """Two versions whose content is not stored count as different."""
    return before != after or bool(before and not before.is_stored)


def parse_records(files_json: str) -> dict[str, FileRecord]:
    return {
        path: FileRecord(before and FileVersion(*before), after and FileVersion(*after), *fields)
        for path, (before, after, *fields) in json.loads(files_json).items()
    }


def get_blob_ids(files_json: str) -> set[str]:
    records = parse_records(files_json).values()
    return {version.blob_id for record in records for version in record[:2] if version}


def save_changes(checkpoint_pk: int, changes: Iterable[ObservedChange]) -> None:
    """Merge `changes` into the checkpoint. Only the turn's own recorder may call this."""
    queryset = Checkpoint.objects.filter(pk=checkpoint_pk)
    if not (changes := list(changes)) or not (checkpoint := queryset.first()):
        return
    records, new_records = parse_records(checkpoint.files), {}
    for path, before, after, is_uncertain in changes:
        if (previous := records.get(path)) and previous.is_changed:
            # If the versions differ, someone else changed the file between two tool calls.
            is_uncertain |= previous.is_uncertain or previous.after != before
            before = previous.before
        counts = texts.count_version_lines(before, after)
        new_records[path] = FileRecord(before, after, *counts, is_uncertain, time.time())
    with transaction.atomic():  # the row may have been cleared while lines were counted
        if checkpoint := queryset.select_for_update().first():
            save_records(checkpoint_pk, parse_records(checkpoint.files) | new_records)


def save_records(checkpoint_pk: int, records: dict[str, FileRecord]) -> None:
    Checkpoint.objects.filter(pk=checkpoint_pk).update(
        files=json.dumps(records), is_evicted=False, updated_at=timezone.now()
    )


def save_error(checkpoint_pk: int, error: DeskError) -> None:
    Checkpoint.objects.filter(pk=checkpoint_pk).update(
        error=[error.template, error.values], updated_at=timezone.now()
    )


def exclude_other_sessions(
    checkpoint: Checkpoint, changes: list[ObservedChange], since: float
) -> list[ObservedChange]:
    """Return `changes` without those that another session has recorded from time `since` on."""
    if not changes:
        return []
    other_checkpoints = Checkpoint.objects.filter(
        workspace=checkpoint.workspace, updated_at__gte=datetime.fromtimestamp(since, UTC)
    ).exclude(session=checkpoint.session_id)
    other_records = {
        path: record
        for other in other_checkpoints.order_by("updated_at")
        for path, record in parse_records(other.files).items()
        if record.recorded_at >= since
    }
    return [
        change._replace(is_uncertain=True) if change.path in other_records else change
        for change in changes
        if change.path not in other_records or other_records[change.path].after != change.after
    ]
