"""Permanently deletes a pushed session, its subagents, and all data derived from them."""

import shutil
from pathlib import Path

from django.db import transaction

from config.accounts.models import User, record_audit_entry
from config.core.errors import ConflictError, gettext_noop
from config.database import get_writer_lock
from config.erasure import erase_deleted_rows
from quotes import store
from quotes.models import Snapshot, SnapshotUse
from sessions import permissions
from sessions.catalog import outline_cache
from sessions.composer import drafts
from sessions.event_bus import event_bus
from sessions.log import layout
from sessions.models import Draft, Home, Session
from sessions.search import indexing, watcher
from sessions.sharing import mirror, uploads


def remove_mirror(user: User, session: Session) -> None:
    """Delete the files, index entries, snapshots and rows of `session` and its subagents.

    The rows are deleted last, so that the removal can be repeated after a crash.
    """
    permissions.require_owner(user, session)
    home = session.home
    if home.kind != Home.Kind.PUSHED:
        raise ConflictError(gettext_noop("Only a pushed session can be removed."))
    # The writer lock prevents the indexer from re-adding the deleted documents.
    with uploads.get_home_lock(home.directory), get_writer_lock():
        sessions_to_delete = [session, *session.get_subagents()]
        indexing.purge_sessions(sessions_to_delete)
        for member in sessions_to_delete:
            _delete_snapshots(member)
        directories = [
            mirror.get_mirror_directory(home, member.dsh_id) for member in sessions_to_delete
        ]
        _delete_unshared_attachments(home.directory, directories)
        for member, directory in zip(sessions_to_delete, directories, strict=True):
            shutil.rmtree(directory, ignore_errors=not directory.exists())
            outline_cache.evict_outline(member.log_file)
        uploads.clear_uploads(home.directory)
        with transaction.atomic():
            Session.objects.filter(pk__in=[member.pk for member in sessions_to_delete]).delete()
            record_audit_entry(user, "removed", session.audit_reference)
    erase_deleted_rows()
    event_bus.disconnect_all()
    watcher.wake_indexer()


def _delete_snapshots(session: Session) -> None:
    for draft in Draft.objects.filter(session=session).select_related("user"):
        store.set_holds(draft.user, drafts.get_holder_id(draft.user, session), ())
    uses = SnapshotUse.objects.filter_by_url(session.get_absolute_url()).filter(
        snapshot__owner=session.home.owner
    )
    snapshot_pks = list(uses.values_list("snapshot", flat=True))
    uses.delete()
    Snapshot.objects.filter(pk__in=snapshot_pks, uses=None).delete()


def _delete_unshared_attachments(home_directory: Path, directories: list[Path]) -> None:
    digests = set().union(*map(mirror.read_manifest, directories))
    for log_path in layout.iter_logs(home_directory) if digests else ():
        if log_path.parent not in directories:
            digests -= mirror.read_manifest(log_path.parent)
    for digest in digests:
        layout.get_image_path(home_directory, digest).unlink(missing_ok=True)
        shutil.rmtree(home_directory / "attachments" / "v1" / "files" / digest[:2] / digest, True)
