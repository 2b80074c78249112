"""Detects reads whose file was changed or deleted by a shell command or by the user."""

from pathlib import Path

from quotes import workspace
from sessions.editing.trimming import READ_FOOTER
from sessions.log.measure import LABEL_CHARS
from sessions.log.outline import TextLocation
from sessions.log.reader import Log
from sessions.markdown.read_results import NUMBERED_LINE
from sessions.transcript.context_groups import ContextRow, GroupedContext, get_group_key

MAX_CHECKED_FILES = 300  # per request; each costs a few `lstat` calls
COMPARED_LINE_CHARS = 500  # DSH truncates long lines
MAX_CACHED_COMPARISONS = 2048

# (log generation, location of the read, file, its mtime, its size) -> whether they differ
_comparisons: dict[tuple[str, TextLocation, Path, int, int], bool] = {}


class DiskChanges:
    """Compares reads with the files in `root`, which is None if the user may not read them.

    A file is opened only if it is newer than its latest read, and once for each modification.
    """

    def __init__(self, log: Log, context: GroupedContext, root: Path | None) -> None:
        self._log, self._context, self._root = log, context, root
        self._is_changed_by_key: dict[str, bool] = {}

    def is_stale(self, row: ContextRow) -> bool:
        """Return whether the file of the read in `row` has changed since its latest read."""
        if not self._root or not row.result or row.result.has_failed:
            return False
        key = get_group_key(self._log.outline, row.item)
        if key not in self._is_changed_by_key and len(self._is_changed_by_key) < MAX_CHECKED_FILES:
            self._is_changed_by_key[key] = self._is_file_changed(self._root, key)
        return self._is_changed_by_key.get(key, False)

    def _is_file_changed(self, root: Path, group_key: str) -> bool:
        group = self._context.groups.get(group_key)
        reads = (
            (row.item.label, row.result)
            for row in reversed(group.rows if group else ())
            if row.item.name == "read" and row.result and not row.result.has_failed
        )
        label, result = next(reads, ("", None))
        if not result or len(label) >= LABEL_CHARS:  # a label of that length is truncated
            return False
        path = group_key.removeprefix("file:")  # absolute, from the directory of the read's turn
        if not (file := workspace.resolve_file(root, path)):
            return _is_file_missing(root, Path(path))
        try:
            stat = file.stat()
        except OSError:
            return False
        # `mv` and `cp -p` keep an old mtime, but update the ctime.
        if max(stat.st_mtime, stat.st_ctime) * 1000 <= result.time:
            return False
        location = result.original_location
        key = self._log.outline.generation, location, file, stat.st_mtime_ns, stat.st_size
        if (is_changed := _comparisons.get(key)) is None:
            if len(_comparisons) >= MAX_CACHED_COMPARISONS:
                _comparisons.clear()
            listing = self._log.read_text(result, location)
            is_changed = _comparisons[key] = is_listing_stale(listing, workspace.read_text(file))
        return is_changed


def _is_file_missing(root: Path, file: Path) -> bool:
    """Return whether nothing exists at `file`. False if it is outside `root`, even through a link."""
    try:
        is_inside_root = file.is_relative_to(root) and file.resolve().is_relative_to(root.resolve())
        return is_inside_root and not file.exists()
    except OSError, ValueError:
        return False


def is_listing_stale(listing: str, file_text: str | None) -> bool:
    """Return whether `listing`, a result of `read`, differs from `file_text`, or that is None."""
    if file_text is None:
        return True
    lines = file_text.removesuffix("\n").split("\n") if file_text else []
    footer = READ_FOOTER.search(listing)
    total = footer and (footer["end_total"] or footer["total"])
    if total and int(total) != len(lines):
        return True
    return any(
        not 0 < int(number) <= len(lines)
        or _get_compared_text(lines[int(number) - 1]) != _get_compared_text(text)
        for number, text in NUMBERED_LINE.findall(listing)
    )


def _get_compared_text(line: str) -> str:
    return line.strip("\ufeff\r")[:COMPARED_LINE_CHARS]
