"""Moves a message from a draft to the outbox, and back.

Each move is one transaction, so after a crash the text is in exactly one of the two.
"""

from contextlib import suppress
from dataclasses import dataclass

from django.db import transaction

from config.accounts.models import User
from config.core.errors import DeskError
from sessions.agent.errors import ForkRequiredError
from sessions.agent.providers import read_provider_config
from sessions.catalog.logs import open_log
from sessions.composer import drafts, merging, outbox, preconditions, prompt_builder, receipts
from sessions.composer.chips import DraftMessage
from sessions.composer.command_resolution import Invocation, resolve_message
from sessions.delivery import command_execution, run_control, sending
from sessions.editing.changes import Change
from sessions.models import OutgoingMessage, Session
from sessions.permissions import PermissionDeniedError
from sessions.projection import edits, forks, summarizing

# The composer shows these whenever a page loads.
PRECONDITION_ERRORS = (
    ForkRequiredError,
    preconditions.ModelRequiredError,
    preconditions.ProviderChangeError,
    PermissionDeniedError,
)


@dataclass(frozen=True, slots=True)
class Recovery:
    """The action that the user chose to resolve an error that prevents sending."""

    action: str = ""  # "fork", "images" or "provider"
    cwd: str | None = None  # the fork's workspace, if the user was asked for one


NO_RECOVERY = Recovery()


@dataclass(frozen=True, slots=True)
class SubmitResult:
    # None if the stored draft differs from the expected one: the message if `error`, else empty.
    revision: int | None
    error: DeskError | None = None
    warning: DeskError | None = None
    new_session: Session | None = None  # in which the user continues
    is_duplicate: bool = False
    is_compaction: bool = False
    command_result: str = ""


def submit_draft(
    user: User,
    session: Session,
    message: DraftMessage,
    revision: int | None = None,
    *,
    recovery: Recovery = NO_RECOVERY,
    steer: bool = False,
    allow_text: bool = False,
) -> SubmitResult:
    """Save `message` as the draft, and send it or run its command. On failure it stays the draft.

    If `allow_text`, an invalid command is sent as a message.
    Raise DraftConflictError if the draft is no longer at `revision`.
    """
    try:
        with transaction.atomic():
            drafts.lock_draft(user, session)
            receipts.check_unresolved(receipts.compute_nonce(user, session, message, revision))
            saved_revision = drafts.save_draft(user, session, message, revision)
        if fork := _apply_recovery(user, session, recovery):
            return _submit_in_fork(user, session, fork, message, revision, allow_text=allow_text)
        if recovery.action and not message:
            return SubmitResult(saved_revision)
        return _send_draft(user, session, message, revision, steer=steer, allow_text=allow_text)
    except outbox.DuplicateMessageError:
        empty_revision = drafts.get_matching_revision(user, session, DraftMessage())
        return SubmitResult(empty_revision, is_duplicate=True)
    except drafts.DraftConflictError:
        raise
    except DeskError as error:
        return SubmitResult(drafts.get_matching_revision(user, session, message), error=error)


def submit_saved_draft(user: User, session: Session, *, allow_text: bool = True) -> None:
    """Send the stored draft of `session`. Errors are not raised: the session's page shows them."""
    message, _revision = drafts.load_draft(user, session)
    try:
        with suppress(*PRECONDITION_ERRORS):
            if message:
                _send_draft(user, session, message, None, allow_text=allow_text)
    except DeskError as error:
        run_control.report_error(session, error)


def restore_to_draft(session: Session, outgoing: OutgoingMessage) -> None:
    """Move `outgoing` to the end of its sender's draft."""
    outbox.reconcile_messages(session)
    with transaction.atomic():
        _append_to_draft(outgoing.user, session, outbox.withdraw_message(outgoing))


def _append_to_draft(user: User, session: Session, message: DraftMessage) -> None:
    drafts.append_to_draft(user, session, merging.separate_markers(message))


def _send_draft(
    user: User,
    session: Session,
    message: DraftMessage,
    revision: int | None,
    *,
    steer: bool = False,
    allow_text: bool,
) -> SubmitResult:
    message.check_limits()
    resolved = resolve_message(user, session, message, allow_text=allow_text)
    if isinstance(resolved, Invocation):
        return _run_draft_command(user, session, message, revision, resolved)
    warning = prompt_builder.get_snapshot_warning(user, open_log(session), resolved)
    with transaction.atomic():
        nonce = receipts.accept_submission(user, session, message, revision)
        outbox.check_capacity(user, session)
        outgoing = outbox.create_message(user, session, resolved, nonce)
        new_revision = drafts.clear_submitted_draft(user, session, message)
    try:
        sending.send_outgoing(session, outgoing, steer=steer)
    except outbox.MessageNotWaitingError:  # another tab has sent it or put it back
        pass
    except DeskError as error:
        outbox.reconcile_messages(session)
        # If it is no longer waiting, the log has it, and the page shows the error.
        with suppress(outbox.MessageNotWaitingError):
            with transaction.atomic():
                outbox.withdraw_message(outgoing)
                _append_to_draft(user, session, message)  # as typed, not as resolved
                receipts.delete_receipt(nonce)
            raise error from None
    is_compaction = summarizing.parse_compact_command(resolved) is not None
    return SubmitResult(new_revision, warning=warning, is_compaction=is_compaction)


def _run_draft_command(
    user: User,
    session: Session,
    message: DraftMessage,
    revision: int | None,
    invocation: Invocation,
) -> SubmitResult:
    """Run `invocation` at most once. `message` stays the draft until it has succeeded."""
    with transaction.atomic():
        nonce = receipts.accept_submission(user, session, message, revision)
    try:
        outcome = command_execution.execute_command(user, session, invocation)
    except DeskError:
        receipts.delete_receipt(nonce)
        raise
    new_revision = drafts.clear_submitted_draft(user, session, message)
    return SubmitResult(new_revision, new_session=outcome.new_session, command_result=outcome.text)


def _submit_in_fork(
    user: User,
    session: Session,
    fork: Session,
    message: DraftMessage,
    revision: int | None,
    *,
    allow_text: bool,
) -> SubmitResult:
    with transaction.atomic():
        receipts.accept_submission(user, session, message, revision)
        drafts.append_to_draft(user, fork, message)
        new_revision = drafts.clear_submitted_draft(user, session, message)
    submit_saved_draft(user, fork, allow_text=allow_text)
    return SubmitResult(new_revision, new_session=fork)


def _apply_recovery(user: User, session: Session, recovery: Recovery) -> Session | None:
    """Perform `recovery`, and return the fork if it creates one."""
    match recovery.action:
        case "fork":
            if recovery.cwd is not None and (
                error := preconditions.get_directory_error(user, recovery.cwd)
            ):
                raise error
            return forks.fork_session(user, session, forks.ForkOptions(cwd=recovery.cwd or ""))
        case "images":
            items = preconditions.find_items_with_missing_images(session, open_log(session).outline)
            edits.apply_changes(user, session, [Change(item.id, "drop_images") for item in items])
        case "provider":
            run_control.set_run_options(user, session, route=read_provider_config().default_route)
    return None
