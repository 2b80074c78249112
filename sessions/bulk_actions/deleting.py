"""Deletes a session with its subagents. Their log directories go to the system's trash."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from django.conf import settings
from django.db import transaction
lazy import send2trash

from config.accounts.models import User, record_audit_entry
from config.core.errors import ConflictError, DeskError, gettext_noop
from config.database import get_writer_lock
from config.erasure import erase_deleted_rows
from config.rpc import run_in_agent_process
from quotes import store
from quotes.models import SnapshotUse
from sessions import permissions
from sessions.agent import locks
from sessions.agent.run_manager import run_manager
from sessions.catalog import outline_cache
from sessions.checkpoints import inheritance
from sessions.composer import drafts, uploads
from sessions.composer.chips import DraftMessage
from sessions.event_bus import event_bus
from sessions.models import Draft, Home, OutgoingMessage, Session
from sessions.models.rewinds import Rewind
from sessions.projection.rewind_transactions import recover_rewinds
from sessions.search import indexing
from sessions.sharing import removal


def is_deletion_permanent(session: Session) -> bool:
    """Return whether `session` bypasses the trash, which a team's users could not reach."""
    return settings.TEAM_MODE and session.home.kind != Home.Kind.DSH


def delete_session(user: User, session: Session) -> list[Session]:
    """Return the deleted sessions: `session` and its subagents."""
    members = _delete_members(user, session)
    _finish_deletion()
    return members


@run_in_agent_process
def delete_sessions(user: User, sessions: list[Session]) -> dict[Session, DeskError]:
    """Delete `sessions` with their subagents. Return the error of each one that remains."""
    errors = {}
    for session in sessions:
        try:
            _delete_members(user, session)
        except DeskError as error:
            errors[session] = error
    if len(errors) < len(sessions):
        _finish_deletion()
    return errors


def _finish_deletion() -> None:
    erase_deleted_rows()  # rewrites the whole database, so a bulk deletion calls it once
    event_bus.publish_event(None, "listed")


def _delete_members(user: User, session: Session) -> list[Session]:
    permissions.require_owner(user, session)
    members = [session, *session.get_subagents()]
    if session.home.kind == Home.Kind.PUSHED:
        removal.remove_mirror(user, session)
        return members
    if Rewind.objects.filter(session__in=members, is_pending=True).exists():
        recover_rewinds()  # the row is the only journal of a half-restored workspace
    deleted_members: list[Session] = []
    with ExitStack() as stack:
        for member in members:
            stack.enter_context(_lock_session(member))
        # The writer lock prevents the indexer from adding the sessions again.
        stack.enter_context(get_writer_lock())
        try:
            # Children go first, so that after a failure the rest can be deleted from `session`.
            for member in reversed(members):
                _remove_log_directory(member)
                deleted_members.append(member)
        finally:
            _delete_stored_data(user, deleted_members)
    return members


@contextmanager
def _lock_session(session: Session) -> Iterator[None]:
    state = run_manager.get_state(session)
    with state.lock, ExitStack() as stack:
        if state.run:
            raise ConflictError(
                gettext_noop("The agent is working in “%(title)s”. Stop it first."),
                title=str(session),
            )
        stack.callback(locks.acquire_run_lock(session.pk).release)
        if _has_log_directory(session):
            try:
                if locks.find_locked_alias(session.home.directory, session.log_path):
                    raise BlockingIOError
                stack.enter_context(locks.hold_dsh_lock(session.log_file.parent))
            except BlockingIOError:
                raise ConflictError(
                    gettext_noop("“%(title)s” is open in DSH. Close it there first."),
                    title=str(session),
                ) from None
            except OSError as error:
                raise _build_removal_error(session, error) from error
        yield


def _has_log_directory(session: Session) -> bool:
    return bool(session.log_path) and session.log_file.parent.is_dir()


def _remove_log_directory(session: Session) -> None:
    if not _has_log_directory(session):
        return
    try:
        if is_deletion_permanent(session):
            shutil.rmtree(session.log_file.parent)
        else:
            send2trash.send2trash(session.log_file.parent)
    except OSError as error:
        raise _build_removal_error(session, error) from error
    outline_cache.evict_outline(session.log_file)


def _build_removal_error(session: Session, error: OSError) -> ConflictError:
    return ConflictError(
        gettext_noop("“%(title)s” could not be deleted: %(reason)s"),
        title=str(session),
        reason=str(error),
    )


def _delete_stored_data(user: User, sessions: list[Session]) -> None:
    """Delete the index entries and rows of `sessions`. Snapshots stay in their owners' libraries."""
    if not sessions:
        return
    indexing.delete_documents(sessions)
    inheritance.transfer_to_forks(sessions)
    with transaction.atomic():
        for session in sessions:
            _delete_unsent_messages(session)
            SnapshotUse.objects.filter_by_url(session.get_absolute_url()).delete()
            record_audit_entry(user, "deleted", session.audit_reference)
        Session.objects.filter(pk__in=[session.pk for session in sessions]).delete()


def _delete_unsent_messages(session: Session) -> None:
    """Delete every user's draft and queued messages, with their uploads and snapshot holds."""
    rows: list[Draft | OutgoingMessage] = [
        *session.drafts.exclude(message=""),
        *session.outgoing.exclude(message=""),
    ]
    for row in rows:
        holder = drafts.get_holder_id(row.user, session) if isinstance(row, Draft) else str(row)
        store.set_holds(row.user, holder, ())
        row.delete()
        upload_ids = DraftMessage.model_validate_json(row.message).upload_ids
        uploads.delete_unused_uploads(row.user, upload_ids)
