"""Applies context edits to a log atomically, through the runtime."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress

from config.accounts.models import User, record_audit_entry
from config.core.errors import ConflictError, DeskError, gettext_noop
from config.database import start_database_thread
from config.rpc import run_in_agent_process
from sessions.agent.errors import ForkRequiredError, SessionBusyError, StalePlanError
from sessions.agent.profile import PERMISSION_PRESETS
from sessions.agent.run_manager import run_manager
from sessions.agent.session_state import ValidatedPlan
from sessions.catalog.logs import open_log
from sessions.composer import inbox, preconditions
from sessions.editing.changes import Change, TargetVersions, resolve_changes
from sessions.editing.compactions import reverse_targets
from sessions.editing.goal_redaction import (
    build_goal_redaction,
    has_match_in_goals,
    list_redacted_revisions,
)
from sessions.editing.plan import EditPlan, build_plan, build_plan_events, find_dropped_update_ids
from sessions.editing.redaction import find_withheld_checksums
from sessions.editing.redactor import Redactor
from sessions.log.outline import Edit
from sessions.log.reader import Log
from sessions.models import Session
from sessions.projection import pinning
from sessions.projection.rewind_plans import build_reversal_plan
from sessions.projection.rewind_transactions import (
    RewindPlan,
    commit_rewind,
    list_operations,
    recover_rewinds,
)
from sessions.projection.runtime_preloading import preload_runtime
from sessions.restore.notices import Notice, build_notice, build_notice_event
from sessions.restore.plan import Resolutions
from sessions.search import watcher


def get_revision(log: Log) -> str:
    return f"{log.outline.end_offset}-{log.outline.fingerprint}"


@run_in_agent_process
def apply_changes(
    user: User, session: Session, changes: Sequence[Change], revision: str = ""
) -> Edit:
    return apply_versions(user, session, lambda log: resolve_changes(log, changes), revision)


def apply_versions(
    user: User,
    session: Session,
    get_versions: Callable[[Log], TargetVersions],
    revision: str = "",
    *,
    secrets: Sequence[str] = (),
    range_changes: Sequence[Change] = (),
    rewind: RewindPlan | None = None,
) -> Edit:
    """Append one edit and return its record. `get_versions` runs under the session's lock.

    With `revision`, raise a conflict error unless the log still has that revision. `secrets`
    are removed from the context pins as part of the edit, and `rewind` commits with it.
    """

    def plan_edit(log: Log) -> EditPlan:
        return build_plan(log.outline, get_versions(log), range_changes)

    with run_manager.get_lock(session):
        if not _append_edit(
            user, session, plan_edit, revision=revision, secrets=secrets, rewind=rewind
        ):
            raise DeskError(gettext_noop("That changes nothing in the model's context."))
        record = open_log(session).outline.edits[-1]
    _notify_rewind_source(user, session, rewind, record)
    return record


@run_in_agent_process
def undo_edit(
    user: User, session: Session, edit_id: str = "", resolutions: Resolutions = frozendict()
) -> Edit:
    """Undo the edit `edit_id`, by default the latest active one. Return the undo's record.

    The files of a rewind return too. `resolutions` decides those that have changed again.
    """
    return _reverse_edit(user, session, edit_id, resolutions, is_redo=False)


@run_in_agent_process
def redo_edit(
    user: User, session: Session, edit_id: str = "", resolutions: Resolutions = frozendict()
) -> Edit:
    """Redo the edit `edit_id`, by default the latest undone one. Return the redo's record."""
    return _reverse_edit(user, session, edit_id, resolutions, is_redo=True)


def _reverse_edit(
    user: User, session: Session, edit_id: str, resolutions: Resolutions, *, is_redo: bool
) -> Edit:
    recover_rewinds()
    edit = find_edit(open_log(session), edit_id, is_active=not is_redo)
    rewind: RewindPlan | None = None
    notice_versions: TargetVersions = {}

    def plan_edit(log: Log) -> EditPlan:
        # Another tab or process may have reversed `edit` while this call waited for the lock.
        current_edit = find_edit(log, edit.id, is_active=not is_redo)
        versions, range_changes = reverse_targets(log, current_edit, redo=is_redo)
        update_ids = () if is_redo else find_dropped_update_ids(log.outline, current_edit)
        return build_plan(log.outline, versions | notice_versions, range_changes, update_ids)

    with run_manager.get_lock(session):
        if operations := list_operations(session, edit.id):
            log = open_log(session)
            require_editable(user, session, log)
            rewind, notice_versions = build_reversal_plan(
                user, session, log, operations, resolutions, is_redo=is_redo
            )
        _append_edit(
            user,
            session,
            plan_edit,
            action="redo" if is_redo else "undo",
            reversed_edit_id=edit.id,
            rewind=rewind,
        )
        record = open_log(session).outline.edits[-1]
    _notify_rewind_source(user, session, rewind, record)
    return record


def require_editable(user: User, session: Session, log: Log) -> None:
    if run_manager.has_run(session):
        raise SessionBusyError
    if error := preconditions.get_edit_error(user, session, log.outline):
        raise error


def migrate_plugin_state(user: User, session: Session) -> None:
    """Convert a plugin's edits and an unsupported permission preset to native events."""
    _append_edit(user, session, _plan_migration, action="adopt")


def _plan_migration(log: Log) -> EditPlan:
    return build_plan(log.outline, {})


def has_unsupported_permission(log: Log) -> bool:
    """Return whether the last permission preset of `log`, such as `auto`, is unsupported.

    The runtime cannot open such a log.
    """
    return log.outline.settings.permission not in ("", *PERMISSION_PRESETS)


def find_edit(log: Log, edit_id: str, *, is_active: bool) -> Edit:
    """Return the edit `edit_id`, or the latest edit if `edit_id` is "".

    Search the active edits if `is_active` is true, else the undone ones.
    """
    edits = log.outline.get_active_edits()
    if not is_active:
        active_ids = {edit.id for edit in edits}
        edits_by_id = {edit.id: edit for edit in log.outline.edits}
        undone_ids = (edit.target_edit_id for edit in log.outline.edits if edit.action == "undo")
        edits = [
            edits_by_id[undone_id]
            for undone_id in undone_ids
            if undone_id in edits_by_id and undone_id not in active_ids
        ]
    for edit in reversed(edits):
        if edit_id in ("", edit.id):
            return edit
    if any(edit.id == edit_id and edit.action == "edit" for edit in log.outline.edits):
        if is_active:
            raise ConflictError(gettext_noop("That edit is already undone."))
        raise ConflictError(gettext_noop("That edit is already in force."))
    if is_active:
        raise ConflictError(gettext_noop("There is no such edit to undo."))
    raise ConflictError(gettext_noop("There is no such edit to redo."))


def prevalidate_plan(user: User, session: Session, log: Log, plan: EditPlan) -> None:
    """Validate `plan` in a background thread, and cache its events for a later apply."""
    state = run_manager.get_state(session)

    def validate_plan() -> None:
        with state.validation_lock, suppress(DeskError, FileNotFoundError):
            if log.path.stat().st_size != log.outline.end_offset:
                return  # the edit was applied before this thread got the lock
            cache_key = _build_cache_key(user, log, plan, "edit")
            with run_manager.get_runtime_pool(session.home.directory).lease_runtime() as runtime:
                if not state.validated_plan or state.validated_plan.cache_key != cache_key:
                    events = build_plan_events(
                        Log(log.path, log.outline), plan, user.get_username()
                    )
                    runtime.bridge.validate_events(session.dsh_id, events)
                    state.validated_plan = ValidatedPlan(cache_key, events)

    if not log.outline.is_turn_open and not state.validation_lock.locked():
        start_database_thread(validate_plan)


def _build_cache_key(user: User, log: Log, plan: EditPlan, action: str) -> object:
    return user.pk, log.path, get_revision(log), action, plan.targets, plan.range_changes


def _append_edit(
    user: User,
    session: Session,
    plan_edit: Callable[[Log], EditPlan],
    *,
    revision: str = "",
    action: str = "edit",
    reversed_edit_id: str = "",
    secrets: Sequence[str] = (),
    rewind: RewindPlan | None = None,
    notice: Notice | None = None,
) -> bool:
    state = run_manager.get_state(session)
    with state.lock:
        log = open_log(session)
        require_editable(user, session, log)
        if revision and revision != get_revision(log):
            raise StalePlanError
        plan = plan_edit(log)
        if action == "edit" and not (
            plan.has_changes or rewind or has_match_in_goals(log, secrets)
        ):
            return False
        runtime_pool = run_manager.get_runtime_pool(session.home.directory)
        with inbox.preserve_prompts(user, session, log), state.validation_lock:
            if log.outline.is_turn_open or log.path.stat().st_size != log.outline.end_offset:
                with runtime_pool.lease_runtime() as runtime, _offer_fork_on_conflict():
                    # DSH repairs an open turn or a partial write when it opens the log.
                    runtime.bridge.open_session(session.dsh_id)
                    runtime.bridge.close_session(session.dsh_id)
                    log = open_log(session)
                    plan = plan_edit(log)
            cache_key, events = state.validated_plan or (None, [])
            state.validated_plan = None
            is_validated = cache_key == _build_cache_key(user, log, plan, action)
            if not is_validated:
                with preload_runtime(session.home.directory, len(plan.replayed_messages)):
                    author = user.get_username()
                    events = build_plan_events(log, plan, author, action, reversed_edit_id)
            if action == "adopt" and has_unsupported_permission(log):
                preset_event = {"type": "permission/preset", "data": {"preset": "workspace-write"}}
                events.append(
                    preset_event | {"seq": events[-1]["seq"] + 1, "time": events[-1]["time"]}
                )
            if secrets:  # a rerun of an earlier request must not send them again
                events[0]["data"]["isRemoval"] = True
                events[0]["data"]["withheld"] = find_withheld_checksums(
                    log, secrets, plan.targets, plan.ranges.uncompacted_ids
                )
                goal_events = build_goal_redaction(log, secrets, events[-1])
                events[0]["data"]["goals"] = list_redacted_revisions(log, secrets, goal_events)
                events = [*events, *goal_events]
            if rewind and rewind.notice:
                notice = Notice(
                    events[0]["data"]["id"], Redactor(secrets).redact_text(rewind.notice)
                )
            if notice:
                events.append(build_notice_event(notice, events[-1]["seq"] + 1))
            is_validated = is_validated and not (secrets or notice)  # those changed `events`
            with (
                runtime_pool.lease_runtime() as runtime,
                commit_rewind(user, session, rewind, events[0]) if rewind else nullcontext(),
                _offer_fork_on_conflict(),
            ):
                bridge, edit_id = runtime.bridge, events[0]["data"]["id"]
                if not (is_validated and bridge.append_validated_events(session.dsh_id, edit_id)):
                    bridge.append_events(session.dsh_id, events)
        pinning.update_pins_after_edit(user, session, edit_id, secrets)
    open_log(session)
    record_audit_entry(user, f"context {action}", session.audit_reference)
    watcher.notify_session_changed(session.pk)
    return True


@contextmanager
def _offer_fork_on_conflict() -> Iterator[None]:
    try:
        yield
    except StalePlanError, ForkRequiredError:
        raise
    except ConflictError as conflict:
        raise ForkRequiredError(conflict.template, **conflict.values) from conflict


def _notify_rewind_source(
    user: User, session: Session, rewind: RewindPlan | None, record: Edit
) -> None:
    """Tell the model of a fork's parent about the files, unless the parent cannot be edited now."""
    if rewind and (source := rewind.source) and source != session:
        with suppress(DeskError):
            if text := build_notice(rewind.files, source.cwd, is_undo=record.action == "undo"):
                notice = Notice(record.id, text)
                _append_edit(user, source, _plan_migration, action="adopt", notice=notice)
