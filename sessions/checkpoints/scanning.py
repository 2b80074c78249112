"""Captures a workspace or one of its files. It never enters `.git` or follows a link."""

import hashlib
import os
import stat
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath

from django.conf import settings
from filelock import BaseFileLock, FileLock

from config.core.errors import gettext_noop
from config.limits import MB
from quotes import workspace as workspace_files
from quotes.secret_paths import get_secret_paths, is_secret
from sessions.checkpoints import states, store
from sessions.checkpoints.errors import CheckpointError, ScanCancelledError
from sessions.checkpoints.states import Entry, Signature, WorkspaceState
from sessions.checkpoints.store import FileVersion

# Two writes within these intervals can have equal timestamps. FAT counts in steps of 2 seconds.
FINE_TIMESTAMP_NS, COARSE_TIMESTAMP_NS = 50_000_000, 2_100_000_000
COARSE_TIMESTAMP_UNIT_NS = 10_000_000
# On Windows, only some calls derive the executable bits from a file's extension.
MODE_MASK = ~0o111 if sys.platform == "win32" else -1
OPEN_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


def get_workspace_lock(workspace: Path) -> BaseFileLock:
    """Return the lock that serializes the scans and restores of `workspace`, across processes."""
    path = states.get_stat_cache_path(os.path.realpath(workspace)).with_suffix(".lock")
    return FileLock(path, is_singleton=True, poll_interval=0.01)


def is_enabled() -> bool:
    return bool(settings.ENVIRONMENT.desk_checkpoint_file_count)


def is_capturable(workspace: Path, path: str) -> bool:
    """Return whether `path` is in `workspace`, outside `.git` and secrets, and below no link."""
    names = path.split("/")
    if "\0" in path or PurePath(path).anchor or list(PurePath(path).parts) != names:
        return False
    if any(name == ".." or _is_git_name(name) for name in names):
        return False
    root = Path(os.path.realpath(workspace))
    parents = (root.joinpath(*names[:count]) for count in range(1, len(names)))
    if any(parent.is_symlink() or parent.is_junction() for parent in parents):
        return False
    return workspace_files.is_unicode(path) and not is_secret(root / path)


def capture_file(workspace: Path, path: str, *, should_store: bool = True) -> FileVersion | None:
    """Return the current version of `path`, or None unless it is a capturable file or link."""
    return states.get_version(capture_entry(workspace, path, should_store=should_store))


def capture_entry(
    workspace: Path, path: str, *, should_store: bool = True, known_entry: Entry | None = None
) -> Entry | None:
    """Like `capture_file`. If the directory of `path` is unreadable, return `known_entry`."""
    if not is_capturable(workspace, path):
        return None
    try:
        stat_result = (workspace / path).lstat()
    except PermissionError:
        return known_entry
    except OSError:
        return None
    if not stat.S_ISREG(stat_result.st_mode) and not stat.S_ISLNK(stat_result.st_mode):
        return None
    signature = _get_signature(stat_result)
    content = _read_content(f"{workspace}/{path}", signature)
    if content is None:
        return signature, ""
    return signature, store.write_blob(content) if should_store else store.compute_blob_id(content)


def check_workspace(workspace: Path) -> None:
    """Raise CheckpointError if `workspace` is past a limit. No file's content is read."""
    try:  # an upper bound, which saves most of the time and is usually within the limits
        _list_files(workspace, WorkspaceState(), WorkspaceState(), includes_ignored_files=True)
    except CheckpointError:
        cache = states.read_state(states.get_stat_cache_path(workspace)) or WorkspaceState()
        _list_files(workspace, cache, WorkspaceState())


def capture_workspace(
    workspace: Path,
    tracked_paths: Iterable[str] = (),
    cancel_event: threading.Event | None = None,
    previous: WorkspaceState | None = None,
) -> WorkspaceState:
    """Store every file of the resolved `workspace` that is not ignored, and `tracked_paths`.

    The files of the `previous` state are tracked too, so that a new ignore rule hides no change.
    Raise CheckpointError past a limit, and ScanCancelledError once `cancel_event` is set.
    """
    cancel_event = cancel_event or threading.Event()
    cache_path, state = states.get_stat_cache_path(workspace), WorkspaceState()
    with store.use_store(), get_workspace_lock(workspace):
        cache = states.read_state(cache_path) or WorkspaceState()
        signatures = _list_files(workspace, cache, state, cancel_event)
        for path, signature in signatures.items():
            entry = cache.entries.get(path)
            if entry and entry[0] == signature and entry[1] and path not in cache.racy_paths:
                state.entries[path] = entry
            elif not cancel_event.is_set():
                if _is_racy(signature):
                    state.racy_paths.add(path)
                content = _read_content(f"{workspace}/{path}", signature)
                blob_id = "" if content is None else store.write_blob(content, is_durable=False)
                state.entries[path] = signature, blob_id
        if state == cache:
            cache_path.touch()  # eviction goes by this time
        else:
            with suppress(PermissionError):  # on Windows, `check_workspace` is reading it
                states.write_state(cache_path, state)  # if cancelled, the next scan resumes from it
        if cancel_event.is_set():
            raise ScanCancelledError
        previous = previous or WorkspaceState()
        for path in {*tracked_paths, *previous.entries} - state.entries.keys():
            # Testing every missing path would find a file under its old name if case is ignored.
            if state.is_excluded(path):
                _add_tracked_path(workspace, state, path, previous)
    return state


def _add_tracked_path(
    workspace: Path, state: WorkspaceState, path: str, previous: WorkspaceState
) -> None:
    entry = None if path in previous.racy_paths else previous.entries.get(path)
    if not entry or not _is_entry_current(f"{workspace}/{path}", entry):
        unreadable_entry = ((stat.S_IFREG, 0, 0, 0, 0), "")
        entry = capture_entry(workspace, path, known_entry=unreadable_entry)
    if entry:
        state.entries[path] = entry
        if _is_racy(entry[0]):
            state.racy_paths.add(path)


def _is_entry_current(full_path: str, entry: Entry) -> bool:
    try:
        return _get_signature(os.lstat(full_path)) == entry[0] and store.has_blob(entry[1])
    except OSError:
        return False


def _list_files(
    workspace: Path,
    cache: WorkspaceState,
    state: WorkspaceState,
    cancel_event: threading.Event | None = None,
    *,
    includes_ignored_files: bool = False,
) -> dict[str, Signature]:
    """Return the files to capture, and fill `state.excluded_paths` and `state.rule_digests`.

    With `includes_ignored_files`, the ignore rules apply only to directories.
    """
    _check_root(workspace)
    environment = settings.ENVIRONMENT
    max_file_bytes = environment.desk_checkpoint_file_mb * MB
    private_paths = _get_private_paths(workspace)
    root_prefix = workspace_files.format_prefix(workspace)
    parent_rules = workspace_files.load_parent_rules(workspace)
    directories = [("", parent_rules, _digest_rules("", parent_rules))]
    signatures: dict[str, Signature] = {}
    byte_count = 0
    while directories:
        if cancel_event and cancel_event.is_set():
            raise ScanCancelledError
        prefix, rules, digest = directories.pop()
        try:
            with os.scandir(root_prefix + prefix) as iterator:
                entries = {entry.name: entry for entry in iterator}
        except OSError:
            if not prefix:
                raise
            state.excluded_paths.add(prefix[:-1])
            continue
        if ".gitignore" in entries:
            own_rules = workspace_files.load_rules(workspace / prefix)
            rules, digest = own_rules + rules, _digest_rules(digest, own_rules)
        state.rule_digests[prefix] = digest
        # Matching every file against every rule would take longer than the rest of the scan.
        has_same_rules = cache.rule_digests.get(prefix) == digest
        for name, entry in entries.items():
            path = prefix + name
            try:
                stat_result = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            except OSError:
                state.excluded_paths.add(path)
                continue
            mode = stat_result.st_mode
            is_directory = stat.S_ISDIR(mode)
            key = f"{path}/" if is_directory else path
            is_known = has_same_rules and (key in cache.entries or key in cache.rule_digests)
            is_known |= includes_ignored_files and not is_directory
            if (
                (private_paths and path.casefold() in private_paths)
                or (is_directory and entry.is_junction())
                or (not is_known and _is_excluded(name, root_prefix + key, rules))
            ):
                state.excluded_paths.add(path)
            elif is_directory:
                directories.append((key, rules, digest))
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                signatures[path] = _get_signature(stat_result)
                byte_count += stat_result.st_size if stat_result.st_size <= max_file_bytes else 0
        _check_totals(len(signatures), byte_count)
    return signatures


def _check_root(workspace: Path) -> None:
    if not is_enabled():
        raise CheckpointError(gettext_noop("Checkpoints are turned off."))
    if Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(workspace) or (  # noqa: PTH111
        workspace == workspace.parent
    ):
        raise CheckpointError(gettext_noop("The workspace is a home directory or a whole drive."))
    if is_secret(workspace):
        raise CheckpointError(gettext_noop("The workspace is inside Desk's data directory."))


def _check_totals(file_count: int, byte_count: int) -> None:
    environment = settings.ENVIRONMENT
    if file_count > environment.desk_checkpoint_file_count:
        raise CheckpointError(
            gettext_noop(
                "The workspace has over %(limit)s files that .gitignore does not exclude."
            ),
            limit=f"{environment.desk_checkpoint_file_count:,}",
        )
    if byte_count > environment.desk_checkpoint_mb * MB // 2:
        raise CheckpointError(
            gettext_noop("The workspace has over %(limit)s MB that .gitignore does not exclude."),
            limit=f"{environment.desk_checkpoint_mb / 2:g}",
        )


def _get_private_paths(workspace: Path) -> set[str]:
    """Return the case-folded paths in `workspace` of Desk's and DSH's own data."""
    prefix = workspace_files.format_prefix(workspace).casefold()
    paths = (
        Path(os.path.realpath(path)).as_posix().casefold()
        for path in (*get_secret_paths(), settings.DSH_HOME)
    )
    return {path.removeprefix(prefix) for path in paths if path.startswith(prefix)}


def _is_excluded(name: str, full_path: str, rules: workspace_files.IgnoreRules) -> bool:
    return (
        _is_git_name(name)
        or not workspace_files.is_unicode(name)
        or workspace_files.is_ignored(full_path, rules)
    )


def _is_git_name(name: str) -> bool:
    """Windows ignores case and trailing dots and spaces, and has a short name for `.git`."""
    return name.rstrip(". ").lower() in (".git", "git~1")


def _digest_rules(parent_digest: str, rules: workspace_files.IgnoreRules) -> str:
    patterns = [(prefix, [rule.pattern for rule in spec.patterns]) for prefix, spec in rules]
    return hashlib.sha256(ascii((parent_digest, patterns)).encode()).hexdigest()[:16]


def _get_signature(result: os.stat_result) -> Signature:
    mode = stat.S_IFLNK | 0o777 if stat.S_ISLNK(result.st_mode) else result.st_mode & MODE_MASK
    return mode, result.st_size, result.st_mtime_ns, result.st_ctime_ns, result.st_ino


def _is_racy(signature: Signature) -> bool:
    """Return whether a write at this moment could leave the timestamps in `signature` unchanged."""
    now = time.time_ns()
    return any(
        abs(now - timestamp)
        < (FINE_TIMESTAMP_NS if timestamp % COARSE_TIMESTAMP_UNIT_NS else COARSE_TIMESTAMP_NS)
        for timestamp in signature[2:4]
    )


def _read_content(path: str, signature: Signature) -> bytes | None:
    """Return a file's bytes or a link's target, or None if it is too large, locked or unreadable."""
    max_bytes = settings.ENVIRONMENT.desk_checkpoint_file_mb * MB
    with suppress(OSError):
        if stat.S_ISLNK(signature[0]):
            return os.fsencode(os.readlink(path))  # noqa: PTH115  # pathlib would normalize it
        if signature[1] <= max_bytes:
            with open(path, "rb", 0, opener=_open_without_following) as file:
                # The path may have been replaced by a pipe or a device since it was listed.
                content = file.read() if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None
            return content if content is None or len(content) <= max_bytes else None
    return None


def _open_without_following(path: str, flags: int) -> int:
    return os.open(path, flags | OPEN_FLAGS)
