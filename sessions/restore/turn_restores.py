"""Plans the file restores that take back turns of a session, or that reverse a rewind."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from config.accounts.models import User
from config.core.errors import ConflictError, gettext_noop
from sessions import permissions
from sessions.checkpoints.changes import FileChange, TurnChanges, list_turn_changes
from sessions.log.reader import Log
from sessions.models import Home, Session
from sessions.models.rewinds import Rewind
from sessions.restore.plan import FileHistory, FileRestore, Modification, plan_restores
from sessions.restore.records import list_latest_files


def list_revertible_changes(turns: Iterable[TurnChanges]) -> list[FileChange]:
    return [change for turn in turns for change in turn.files if not change.is_reverted]


def find_revertible_changes(
    user: User, session: Session, log: Log, first_turn: int = 1, last_turn: int | None = None
) -> list[FileChange]:
    """Return the changes of `first_turn` to `last_turn` that no rewind has taken back."""
    return list_revertible_changes(list_turn_changes(user, session, log, first_turn, last_turn))


def can_restore_in(user: User, workspace: str) -> bool:
    is_permitted = permissions.can_use_directory(user, workspace)
    return is_permitted and permissions.is_local_directory(workspace)


def can_restore_changes(user: User, session: Session, changes: Sequence[FileChange]) -> bool:
    """Return whether there are `changes`, and `user` may take all of them back."""
    workspaces = {change.workspace for change in changes}
    return (
        bool(changes)
        and _can_restore_session(user, session)
        and all(can_restore_in(user, workspace) for workspace in workspaces)
    )


def plan_change_restores(
    user: User, session: Session, changes: Iterable[FileChange]
) -> list[FileRestore]:
    """Plan taking back `changes`, which are in the order of their turns."""
    changes_by_file: dict[tuple[str, str], list[FileChange]] = defaultdict(list)
    for change in changes:
        changes_by_file[change.workspace, change.path].append(change)
    require_restore_permission(user, session, {workspace for workspace, _ in changes_by_file})
    return plan_restores(
        FileHistory(
            workspace,
            path,
            list(dict.fromkeys(change.turn_key for change in file_changes)),
            list(map(_build_modification, file_changes)),
        )
        for (workspace, path), file_changes in changes_by_file.items()
    )


def plan_reversal(
    user: User, session: Session, rewinds: Sequence[Rewind], *, is_redo: bool
) -> list[FileRestore]:
    """Plan the undo or redo that follows `rewinds`: one rewind, and its undos and redos."""
    files = list_latest_files(rewinds, is_undone=is_redo)
    require_restore_permission(user, session, {file.workspace for file in files})
    return plan_restores(
        FileHistory(
            file.workspace,
            file.path,
            file.turn_keys,
            [Modification(file.before, file.after)] if file.before != file.after else [],
        )
        for file in files
    )


def require_restore_permission(user: User, session: Session, workspaces: Iterable[str]) -> None:
    for workspace in workspaces:
        is_foreign_path = not Path(workspace).is_absolute()
        if not _can_restore_session(user, session) or not (
            is_foreign_path or permissions.can_use_directory(user, workspace)
        ):
            raise permissions.PermissionDeniedError(
                gettext_noop("You may not restore files in %(path)s."), path=workspace
            )
        if not permissions.is_local_directory(workspace):
            raise ConflictError(
                gettext_noop("The directory %(path)s is not on this machine."), path=workspace
            )


def _can_restore_session(user: User, session: Session) -> bool:
    """A pushed log describes the files of another machine, even if this one has the same path."""
    return session.home.kind != Home.Kind.PUSHED and permissions.can_edit(user, session)


def _build_modification(change: FileChange) -> Modification:
    return Modification(
        before=change.before,
        after=change.after,
        hunks=change.hunks if change.is_from_log else None,
        is_creation=change.is_from_log and change.status == "added",
        is_uncertain=change.is_uncertain,
        is_restorable=change.is_restorable,
    )
