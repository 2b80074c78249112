"""Rewinds a session at once, without staging, and restores files along with a fork."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from config.accounts.models import User
from config.core.errors import ConflictError, gettext_noop
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.checkpoints.changes import FileChange, TurnChanges, list_turn_changes
from sessions.editing.composition import compose_changes
from sessions.editing.plan import build_plan
from sessions.log.outline import Edit
from sessions.log.reader import Log
from sessions.models import Session
from sessions.projection import edits, rewind_plans
from sessions.projection.forks import ForkOptions, fork_session
from sessions.projection.rewind_transactions import (
    RewindPlan,
    recover_rewinds,
    require_idle_workspaces,
)
from sessions.projection.staged_rewinds import NothingToRewindError, RewindScope
from sessions.restore.plan import FileRestore, Resolutions, resolve_conflicts
from sessions.restore.turn_restores import (
    find_revertible_changes,
    list_revertible_changes,
    plan_change_restores,
)


@dataclass(frozen=True, slots=True)
class RewindOptions:
    before_turn: int
    scope: RewindScope = "both"
    resolutions: Resolutions = frozendict()
    is_dry_run: bool = False


class FileChoice(NamedTuple):
    """The choice to restore files along with a fork."""

    resolutions: Resolutions = frozendict()
    digest: str | None = None  # `compute_files_digest` of the displayed files; None skips the check


class RewindResult(NamedTuple):
    edit: Edit | None  # None for a dry run
    deleted_item_count: int
    restores: list[FileRestore]
    turns: list[TurnChanges]  # those whose files were considered


def rewind_session(user: User, session: Session, options: RewindOptions) -> RewindResult:
    """Rewind in place, leaving the staged changes staged. An open conflict changes nothing."""
    recover_rewinds()
    state, before_turn, scope = run_manager.get_state(session), options.before_turn, options.scope
    with state.lock:
        log = open_log(session)
        rewind_plans.validate_turn(log.outline, before_turn)
        edits.require_editable(user, session, log)
        deletes = (
            rewind_plans.build_conversation_changes(user, session, log, before_turn, {})
            if scope != "files"
            else []
        )
        turns = (
            list_turn_changes(user, session, log, before_turn) if scope != "conversation" else []
        )
        changes = list_revertible_changes(turns)
        if not deletes and not changes:
            raise NothingToRewindError(before_turn)
        _, versions, range_changes = compose_changes(log, deletes, ())
        restores = plan_change_restores(user, session, changes)
        restores, edit = resolve_conflicts(restores, options.resolutions), None
        if options.is_dry_run:
            build_plan(log.outline, versions, range_changes)
        else:
            plan = rewind_plans.build_rewind_plan(
                session, log, versions, changes, restores, before_turn if deletes else None
            )
            if not deletes and not plan.files:
                raise NothingToRewindError(before_turn)
            revision = edits.get_revision(log)
            edit = edits.apply_versions(
                user,
                session,
                lambda log: versions,
                revision,
                range_changes=range_changes,
                rewind=plan,
            )
    return RewindResult(edit, len(versions), restores, turns)


def fork_and_rewind(
    user: User, session: Session, options: ForkOptions, plan: RewindPlan | None
) -> Session:
    """Fork `session`, and apply `plan` as the fork's first edit, where Undo can reverse it."""
    if plan:
        require_idle_workspaces(plan.files)
    child = fork_session(user, session, options)
    if plan:
        edits.apply_versions(user, child, lambda log: {}, secrets=options.secrets, rewind=plan)
    return child


def plan_fork_restores(
    user: User, session: Session, changes: Sequence[FileChange]
) -> list[FileRestore]:
    recover_rewinds()
    return plan_change_restores(user, session, changes)


def compute_files_digest(restores: Sequence[FileRestore]) -> str:
    return hashlib.sha256("".join(restore.id for restore in restores).encode()).hexdigest()


def build_fork_plan(
    user: User, session: Session, log: Log, before_turn: int, choice: FileChoice
) -> RewindPlan | None:
    """Return the plan that takes back the turns which a fork omits, or None if it has no file."""
    changes = find_revertible_changes(user, session, log, before_turn)
    restores = plan_fork_restores(user, session, changes)
    if choice.digest not in (None, compute_files_digest(restores)):
        raise ConflictError(gettext_noop("The files have changed since the preview. Review again."))
    restores = resolve_conflicts(restores, choice.resolutions)
    plan = rewind_plans.build_rewind_plan(session, log, {}, (), restores)
    return plan if plan.files else None
