"""Forks a session into a home that the user can write to."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from django.utils.translation import gettext
from pydantic import InstanceOf

from config.accounts.models import User, record_audit_entry
from config.core.errors import DeskError, gettext_noop
from config.core.files import replace_atomically
from config.rpc import run_in_agent_process
from sessions import permissions
from sessions.agent.profile import PERMISSION_PRESETS
from sessions.agent.run_manager import run_manager
from sessions.catalog import discovery
from sessions.catalog.logs import open_log
from sessions.composer import preconditions
from sessions.editing.changes import (
    RANGE_ACTIONS,
    Change,
    TargetVersions,
    get_target_text,
    is_item_retained,
    resolve_changes,
)
from sessions.editing.compactions import reverse_targets
from sessions.editing.fork import ForkLog, build_fork_log
from sessions.editing.fork_state import PLAN_MODE, ForkState, read_fork_state
from sessions.editing.redactor import Redactor
from sessions.editing.seed_log import add_fork_pins
from sessions.log import layout
from sessions.log.outline import Edit
from sessions.log.pins import get_pins
from sessions.log.reader import Log
from sessions.models import Home, Session
from sessions.projection import clean_forks
from sessions.projection.display_edits import copy_display_edits
from sessions.projection.pin_writing import sync_pin_messages
from sessions.projection.rewind_plans import find_lasting_notices
from sessions.projection.runtime_preloading import preload_runtime
from sessions.restore.notices import Notice, add_fork_notices
from sessions.search import watcher


@dataclass(frozen=True, slots=True)
class ForkOptions:
    before_turn: int | None = None
    changes: Sequence[Change] = ()
    secrets: Sequence[str] = ()  # secrets to remove everywhere, which makes it a clean fork
    edit_to_undo: Edit | None = None
    cwd: str = ""
    # The log to copy, if not the current one of the session. A web worker cannot pass one.
    log: InstanceOf[Log] | None = None
    versions: TargetVersions = field(default_factory=dict)  # applied after `changes`


@run_in_agent_process
def fork_session(user: User, session: Session, options: ForkOptions) -> Session:
    """Create and return a fork of `session`.

    If a text in `options.secrets` has no match or cannot be removed, raise and create nothing.
    """
    log, redactor = options.log or open_log(session), Redactor(options.secrets)
    clean_forks.require_matches(user, session, log, options.secrets, options.changes)
    is_own_sample = session.home.kind == Home.Kind.SAMPLES and permissions.is_owner(user, session)
    home = session.home if is_own_sample else Home.objects.get_writable_home(user)
    with preload_runtime(home.directory, len(log.outline.items)):
        state = _read_state(log, options)
        permission = _select_permission(user, session, log, state)
        fork_log = _build_fork_log(user, session, log, options, state)
        if redactor:
            fork_log = clean_forks.finalize_fork(user, session, log, fork_log, redactor)
    if home != session.home:
        for file in get_attachment_files(session.home.directory, fork_log):
            target_path = home.directory / file.relative_to(session.home.directory)
            if not target_path.exists():
                with replace_atomically(target_path) as temporary_path:
                    shutil.copyfile(file, temporary_path)
    child = create_session(home, fork_log, redactor, parent=session, permission=permission)
    copy_display_edits(user, session, log, child, open_log(child), redactor)
    record_audit_entry(user, "forked", session.audit_reference)
    return child


def build_portable_fork(user: User, session: Session, log: Log) -> ForkLog:
    """Return a fork for another machine. It has only the settings that restrict the agent."""
    state = read_fork_state(log, None)
    permission = _select_permission(user, session, log, state)
    state.settings = {k: data for k, data in state.settings.items() if k == PLAN_MODE}
    if permission == "read-only":
        state.set_permission(permission)
    return _build_fork_log(user, session, log, ForkOptions(), state, keep_title=True)


def create_session(
    home: Home,
    fork_log: ForkLog,
    redactor: Redactor | None = None,
    *,
    parent: Session | None = None,
    permission: str = "",
) -> Session:
    """Store `fork_log` in `home`. A child of `parent` also gets its route, and `permission`."""
    with run_manager.get_runtime_pool(home.directory).lease_runtime() as runtime:
        runtime.bridge.create_session(fork_log.header, fork_log.events)
    if redactor:
        clean_forks.verify_stored_log(home.directory, fork_log.id, redactor)
    child = discovery.sync_session(home, fork_log.id)
    assert child
    if parent:
        child.parent, child.route, child.permission = parent, parent.route, permission
        child.save(update_fields=["parent", "route", "permission"])
    sync_pin_messages(child)
    open_log(child)
    watcher.notify_session_changed(child.pk)
    return child


def get_attachment_files(home: Path, fork_log: ForkLog) -> set[Path]:
    """Return the paths under `home` of the attachments that `fork_log` references."""
    files = (layout.find_attachment_file(home, block) for block in fork_log.content_blocks)
    return set(filter(None, files))


def _read_state(log: Log, options: ForkOptions) -> ForkState:
    turn_count, before_turn = log.outline.turn_count, options.before_turn
    if before_turn is not None and not 1 <= before_turn <= turn_count + 1:
        raise DeskError(
            gettext_noop("There is no turn %(turn)s: this session has %(turns)s."),
            turn=before_turn,
            turns=turn_count,
        )
    return read_fork_state(log, before_turn)


def _select_directory(log: Log, options: ForkOptions) -> str | None:
    cwd = log.outline.get_cwd_before(options.before_turn)  # it may have entered a worktree since
    cwd = cwd if cwd and permissions.is_local_directory(cwd) else log.outline.settings.cwd
    return options.cwd or (cwd if cwd and Path(cwd).is_absolute() else None)


def _select_permission(user: User, session: Session, log: Log, state: ForkState) -> str:
    """Set the permission mode in `state`, and return the mode for Desk's own runs of the fork."""
    current_mode = preconditions.get_permission_mode(session, log.outline)
    # A mode selected in Desk is logged with the next turn, which for the fork is its first.
    is_pending = bool(session.permission) and session.permission != log.outline.settings.permission
    mode = session.permission if is_pending else state.permission
    if mode == "read-only":
        state.set_permission(mode)
        return mode
    # The sandbox stays on if another user disabled it, or if it was since re-enabled.
    is_owner = permissions.is_owner(user, session)
    if state.has_permission and not (is_owner and mode == "danger-full-access"):
        state.set_permission("workspace-write")
    if not is_owner:
        return ""
    return mode if mode in PERMISSION_PRESETS and mode == current_mode else "workspace-write"


def _build_fork_log(
    user: User,
    session: Session,
    log: Log,
    options: ForkOptions,
    state: ForkState,
    *,
    keep_title: bool = False,
) -> ForkLog:
    # Every turn would fail on a missing image, so the fork omits it.
    incomplete_items = preconditions.find_items_with_missing_images(session, log.outline)
    changes = [*(Change(item.id, "drop_images") for item in incomplete_items), *options.changes]
    versions = resolve_changes(log, changes) | options.versions
    range_changes = [change for change in changes if change.action in RANGE_ACTIONS]
    if options.edit_to_undo:
        reversal = reverse_targets(log, options.edit_to_undo)
        versions |= reversal.versions
        range_changes += reversal.range_changes
    fork_log = build_fork_log(
        log,
        state,
        author=user.get_username(),
        cwd=_select_directory(log, options),
        parent_name=session.name,
        before_turn=options.before_turn,
        versions=versions,
        range_changes=range_changes,
        secrets=options.secrets,
        format_turn=None if keep_title else lambda turn: gettext("Turn %(turn)s") % {"turn": turn},
    )
    redactor = Redactor(options.secrets)
    if options.before_turn:
        notices = [
            Notice(item.message_id, redactor.redact_text(get_target_text(log, item, versions)))
            for item in find_lasting_notices(user, session, log, options.before_turn)
            if is_item_retained(item, versions)
        ]
        fork_log = add_fork_notices(fork_log, notices)
    pins = get_pins(log.outline, options.edit_to_undo.id if options.edit_to_undo else "")
    return add_fork_pins(fork_log, log, user.get_username(), pins, redactor)
