"""Finds and reads files in a session's workspace, and never outside it.

Path completion and paste lookup skip ignored and hidden files. An explicit path may name one.
"""

import heapq
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from config import limits
from quotes import origins
from quotes.pastes import Paste, normalize_newlines, normalize_paste
from quotes.secret_paths import is_secret

_COMPLETION_TIMEOUT_SECONDS = 0.5
_REFRESH_WAIT_SECONDS = 0.3
_LISTING_TTL_SECONDS = 3
_TTL_PER_WALK_SECOND = 10  # so that at most a tenth of the time is spent walking
_MAX_LISTED_FILES = 200_000
_MAX_PATH_CHARS = 4096
_MAX_RULE_WILDCARDS = 4  # pathspec's regular expressions backtrack one more level per wildcard
_WILDCARD = re.compile(r"\*+")

IgnoreRules = tuple[
    tuple[str, GitIgnoreSpec], ...
]  # each .gitignore with its directory, nearest first


class PathList(NamedTuple):
    paths: list[str]
    is_pending: bool  # True until the first walk ends


def resolve_file(root: Path, path: str) -> Path | None:
    """Return the regular file at `path` if it resolves to inside `root`, and is not secret."""
    if len(path) > _MAX_PATH_CHARS:
        return None
    try:
        real_root = root.resolve()
        unresolved_path = real_root / path.replace("\\", "/")
        # On Windows, merely resolving //host/share would connect to that host.
        if unresolved_path.drive not in (
            root.drive,
            real_root.drive,
        ) and unresolved_path.drive.startswith("\\\\"):
            return None
        file = unresolved_path.resolve(strict=True)
        is_allowed = file.is_relative_to(real_root) and not is_secret(file)
        return file if is_allowed and file.is_file() else None
    except OSError, ValueError, RuntimeError:
        return None


def read_text(file: Path, errors: str = "strict") -> str | None:
    """Return the text with LF newlines, or None if it is too large, unreadable or not UTF-8."""
    try:
        if not file.is_file() or file.stat().st_size > limits.MAX_WORKSPACE_FILE_BYTES:
            return None
        content = file.read_bytes()
        return None if b"\0" in content else normalize_newlines(content.decode("utf-8-sig", errors))
    except OSError, UnicodeDecodeError:
        return None


def find_by_name(root: Path, name: str) -> str | None:
    """Return the path of the only file in the workspace that is named `name`, else None."""
    paths = _read_all_paths(root, time.monotonic() + _COMPLETION_TIMEOUT_SECONDS)
    matches = [path for path in paths if path == name or path.endswith(f"/{name}")]
    return matches[0] if len(matches) == 1 else None


def is_listed(root: Path, file: Path) -> bool:
    """Return whether `file`, a result of `resolve_file`, is neither hidden nor ignored."""
    path = root.resolve()
    rules = load_parent_rules(path)
    for name in file.relative_to(path).parts:
        rules = load_rules(path) + rules
        path /= name
        pattern_path = path.as_posix() if path == file else format_prefix(path)
        if name.startswith(".") or is_ignored(pattern_path, rules):
            return False
    return True


def read_lines(root: Path, path: str, start: int | None, end: int | None) -> Paste | None:
    """Return lines `start` to `end` of `path`, with `end` clamped to the last line.

    If `start` is None, return the whole file. If only `end` is None, return one line.
    """
    file = resolve_file(root, path)
    text = read_text(file) if file else None
    if file is None or not text:
        return None
    lines = text.removesuffix("\n").split("\n")
    first_line = 1 if start is None else start
    if end is None:
        end = len(lines) if start is None else start
    last_line = min(end, len(lines))
    if not 1 <= first_line <= last_line:
        return None
    relative_path = file.relative_to(root.resolve()).as_posix()
    return Paste(relative_path, first_line, last_line, "\n".join(lines[first_line - 1 : last_line]))


def complete_path(root: Path, raw_input: str, max_count: int = 12) -> PathList:
    """Return up to `max_count` paths that match `raw_input`, the text after `@`, best first."""
    paths, is_pending = _get_listing(root).read_paths(
        time.monotonic() + _COMPLETION_TIMEOUT_SECONDS
    )
    raw_path = raw_input[:_MAX_PATH_CHARS].replace("\\", "/").removeprefix("./")
    query = raw_path.lower()
    # The listing may not have reached the directory that was typed, or may predate a file in it.
    paths = [*paths, *_list_directory(root, raw_path.rpartition("/")[0])]
    matches = {path for path in paths if query in path.lower()}
    if len(matches) < max_count:
        escaped_characters = map(re.escape, query)
        subsequence = re.compile("".join(f"[^{each}]*+{each}" for each in escaped_characters))
        matches = {path for path in paths if subsequence.match(path.lower())}
    ranked_paths = (
        (_rank_path(path.lower(), query), path.count("/"), len(path), path) for path in matches
    )
    best_paths = [path for *_, path in heapq.nsmallest(max_count, ranked_paths)]
    return PathList([path for path in best_paths if resolve_file(root, path)], is_pending)


def _list_directory(root: Path, path: str) -> list[str]:
    """Return the files in the directory `path` that a walk of `root` would list."""
    directory, prefix = Path(os.path.realpath(root)), ""
    rules = load_rules(directory) + load_parent_rules(directory)
    for name in filter(None, path.split("/")):
        if (name, True) not in _list_included_entries(directory, rules):
            return []
        directory, prefix = directory / name, f"{prefix}{name}/"
        rules = load_rules(directory) + rules
    entries = _list_included_entries(directory, rules) if prefix else ()
    return [prefix + name for name, is_directory in entries if not is_directory]


def locate_paste(root: Path, text: str, timeout_seconds: float = 0.4) -> Paste | None:
    """Return the pasted `text` with its file and line numbers, if it occurs exactly once.

    The result holds only `text`, even if that starts after the indentation or ends in mid-line.
    With no exact match, one that differs in indentation or trailing or no-break spaces counts.
    """
    deadline = time.monotonic() + timeout_seconds
    code = normalize_paste(text)
    search_text = code.strip()
    if not search_text:
        return None
    plain_lines = origins.split_lines(origins.replace_nbsp(code))
    longest_line = max((line.strip() for line in plain_lines), key=len)
    exact_matches: list[tuple[str, int]] = []
    loose_matches: list[tuple[str, int]] = []
    for path in _read_all_paths(root, deadline):
        content = read_text(root / path) or ""
        offset = -1
        while (offset := content.find(search_text, offset + 1)) >= 0:
            line_start = content.rfind("\n", 0, offset) + 1
            if not content[line_start:offset].strip():
                exact_matches.append((path, content.count("\n", 0, line_start)))
            if len(exact_matches) > 1 or time.monotonic() > deadline:
                return None
        if not exact_matches and len(loose_matches) < 2 and longest_line in content:
            lines = origins.split_lines(content)
            loose_matches += (
                (path, index)
                for index, column in origins.iter_matches(plain_lines, lines, 0)
                if not lines[index][:column].strip()
            )
        if time.monotonic() > deadline:
            return None
    matches = exact_matches or loose_matches
    # The file may have become a link since it was listed.
    if len(matches) != 1 or not resolve_file(root, matches[0][0]):
        return None
    path, index = matches[0]
    return Paste(path, index + 1, index + 1 + code.count("\n"), code)


def _read_all_paths(root: Path, deadline: float) -> list[str]:
    """Return every path, or none: a partial list cannot show that a match is the only one."""
    paths, is_pending = _get_listing(root).read_paths(deadline)
    return [] if is_pending or len(paths) >= _MAX_LISTED_FILES else paths


def _rank_path(path: str, query: str) -> int:
    name = path.rpartition("/")[2]
    if name.startswith(query):
        return 0
    if path.startswith(query):
        return 1
    if query in path:
        return 2 if query in name else 3
    return 4


class _FileListing:
    """A cached list of a workspace's files. A thread walks the workspace, so no timeout stops it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._walker: threading.Thread | None = None
        self._paths: list[str] = []  # of the running or latest walk
        self._previous_paths: list[str] = []
        self._started_at = 0.0
        self._expires_at: float | None = 0  # None during a walk

    def read_paths(self, deadline: float) -> PathList:
        """Return the paths found by `deadline`, with those of the previous walk until one ends."""
        with self._lock:
            if self._expires_at is not None and time.monotonic() >= self._expires_at:
                self._previous_paths, self._paths, self._expires_at = self._paths, [], None
                self._walker = threading.Thread(
                    target=self._collect_paths, name="listing", daemon=True
                )
                self._started_at = time.monotonic()
                self._walker.start()
            walker = self._walker
            if self._previous_paths:  # a slow refresh delays only its first callers
                deadline = min(deadline, self._started_at + _REFRESH_WAIT_SECONDS)
        if walker:
            walker.join(max(0, deadline - time.monotonic()))
        with self._lock:
            if self._expires_at is None:
                paths = list(dict.fromkeys(self._paths + self._previous_paths))
                return PathList(paths, not self._previous_paths)
            return PathList(self._paths, False)

    def _collect_paths(self) -> None:
        try:
            for path in islice(_walk_files(self._root), _MAX_LISTED_FILES):
                self._paths.append(path)
        finally:
            ended_at = time.monotonic()
            walk_seconds = ended_at - self._started_at
            ttl_seconds = max(_LISTING_TTL_SECONDS, _TTL_PER_WALK_SECOND * walk_seconds)
            with self._lock:
                self._previous_paths, self._expires_at = [], ended_at + ttl_seconds


@lru_cache(maxsize=8)
def _get_listing(root: Path) -> _FileListing:
    return _FileListing(root)


def _walk_files(root: Path) -> Iterator[str]:
    """Yield the paths of files relative to `root`, breadth first."""
    root = Path(os.path.realpath(root))
    directories = deque([(root, "", load_parent_rules(root))])
    while directories:
        directory, prefix, rules = directories.popleft()
        rules = load_rules(directory) + rules
        for name, is_directory in _list_included_entries(directory, rules):
            if is_directory:
                directories.append((directory / name, f"{prefix}{name}/", rules))
            else:
                yield prefix + name


def _list_included_entries(directory: Path, rules: IgnoreRules) -> Iterator[tuple[str, bool]]:
    prefix = format_prefix(directory)
    for name, is_directory in _list_visible_entries(directory):
        if not is_ignored(f"{prefix}{name}/" if is_directory else prefix + name, rules):
            yield name, is_directory


def _list_visible_entries(directory: Path) -> list[tuple[str, bool]]:
    """Return `(name, is_directory)` for each entry of `directory` that is not hidden.

    Symlinks are omitted, because their targets are duplicates or outside the workspace.
    """
    try:
        # A Windows junction is reported as a directory, not as a symlink.
        if os.path.realpath(directory) != str(directory):
            return []
        with os.scandir(directory) as entries:
            return [
                (entry.name, entry.is_dir())
                for entry in entries
                if not entry.name.startswith(".")
                and not entry.is_symlink()
                and (entry.is_file() or entry.is_dir())
                and is_unicode(entry.name)
            ]
    except OSError:
        return []


def is_unicode(name: str) -> bool:
    return name.encode(errors="replace").decode() == name


def format_prefix(directory: Path) -> str:
    return directory.as_posix().rstrip("/") + "/"


def load_parent_rules(root: Path) -> IgnoreRules:
    """Return the ignore rules of the parents of `root` in its Git repository.

    Return no rules if they would ignore `root` itself.
    """
    rules: IgnoreRules = ()
    with suppress(OSError):
        for directory in (root, *root.parents):
            if directory != root:
                rules += load_rules(directory)
            if (directory / ".git").exists():
                return () if is_ignored(format_prefix(root), rules) else rules
    return ()


def load_rules(directory: Path) -> IgnoreRules:
    file = resolve_file(directory, ".gitignore")
    text = read_text(file, errors="replace") if file else None
    if not text:
        return ()
    patterns: list[Any] = []  # their class differs between pathspec's versions
    for line in text.split("\n"):
        if len(line) <= _MAX_PATH_CHARS and len(_WILDCARD.findall(line)) <= _MAX_RULE_WILDCARDS:
            with suppress(ValueError, re.error):  # git skips a malformed rule too
                patterns += GitIgnoreSpec.from_lines([line]).patterns
    return ((format_prefix(directory), GitIgnoreSpec(patterns)),)


def is_ignored(path: str, rules: IgnoreRules) -> bool:
    for prefix, spec in rules:
        verdict = spec.check_file(path.removeprefix(prefix)).include
        if verdict is not None:
            return verdict
    return False
