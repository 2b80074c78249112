"""Lists what the turns of a session changed: from their checkpoints, or else from the log."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import groupby, pairwise
from typing import Literal

from django.db import transaction
from django.db.models import QuerySet

from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from config.core.sized_cache import SizedCache
from config.limits import KB, MB
from config.prepared_queries import AnyOf, prepare_query
from sessions import permissions
from sessions.checkpoints import baselines, logged_changes, records, texts
from sessions.checkpoints.logged_changes import Hunk as Hunk
from sessions.checkpoints.store import FileVersion
from sessions.log.outline import Item, Outline
from sessions.log.reader import Log
from sessions.models import Checkpoint, Home, RevertedChange, Session

MAX_CACHED_LOG_BYTES = 32 * MB  # the stored size of the logs whose turns are cached
WHOLE_SESSION = 0  # as a turn number

type Status = Literal["added", "modified", "deleted"]


@dataclass(frozen=True, slots=True, kw_only=True)
class FileChange:
    workspace: str  # with links resolved, so that a file has one key in all turns
    path: str  # relative to `workspace`, with "/"
    turn: int  # for several turns, the last one that changed the file
    turn_key: str  # identifies the turn in forks too
    status: Status
    added_lines: int = 0
    removed_lines: int = 0
    is_binary: bool = False
    before: FileVersion | None = None
    after: FileVersion | None = None
    is_from_log: bool = False  # then `hunks` replaces `before` and `after`
    hunks: tuple[Hunk, ...] = ()  # in the order applied; a creation has the whole file
    has_old_text: bool = True  # False if `hunks` lacks what a call replaced
    is_uncertain: bool = False  # it may include a change that the agent did not make
    is_reverted: bool = False
    parts: tuple[FileChange, ...] = ()  # for several turns, the change of each
    is_contiguous: bool = True  # if False, only `parts` describes the change

    @property
    def is_restorable(self) -> bool:
        return self.has_old_text and (self.before is None or self.before.is_stored)


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnChanges:
    turn: int
    files: list[FileChange]
    has_checkpoint: bool
    has_unknown_changes: bool  # a shell command or a similar tool ran, and was not captured
    error: DeskError | None = None  # why a turn that Desk ran has no complete checkpoint
    outside_paths: tuple[str, ...] = ()  # files outside the workspace that a file tool changed

    @property
    def added_lines(self) -> int:
        return sum(change.added_lines for change in self.files)

    @property
    def removed_lines(self) -> int:
        return sum(change.removed_lines for change in self.files)

    @property
    def is_reverted(self) -> bool:
        return bool(self.files) and all(change.is_reverted for change in self.files)


# By log generation: the log's end offset, and its turns' logged changes by turn number.
_logged_turn_cache = SizedCache[str, tuple[int, dict[int, TurnChanges]]](MAX_CACHED_LOG_BYTES)


def list_turn_changes(
    user: User, session: Session, log: Log, first_turn: int = 1, last_turn: int | None = None
) -> list[TurnChanges]:
    """Return the changes of each turn in the range that has any, or may have unknown ones."""
    outline = log.outline
    items = outline.get_turn_items(
        first_turn, outline.turn_count if last_turn is None else last_turn
    )
    items_by_turn = {turn: list(group) for turn, group in groupby(items, lambda item: item.turn)}
    checkpoints = find_checkpoints(user, session, outline, items)
    resolve_workspace = cache(_resolve_workspace)
    turns = [
        _read_turn(log, turn_items, checkpoints.get(turn), resolve_workspace)
        for turn, turn_items in items_by_turn.items()
    ]
    turns = [
        turn
        for turn in turns
        if turn.files or turn.has_unknown_changes or turn.error or turn.outside_paths
    ]
    return _flag_reverted_changes(turns)


def get_turn_changes(user: User, session: Session, log: Log, turn: int) -> TurnChanges:
    if not 1 <= turn <= log.outline.turn_count:
        raise DeskError(
            gettext_noop("Invalid turn %(turn)s: the session's turn count is %(count)s."),
            turn=turn,
            count=log.outline.turn_count,
        )
    empty = TurnChanges(turn=turn, files=[], has_checkpoint=False, has_unknown_changes=False)
    return next(iter(list_turn_changes(user, session, log, turn, turn)), empty)


def get_session_changes(user: User, session: Session, log: Log) -> TurnChanges:
    """Return the net change of each file over all turns, without the changes that are reverted."""
    return merge_turns(list_turn_changes(user, session, log))


def merge_turns(turns: list[TurnChanges]) -> TurnChanges:
    changes_by_file: dict[tuple[str, str], list[FileChange]] = defaultdict(list)
    for turn in turns:
        for change in turn.files:
            if not change.is_reverted:
                changes_by_file[change.workspace, change.path].append(change)
    files = filter(None, map(_merge_changes, changes_by_file.values()))
    return TurnChanges(
        turn=WHOLE_SESSION,
        files=sorted(files, key=lambda change: change.path),
        has_checkpoint=any(turn.has_checkpoint for turn in turns),
        has_unknown_changes=any(turn.has_unknown_changes for turn in turns),
        outside_paths=tuple(sorted({path for turn in turns for path in turn.outside_paths})),
    )


@transaction.atomic
def mark_reverted(session: Session, holder: str, keys: Iterable[tuple[str, str, str]]) -> None:
    """Replace the changes that the rewind `holder` has taken back: (turn key, workspace, path)."""
    paths_by_turn: dict[tuple[str, str], list[str]] = defaultdict(list)
    for turn_key, workspace, path in keys:
        paths_by_turn[turn_key, workspace].append(path)
    RevertedChange.objects.filter(holder=holder).delete()
    RevertedChange.objects.bulk_create(
        RevertedChange(
            session=session, holder=holder, turn_key=turn_key, workspace=workspace, paths=paths
        )
        for (turn_key, workspace), paths in paths_by_turn.items()
    )


def select_workspace(initial_cwd: str, cwd: str) -> str:
    """Return the directory that a turn's checkpoint covers, if the turn starts in `cwd`."""
    is_inside = initial_cwd and logged_changes.get_relative_path(initial_cwd, initial_cwd, cwd)
    return initial_cwd if is_inside else cwd


def find_checkpoints(
    user: User, session: Session, outline: Outline, items: Iterable[Item]
) -> dict[int, Checkpoint]:
    """Return, by turn, the checkpoints of the turns of `items` that `user` may read.

    A fork shares those of its inherited turns, unless it is in another workspace.
    """
    if session.home.kind == Home.Kind.PUSHED or not permissions.can_run_agent(user):
        return {}
    turns = {item.message_id: item.turn for item in items if item.kind in ("user", "context")}
    checkpoints = _fetch_checkpoints(turns)
    if checkpoints and baselines.recover_checkpoints(row.pk for row in checkpoints):
        checkpoints = _fetch_checkpoints(turns)
    can_read = cache(partial(permissions.can_use_directory, user))
    resolve_workspace = cache(_resolve_workspace)
    return {
        turn: row
        for row in checkpoints
        if (turn := turns[row.message_id])
        and can_read(row.workspace)
        and (
            row.session_id == session.pk
            or row.workspace == resolve_workspace(get_workspace(outline, turn))
        )
    }


@prepare_query
def _fetch_checkpoints(message_ids: Collection[str]) -> QuerySet[Checkpoint]:
    return Checkpoint.objects.filter(AnyOf("message_id", message_ids)).order_by("pk")


@prepare_query
def _fetch_reverted_changes(turn_keys: Collection[str]) -> QuerySet[RevertedChange]:
    return RevertedChange.objects.filter(AnyOf("turn_key", turn_keys))


def get_workspace(outline: Outline, turn: int) -> str:
    return select_workspace(outline.header.cwd or "", outline.get_cwd_before(turn) or "")


def _resolve_workspace(workspace: str) -> str:
    """Resolve links, except in a network path: on Windows, that would connect to its host."""
    is_local = os.path.isabs(workspace) and not workspace.startswith(("\\\\", "//"))  # noqa: PTH117
    return os.path.realpath(workspace) if is_local and "\0" not in workspace else workspace


def _read_turn(
    log: Log,
    items: list[Item],
    checkpoint: Checkpoint | None,
    resolve_workspace: Callable[[str], str],
) -> TurnChanges:
    if not checkpoint:
        return _read_logged_turn(log, items, resolve_workspace)
    error = DeskError(checkpoint.error[0], **checkpoint.error[1]) if checkpoint.error else None
    if checkpoint.is_evicted:
        changes = _read_logged_turn(log, items, resolve_workspace)
        return replace(changes, error=error) if changes.has_unknown_changes else changes
    turn = items[0].turn
    files = list(_parse_files(checkpoint.files, checkpoint.workspace, turn, _get_turn_key(items)))
    has_unknown_changes = bool(checkpoint.error) and logged_changes.has_unlogged_effects(items)
    return TurnChanges(
        turn=turn,
        files=files,
        has_checkpoint=not checkpoint.error,
        has_unknown_changes=has_unknown_changes,
        error=error,
        outside_paths=_list_outside_paths(log.outline, items, checkpoint),
    )


@lru_cache(maxsize=256)
def _parse_files(files_json: str, workspace: str, turn: int, turn_key: str) -> list[FileChange]:
    """The result is cached, since a turn can change thousands of files. Do not mutate it."""
    return [
        FileChange(
            workspace=workspace,
            path=path,
            turn=turn,
            turn_key=turn_key,
            status=_get_status(record.before, record.after),
            added_lines=record.added_lines,
            removed_lines=record.removed_lines,
            is_binary=record.is_binary,
            before=record.before,
            after=record.after,
            is_uncertain=record.is_uncertain,
        )
        for path, record in sorted(records.parse_records(files_json).items())
        if record.is_changed
    ]


def _list_outside_paths(
    outline: Outline, items: list[Item], checkpoint: Checkpoint
) -> tuple[str, ...]:
    """Return the outside files that the turn's file tools changed, judged by the calls' labels."""
    turn = items[0].turn
    cwd, workspaces = (
        outline.get_cwd_before(turn) or "",
        (get_workspace(outline, turn), checkpoint.workspace),
    )
    paths = {call.label for call, _result in logged_changes.iter_write_calls(outline, items)}
    return tuple(
        path
        for path in sorted(paths)
        if path
        and not any(logged_changes.get_relative_path(root, cwd, path) for root in workspaces)
    )


def _read_logged_turn(
    log: Log, items: list[Item], resolve_workspace: Callable[[str], str]
) -> TurnChanges:
    """The result is cached until the log grows, or the workspace resolves differently."""
    outline, turn = log.outline, items[0].turn
    entry = _logged_turn_cache.get_value(outline.generation)
    if not entry or entry[0] != outline.end_offset:
        entry = outline.end_offset, {}
        _logged_turn_cache.put_value(outline.generation, entry, outline.end_offset + KB)
    changes = entry[1].get(turn)
    if not changes or (
        changes.files
        and changes.files[0].workspace != resolve_workspace(get_workspace(outline, turn))
    ):
        changes = entry[1][turn] = _parse_logged_turn(log, items, resolve_workspace)
    return changes


def _parse_logged_turn(
    log: Log, items: list[Item], resolve_workspace: Callable[[str], str]
) -> TurnChanges:
    turn = items[0].turn
    workspace, cwd = get_workspace(log.outline, turn), log.outline.get_cwd_before(turn) or ""
    writes_by_path: dict[str, list[logged_changes.LoggedWrite]] = defaultdict(list)
    outside_paths = set()
    for write in logged_changes.iter_writes(log, items):
        if path := logged_changes.get_relative_path(workspace, cwd, write.raw_path):
            writes_by_path[path].append(write)
        else:
            outside_paths.add(write.raw_path)
    files = [
        FileChange(
            workspace=resolve_workspace(workspace),
            path=path,
            turn=turn,
            turn_key=_get_turn_key(items),
            status="added" if writes[0].is_creation else "modified",
            added_lines=sum(write.added_lines for write in writes),
            removed_lines=sum(write.removed_lines for write in writes),
            is_from_log=True,
            hunks=tuple(hunk for write in writes for hunk in write.hunks),
            # A later creation means that an unlogged command had deleted the file.
            has_old_text=all(write.has_old_text for write in writes)
            and not any(write.is_creation for write in writes[1:]),
        )
        for path, writes in sorted(writes_by_path.items())
    ]
    return TurnChanges(
        turn=turn,
        files=list(map(_subtract_own_lines, files)),
        has_checkpoint=False,
        has_unknown_changes=logged_changes.has_unlogged_effects(items),
        outside_paths=tuple(sorted(outside_paths)),
    )


def _subtract_own_lines(change: FileChange) -> FileChange:
    """Return `change` with no removed lines if it adds a file: those were added before."""
    if change.status != "added" or not change.removed_lines:
        return change
    added_lines = max(0, change.added_lines - change.removed_lines)
    return replace(change, added_lines=added_lines, removed_lines=0)


def _get_turn_key(items: list[Item]) -> str:
    return next((item for item in items if item.kind == "user"), items[0]).message_id


def _get_status(before: FileVersion | None, after: FileVersion | None) -> Status:
    return "added" if before is None else "deleted" if after is None else "modified"


def _flag_reverted_changes(turns: list[TurnChanges]) -> list[TurnChanges]:
    turn_keys = {turn.files[0].turn_key for turn in turns if turn.files}
    reverted_keys = {
        (row.turn_key, row.workspace, path)
        for row in _fetch_reverted_changes(turn_keys)
        for path in row.paths
    }
    if not reverted_keys:
        return turns

    def flag_change(change: FileChange) -> FileChange:
        is_reverted = (change.turn_key, change.workspace, change.path) in reverted_keys
        return replace(change, is_reverted=True) if is_reverted else change

    return [replace(turn, files=list(map(flag_change, turn.files))) for turn in turns]


def _merge_changes(changes: list[FileChange]) -> FileChange | None:
    """Return the net effect of consecutive `changes` to one file, or None if there is none."""
    first, last = changes[0], changes[-1]
    if first is last:
        return first
    if first.status == "added" and last.status == "deleted":
        return None
    merged = replace(
        last,
        status="added"
        if first.status == "added"
        else "deleted"
        if last.status == "deleted"
        else "modified",
        is_uncertain=any(change.is_uncertain for change in changes),
        parts=tuple(changes),
    )
    is_contiguous = all(
        not (previous.is_from_log or change.is_from_log) and previous.after == change.before
        for previous, change in pairwise(changes)
    )
    if is_contiguous:
        if not records.are_versions_different(first.before, last.after):
            return None
        counts = texts.count_version_lines(first.before, last.after)
        return replace(merged, before=first.before, **counts._asdict())
    # One diff from the first version to the last would include what others changed in between.
    return _subtract_own_lines(
        replace(
            merged,
            is_contiguous=False,
            added_lines=sum(change.added_lines for change in changes),
            removed_lines=sum(change.removed_lines for change in changes),
            has_old_text=all(change.is_restorable for change in changes),
        )
    )
