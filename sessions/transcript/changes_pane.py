"""Builds the template data of the Changes pane."""

from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import quote_plus

from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from sessions import permissions
from sessions.checkpoints import changes
from sessions.checkpoints.changes import FileChange, TurnChanges
from sessions.log.reader import Log
from sessions.models import Session
from sessions.transcript.file_diffs import FileDiff, build_file_diff

PAGE_FILE_COUNT = 100
MAX_SELECTABLE_TURNS = 100  # an earlier turn is opened from the line under it
# Files are expanded from the top of the list until one of these is reached.
MAX_EXPANDED_FILES, MAX_EXPANDED_LINES = 8, 300


@dataclass(frozen=True, slots=True)
class FileEntry:
    """Without `diff`, it is the key of its cached HTML."""

    change: FileChange  # without its hunks and parts
    diff_url: str
    diff: FileDiff | None  # None if it is loaded when the entry is expanded
    file_url: str = ""  # empty if the file cannot be opened
    rewind_url: str = ""  # empty if the change cannot be reverted
    is_target: bool = False  # the URL names this file

    @property
    def directory(self) -> str:
        return self.change.path.removesuffix(self.name)

    @property
    def name(self) -> str:
        return self.change.path.rpartition("/")[2]


class TurnOption(NamedTuple):
    turn: int
    added_lines: int
    removed_lines: int


@dataclass(frozen=True, slots=True)
class ChangesPane:
    selection: TurnChanges  # one turn, or the whole session
    turns: tuple[TurnOption, ...]  # latest first
    entries: list[FileEntry]
    next_start: int | None
    has_logged_changes: bool
    can_clear: bool


def build_changes_pane(
    user: User, session: Session, log: Log, turn: int | None, *, start: int = 0, path: str = ""
) -> ChangesPane:
    """List the files of `turn`, or of all turns, from index `start`. Expand only `path`, if set."""
    turns = changes.list_turn_changes(user, session, log)
    if turn:
        selection = changes.get_turn_changes(user, session, log, turn)
    else:
        selection = changes.merge_turns(turns)
    root = permissions.get_readable_workspace(user, session)
    can_revert = (
        bool(root) and permissions.can_control_run(user, session) and not session.is_subagent
    )
    resolved_root = str(root.resolve()) if root else None
    diff_url, file_url, rewind_url = map(session.get_url, ("changes-file", "file", "rewind"))
    entries, line_count, end = [], 0, start + PAGE_FILE_COUNT
    for index, change in enumerate(selection.files[start:end], start):
        line_count += change.added_lines + change.removed_lines
        is_small = index < MAX_EXPANDED_FILES and line_count <= MAX_EXPANDED_LINES
        is_expanded = change.path == path if path else is_small or len(selection.files) == 1
        can_open = _is_text_file(change) and change.workspace == resolved_root
        can_revert_file = can_revert and change.is_restorable and not change.is_reverted
        entries.append(
            FileEntry(
                replace(change, hunks=(), parts=()),
                _build_diff_url(diff_url, turn, change),
                build_file_diff(change, root) if is_expanded else None,
                file_url=file_url if can_open else "",
                rewind_url=rewind_url if can_revert_file else "",
                is_target=change.path == path,
            )
        )
    recent_turns = [other for other in turns if other.files][-MAX_SELECTABLE_TURNS:]
    selectable_turns = {other.turn: other for other in recent_turns}
    if turn:
        selectable_turns[turn] = selection
    return ChangesPane(
        selection=selection,
        turns=tuple(
            TurnOption(number, other.added_lines, other.removed_lines)
            for number, other in sorted(selectable_turns.items(), reverse=True)
        ),
        entries=entries,
        next_start=end if end < len(selection.files) else None,
        has_logged_changes=any(
            part.is_from_log for change in selection.files for part in change.parts or (change,)
        ),
        can_clear=permissions.is_owner(user, session)
        and session.checkpoints.filter(is_evicted=False).exists(),
    )


def build_file_entry(
    user: User, session: Session, log: Log, turn: int | None, path: str, start: int
) -> FileEntry:
    """Return the entry of `path`, with the lines of its diff from index `start`."""
    if turn:
        files = changes.get_turn_changes(user, session, log, turn).files
    else:
        files = changes.get_session_changes(user, session, log).files
    change = next((change for change in files if change.path == path), None)
    if change is None:
        raise DeskError(gettext_noop("These changes do not include %(path)s."), path=path[:300])
    diff = build_file_diff(change, permissions.get_readable_workspace(user, session), start)
    return FileEntry(change, _build_diff_url(session.get_url("changes-file"), turn, change), diff)


def _build_diff_url(base_url: str, turn: int | None, change: FileChange) -> str:
    return f"{base_url}?turn={turn or ''}&path={quote_plus(change.path)}"


def _is_text_file(change: FileChange) -> bool:
    is_link = bool(change.after and change.after.is_link)
    return not (change.status == "deleted" or change.is_reverted or change.is_binary or is_link)
