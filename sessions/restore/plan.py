"""Decides what taking back a sequence of changes does to each file, and which are conflicts."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from config.core.errors import ConflictError, gettext_noop
from sessions.checkpoints import store
from sessions.checkpoints.changes import Hunk
from sessions.checkpoints.errors import MissingBlobError
from sessions.checkpoints.scanning import is_capturable
from sessions.checkpoints.store import FileVersion
from sessions.restore.journal import convert_os_error
from sessions.restore.line_edits import (
    is_logged_text,
    merge_contents,
    reverse_fragment,
    reverse_hunk,
)
from sessions.restore.workspace_files import (
    find_blocking_path,
    has_same_content,
    list_parents,
    read_version,
)

type Resolution = Literal["keep", "overwrite", "merge"]
type Resolutions = Mapping[str, Resolution]  # keyed by `FileRestore.id` or `ALL_FILES`
# changed: someone else has changed the file. unmatched: a logged hunk does not match exactly once.
# unavailable: a version is not stored. blocked: a link, a directory or a `.git` is in the way.
type Conflict = Literal["changed", "unmatched", "unavailable", "blocked"]

RESOLUTIONS: tuple[Resolution, ...] = ("keep", "merge", "overwrite")
ALL_FILES = "all"
MAX_NAMED_FILES = 20


class Modification(NamedTuple):
    """One change to a file. With `hunks` it comes from the log, and its versions are unknown."""

    before: FileVersion | None
    after: FileVersion | None
    hunks: Sequence[Hunk] | None = None
    is_creation: bool = False  # the first of `hunks` is the whole content of a new file
    is_uncertain: bool = False  # it may include an edit by someone else
    is_restorable: bool = True


class FileHistory(NamedTuple):
    workspace: str
    path: str
    turn_keys: list[str]
    modifications: list[Modification]  # oldest first


@dataclass(frozen=True, slots=True)
class FileRestore:
    workspace: str
    path: str
    turn_keys: list[str]  # of the turns whose changes it takes back
    current: FileVersion | None
    targets: dict[Resolution, FileVersion | None] = field(default_factory=dict)  # besides "keep"
    conflict: Conflict | None = None
    resolution: Resolution | None = "overwrite"  # None until the user resolves `conflict`
    is_from_log: bool = False

    @property
    def id(self) -> str:
        """A digest of the plan, so that a resolution never applies to a version saved later."""
        plan = (self.workspace, self.path, self.current, sorted(self.targets.items()))
        return hashlib.sha256(ascii(plan).encode()).hexdigest()[:16]

    @property
    def choices(self) -> list[Resolution]:
        return [name for name in RESOLUTIONS if name == "keep" or name in self.targets]

    @property
    def is_applied(self) -> bool:
        return self.resolution in self.targets

    @property
    def target(self) -> FileVersion | None:
        return self.targets.get(self.resolution or "keep", self.current)


class FileConflictError(ConflictError):
    restores: Sequence[FileRestore]

    def __init__(self, restores: Sequence[FileRestore]) -> None:
        paths = [restore.path for restore in restores if not restore.resolution]
        super().__init__(
            gettext_noop(
                "Nothing was changed, because these files have conflicts: %(paths)s. "
                "Choose what to do with them."
            ),
            paths=", ".join(paths[:MAX_NAMED_FILES] + ["…"] * (len(paths) > MAX_NAMED_FILES)),
        )
        self.restores = restores


class _ReversalError(Exception):
    """A modification cannot be taken back by the requested method."""


def plan_restores(histories: Iterable[FileHistory]) -> list[FileRestore]:
    """Compare each history with its file as it is now. The result is sorted by path."""
    with convert_os_error(str(store.get_root_directory())), store.use_store():
        restores = [_plan_file(history) for history in histories]
    restores.sort(key=lambda restore: (restore.workspace, restore.path))
    return [
        restore
        for _workspace, group in groupby(restores, lambda restore: restore.workspace)
        for restore in _flag_blocked_restores(list(group))
    ]


def resolve_conflicts(
    restores: Iterable[FileRestore], resolutions: Resolutions
) -> list[FileRestore]:
    """Return `restores` with each of `resolutions` that is among the choices of its conflict."""
    resolved_restores = []
    for restore in restores:
        resolution = resolutions.get(restore.id) or resolutions.get(ALL_FILES)
        is_valid = restore.conflict and resolution in restore.choices
        resolved_restores.append(replace(restore, resolution=resolution) if is_valid else restore)
    return resolved_restores


def require_resolved(restores: Sequence[FileRestore]) -> None:
    if not all(restore.resolution for restore in restores):
        raise FileConflictError(restores)


def _flag_blocked_restores(restores: list[FileRestore]) -> Iterator[FileRestore]:
    """Flag each of `restores`, all of one workspace, whose path another file occupies."""
    deletions = [r for r in restores if r.current and None in r.targets.values()]
    deletable_paths = {restore.path for restore in deletions}
    deleted_paths = {restore.path for restore in deletions if not restore.conflict}
    for restore in restores:
        if not _is_blocked(restore, deleted_paths):
            yield restore
        elif _is_blocked(restore, deletable_paths):
            yield replace(restore, targets={}, conflict="blocked", resolution=None)
        else:  # the user may keep the file that is in the way
            yield replace(restore, conflict=restore.conflict or "changed", resolution=None)


def _is_blocked(restore: FileRestore, deleted_paths: set[str]) -> bool:
    if restore.conflict == "blocked" or set(restore.targets.values()) <= {restore.current}:
        return False
    root = Path(restore.workspace)
    # A parent that is a link passes if this restore deletes it. The journal checks the path again.
    checked_path = next((p for p in list_parents(restore.path) if p in deleted_paths), restore.path)
    with convert_os_error(restore.path):
        return not is_capturable(root, checked_path) or bool(
            find_blocking_path(root, restore.path, deleted_paths)
        )


def _plan_file(history: FileHistory) -> FileRestore:
    workspace, path, turn_keys, modifications = history
    is_from_log = any(modification.hunks is not None for modification in modifications)
    with convert_os_error(path):
        current = read_version(Path(workspace), path, should_store=True)
        conflict, targets = _select_targets(current, modifications)
    return FileRestore(
        workspace=workspace,
        path=path,
        turn_keys=turn_keys,
        current=current,
        targets=targets,
        conflict=conflict,
        resolution=None if conflict else "overwrite",
        is_from_log=is_from_log,
    )


def _select_targets(
    current: FileVersion | None, modifications: list[Modification]
) -> tuple[Conflict | None, dict[Resolution, FileVersion | None]]:
    if not modifications:
        return None, {"overwrite": current}
    if current and not current.is_stored:  # Undo could not bring it back
        return "unavailable", {}
    first = modifications[0]
    is_exact = first.hunks is None
    if (is_exact and has_same_content(current, first.before)) or (
        first.is_creation and not current
    ):
        # Only the permission bits can remain to be restored.
        return None, {"overwrite": _restore_mode(current, current, modifications)}
    targets: dict[Resolution, FileVersion | None] = {}
    methods: tuple[Resolution | None, ...] = (None, "overwrite", "merge")
    for method in methods:
        try:
            target = _restore_mode(
                _reverse_all(current, modifications, method), current, modifications
            )
        except _ReversalError, MissingBlobError:
            continue
        if target and not store.has_blob(target.blob_id):
            continue
        if method is None:
            return None, {"overwrite": target}
        if target != current and target not in targets.values():
            targets[method] = target
    if is_exact:
        return "changed" if targets else "unavailable", targets
    return "unmatched" if all(m.is_restorable for m in modifications) else "unavailable", targets


def _reverse_all(
    version: FileVersion | None, modifications: list[Modification], method: Resolution | None
) -> FileVersion | None:
    """Return `version` without `modifications`. If `method` is None, each must match exactly."""
    if method == "overwrite":
        first = modifications[0]
        if first.is_creation:
            return None
        if first.hunks is not None or (first.before and not first.before.is_stored):
            raise _ReversalError
        return first.before
    for modification in reversed(modifications):
        if not modification.is_restorable:
            raise _ReversalError
        if modification.hunks is not None:
            version = _reverse_hunks(version, modification, allow_partial=method == "merge")
        elif has_same_content(version, modification.after) and not modification.is_uncertain:
            version = modification.before
        elif method == "merge" and not modification.is_uncertain:
            version = _merge_reversal(version, modification)
        else:
            raise _ReversalError
    return version


def _reverse_hunks(
    version: FileVersion | None, modification: Modification, *, allow_partial: bool
) -> FileVersion | None:
    if version is None or version.is_link:
        raise _ReversalError
    content, hunks = store.read_blob(version.blob_id), list(modification.hunks or ())
    created_text = hunks.pop(0).new_text if modification.is_creation and hunks else ""
    for hunk in reversed(hunks):
        reverse_edit = reverse_fragment if hunk.is_fragment else reverse_hunk
        reversed_content = reverse_edit(content, hunk.old_text, hunk.new_text)
        if reversed_content is None and not allow_partial:
            raise _ReversalError
        content = content if reversed_content is None else reversed_content
    if modification.is_creation:
        if is_logged_text(content, created_text):
            return None
        if not allow_partial:
            raise _ReversalError
    return version._replace(blob_id=store.write_blob(content))


def _merge_reversal(version: FileVersion | None, modification: Modification) -> FileVersion:
    sides = [side for side in (modification.after, version, modification.before) if side]
    if (
        version is None
        or len(sides) < 3
        or any(side.is_link or not side.is_stored for side in sides)
    ):
        raise _ReversalError
    content = merge_contents(*(store.read_blob(side.blob_id) for side in sides))
    if content is None:
        raise _ReversalError
    return version._replace(blob_id=store.write_blob(content))


def _restore_mode(
    target: FileVersion | None, current: FileVersion | None, modifications: list[Modification]
) -> FileVersion | None:
    """Return `target` with the mode of `current`, minus the mode changes of `modifications`."""
    if not target or not current or target.is_link or current.is_link:
        return target
    mode = current.mode
    for before, after, *_ in reversed(modifications):
        if before and not before.is_link and (not after or after.is_link or after.mode == mode):
            mode = before.mode
    return target._replace(mode=mode)
