"""Finds and deletes the stored file versions of a session that contain a removed text."""

from collections.abc import Callable
from functools import cache, partial

from django.db import transaction

from config.accounts.models import User
from sessions.checkpoints import changes, records, retention, store
from sessions.checkpoints.errors import MissingBlobError
from sessions.checkpoints.store import FileVersion
from sessions.log.reader import Log
from sessions.models import Checkpoint, Session

type ContentPredicate = Callable[[bytes], bool]


def find_matching_paths(
    user: User, session: Session, log: Log, has_match: ContentPredicate
) -> list[str]:
    """Return the paths of the files that have a match in a checkpoint that `user` can read."""
    is_matching = cache(partial(_has_match_in_blob, has_match))
    return sorted(
        {
            path
            for checkpoint in _list_checkpoints(user, session, log)
            for path, record in records.parse_records(checkpoint.files).items()
            if any(version and is_matching(version.blob_id) for version in record[:2])
        }
    )


@transaction.atomic
def remove_matching_blobs(
    user: User, session: Session, log: Log, has_match: ContentPredicate
) -> None:
    """Delete each version that has a match. Its change stays listed, but cannot be restored."""
    is_matching = cache(partial(_has_match_in_blob, has_match))

    def redact_version(version: FileVersion | None) -> FileVersion | None:
        return version._replace(blob_id="") if version and is_matching(version.blob_id) else version

    checkpoints = _list_checkpoints(user, session, log)
    holds = session.blob_holds.filter(is_evictable=True)  # a rewind of DSH's turns has one too
    if not checkpoints and not holds:
        return
    for checkpoint in checkpoints:
        old_records = records.parse_records(checkpoint.files)
        new_records = {
            path: record._replace(
                before=redact_version(record.before), after=redact_version(record.after)
            )
            for path, record in old_records.items()
            if record.is_changed
        }
        if new_records != old_records:
            records.save_records(checkpoint.pk, new_records)
    for hold in holds:
        blob_ids = [blob_id for blob_id in hold.blob_ids if not is_matching(blob_id)]
        session.blob_holds.filter(pk=hold.pk).update(blob_ids=blob_ids)
    retention.purge_workspaces(checkpoint.workspace for checkpoint in checkpoints)


def _list_checkpoints(user: User, session: Session, log: Log) -> list[Checkpoint]:
    items = log.outline.iter_transcript()
    return list(changes.find_checkpoints(user, session, log.outline, items).values())


def _has_match_in_blob(has_match: ContentPredicate, blob_id: str) -> bool:
    try:
        content = store.read_blob(blob_id)
    except MissingBlobError:
        return False
    return has_match(content)
