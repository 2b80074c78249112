"""Stages and unstages the changes and removals that are later applied as one edit.

Each operation holds the session's lock, and never overwrites a row.
"""

from collections.abc import Collection, Iterable
from itertools import islice

from django.db import connection, transaction

from config.accounts.models import User
from config.core.errors import ConflictError, DeskError, gettext_noop
from config.core.text import sanitize_text
from sessions.agent.run_manager import run_manager
from sessions.editing import residual_matches
from sessions.editing.changes import (
    TRIM_ACTIONS,
    Change,
    build_message_deletes,
    build_turn_changes,
    is_item_retained,
    resolve_changes,
)
from sessions.editing.compactions import validate_change_order
from sessions.editing.trimming import trim_text
from sessions.log.outline import Item
from sessions.log.turn_range import validate_turn_range
from sessions.models import Session, StagedChange, StagedRemoval
from sessions.projection import redacting
from sessions.projection.staged_state import (
    StagedState,
    StalePreviewError,
    check_digest,
    clear_staged,
    erase_rows,
    lock_staged,
)

MAX_LISTED_MATCHES = 100


class StaleEditorError(ConflictError):
    def __init__(self) -> None:
        super().__init__(
            gettext_noop(
                "This message has changed since you began to edit it. "
                "Check what your text would replace, then submit it again."
            )
        )


def stage_rewrite(
    user: User, session: Session, item_id: str, text: str, base_checksum: str = ""
) -> None:
    """Stage `text` as the new text of `item_id`.

    `base_checksum` is the checksum of the text that the editor opened. If it is not empty and that
    text has changed, raise StaleEditorError.
    """
    with lock_staged(user, session) as staged:
        item = _get_undeleted_item(staged, item_id)
        current_text = staged.get_text(item)
        if (
            0 < current_text.count("\n") == current_text.count("\r\n")
        ):  # a text field turns CRLF into LF
            text = text.replace("\n", "\r\n")
        if (
            base_checksum
            and base_checksum != staged.get_text_checksum(item)
            and text != current_text
        ):
            raise StaleEditorError
        is_unchanged = text == current_text and is_item_retained(item, staged.versions)
        if is_unchanged and not any(row.item_id == item.id for row in staged.rows):
            raise DeskError(gettext_noop("That changes nothing in the model's context."))
        if not is_unchanged:
            add_changes(user, session, staged, [Change(item.id, "rewrite", text)])


def stage_item_action(user: User, session: Session, item_id: str, action: str) -> None:
    with lock_staged(user, session) as staged:
        log, item = staged.log, staged.log.get_item(item_id)
        match action:
            case "delete" | "restore":
                changes = [Change(item.id, action)]
            case "revert":
                changes = [Change(_get_undeleted_item(staged, item_id).id, action)]
            case "trim":
                text = staged.get_text(_get_undeleted_item(staged, item_id))
                if item.is_deleted or trim_text(item, text) == text:
                    raise DeskError(gettext_noop("That message is already too short to trim."))
                changes = [Change(item.id, action)]
            case "delete-step":
                changes = build_message_deletes(log, item)
            case "delete-turn":
                changes = _build_turn_deletes(staged, item.turn, item.turn)
            case "restore-turn":
                changes = build_turn_changes(log, item.turn, item.turn, "restore", staged.versions)
                if not changes:
                    raise DeskError(
                        gettext_noop("Turn %(turn)s has no deleted message to restore."),
                        turn=item.turn,
                    )
            case _:
                raise ValueError(f"unknown action {action!r}")
        add_changes(user, session, staged, changes)


def stage_turn_deletion(user: User, session: Session, first_turn: int, last_turn: int) -> None:
    with lock_staged(user, session) as staged:
        validate_turn_range(
            first_turn, last_turn, staged.log.outline.turn_count, f"{first_turn}-{last_turn}"
        )
        add_changes(user, session, staged, _build_turn_deletes(staged, first_turn, last_turn))


def stage_removal(user: User, session: Session, text: str) -> None:
    secret = redacting.validate_secret(text)
    with lock_staged(user, session) as staged:
        is_in_changes = any(secret in change.text for change in staged.changes)
        if not is_in_changes and not redacting.find_occurrences(
            user, session, staged.log, [secret]
        ):
            raise redacting.NoMatchError(staged.log, secret)
        if secret not in staged.secrets:
            StagedRemoval.objects.create(user=user, session=session, text=secret)


def list_residual_matches(staged: StagedState) -> list[residual_matches.ResidualMatch]:
    """Return at most `MAX_LISTED_MATCHES` + 1 matches for the staged rewrites and deletes."""
    if isinstance(staged.composition, DeskError):
        return []
    # A trim only saves tokens, and a "replace" already resolves a residual match.
    changes = [
        change for change in staged.changes if change.action not in (*TRIM_ACTIONS, "replace")
    ]
    fragments = residual_matches.find_removed_fragments(
        staged.log, resolve_changes(staged.log, changes)
    )
    matches = residual_matches.find_residual_matches(staged.log, fragments, staged.versions)
    return list(islice(matches, MAX_LISTED_MATCHES + 1))


def stage_residual_matches(user: User, session: Session, match_ids: Collection[str]) -> None:
    if not match_ids:
        raise DeskError(gettext_noop("Select at least one match."))
    with lock_staged(user, session) as staged:
        selected_matches = [
            match for match in list_residual_matches(staged) if match.id in match_ids
        ]
        if len(selected_matches) != len(match_ids):
            raise StalePreviewError
        changes = residual_matches.build_changes(staged.log, selected_matches, staged.versions)
        add_changes(user, session, staged, changes)


def unstage_item(user: User, session: Session, item_id: str) -> None:
    with run_manager.get_lock(session):
        erase_rows(session.staged_changes.filter(user=user, item=item_id))


def unstage_change(user: User, session: Session, change_pk: int) -> None:
    with run_manager.get_lock(session):
        erase_rows(session.staged_changes.filter(user=user, pk=change_pk))


def unstage_removal(user: User, session: Session, removal_pk: int) -> None:
    with run_manager.get_lock(session):
        erase_rows(session.staged_removals.filter(user=user, pk=removal_pk))


def discard_staged(user: User, session: Session, digest: str | None = None) -> None:
    """Delete all staged rows. Raise StalePreviewError if `digest` is given and is stale."""
    with lock_staged(user, session) as staged:
        if digest is not None and staged:
            check_digest(staged, digest, check_revision=False)
        clear_staged(staged)


def _build_turn_deletes(staged: StagedState, first_turn: int, last_turn: int) -> list[Change]:
    changes = build_turn_changes(staged.log, first_turn, last_turn, "delete", staged.versions)
    if not changes:
        raise DeskError(
            gettext_noop("Turns %(first)s to %(last)s have no message left to delete."),
            first=first_turn,
            last=last_turn,
        )
    return changes


def _get_undeleted_item(staged: StagedState, item_id: str) -> Item:
    item = staged.log.get_item(item_id)
    if staged.is_staged_for_deletion(item):
        raise ConflictError(
            gettext_noop("This message is staged for deletion. Unstage that to change its text.")
        )
    return item


def add_changes(
    user: User, session: Session, staged: StagedState, changes: Iterable[Change]
) -> None:
    """Store `changes`. If they are invalid after `staged.changes`, raise and store nothing."""
    changes = list(changes)
    resolve_changes(staged.log, [*staged.changes, *changes])
    validate_change_order(staged.log, [*staged.changes, *changes])
    # Not bulk_create: building a model for each of thousands of items takes a third of a preview.
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {StagedChange._meta.db_table} "
            "(user_id, session_id, item, action, text, last_item, options) "
            "VALUES (%s, %s, %s, %s, %s, %s, %s)",
            [
                (
                    user.pk,
                    session.pk,
                    c.item_id,
                    c.action,
                    sanitize_text(c.text),
                    c.last_item_id,
                    c.options,
                )
                for c in changes
            ],
        )
