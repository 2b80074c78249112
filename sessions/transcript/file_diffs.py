"""Builds the diff of one changed file, for the Changes pane."""

import stat
from dataclasses import dataclass, replace
from pathlib import Path

from django.utils.translation import gettext as _

from quotes import workspace
from sessions.checkpoints import texts
from sessions.checkpoints.changes import FileChange, Hunk
from sessions.checkpoints.errors import MissingBlobError
from sessions.markdown.diff import DiffLine, compute_line_diff
from sessions.markdown.diff_listing import render_diff_listing

PAGE_LINE_COUNT = 1000
MAX_LINE_CHARS = 2000
GAP_LINE = DiffLine("…", "", None, None)


@dataclass(frozen=True, slots=True)
class DiffSection:
    turn: int | None  # set if the file has a section for each of several turns
    notes: list[str]
    html: str


@dataclass(frozen=True, slots=True)
class FileDiff:
    sections: list[DiffSection]
    next_start: int | None  # the index of the first line that is not on this page


def build_file_diff(change: FileChange, root: Path | None, start: int = 0) -> FileDiff:
    """Return `PAGE_LINE_COUNT` lines of the diff from index `start`.

    `root` is the workspace if the user may read it. Its file numbers the hunks from a log.
    """
    parts = (change,) if change.is_contiguous else change.parts
    current_text = _read_current_text(root, change) if any(p.is_from_log for p in parts) else ""
    sections, offset, end = [], 0, start + PAGE_LINE_COUNT
    for part in parts:
        notes, lines = _diff_hunks(part, current_text) if part.is_from_log else _diff_versions(part)
        visible_lines = list(map(_truncate_line, lines[max(0, start - offset) : end - offset]))
        html = render_diff_listing(visible_lines, change.path) if visible_lines else ""
        if offset >= start:
            sections.append(DiffSection(part.turn if len(parts) > 1 else None, notes, html))
        elif html:
            sections.append(DiffSection(None, [], html))
        offset += max(1, len(lines))
        if offset >= end:
            return FileDiff(sections, end if offset > end or part is not parts[-1] else None)
    return FileDiff(sections, None)


def _diff_versions(change: FileChange) -> tuple[list[str], list[DiffLine]]:
    before, after, notes = change.before, change.after, []
    if any(version and version.is_link for version in (before, after)):
        notes.append(_("Symbolic link."))
    elif before and after and before.mode != after.mode:
        modes = {"old": f"{stat.S_IMODE(before.mode):o}", "new": f"{stat.S_IMODE(after.mode):o}"}
        notes.append(_("The mode changed from %(old)s to %(new)s.") % modes)
    try:
        old_text, new_text = texts.read_text(before), texts.read_text(after)
    except MissingBlobError:
        return [_("Not stored: the file was too large or locked, or had a removed secret.")], []
    if old_text is None or new_text is None:
        return [*notes, _("Binary file.")], []
    if texts.is_too_large_to_diff(old_text, new_text):
        return [*notes, _("The file is too large to show a diff.")], []
    lines = compute_line_diff(old_text, new_text)
    if not lines and not (before and after):
        notes.append(_("Empty file."))
    elif not lines and before and after and before.blob_id != after.blob_id:
        notes.append(_("Only line endings or the encoding changed."))
    return notes, lines


def _diff_hunks(change: FileChange, current_text: str) -> tuple[list[str], list[DiffLine]]:
    lines: list[DiffLine] = []
    for index, hunk in enumerate(change.hunks):
        is_creation = index == 0 and change.status == "added"
        line_number = 1 if is_creation else _find_line_number(hunk, current_text)
        hunk_lines = compute_line_diff(
            hunk.old_text, hunk.new_text, first_line_number=line_number or 1
        )
        if not line_number:
            hunk_lines = [replace(line, old_number=None, new_number=None) for line in hunk_lines]
        lines += [GAP_LINE, *hunk_lines] if lines else hunk_lines
    notes = [] if change.has_old_text else [_("The log lacks some of the text that was replaced.")]
    return notes, lines


def _find_line_number(hunk: Hunk, current_text: str) -> int | None:
    """Return where the new text of `hunk` starts in `current_text`, if it occurs exactly once."""
    if not hunk.new_text or current_text.count(hunk.new_text) != 1:
        return None
    return current_text.count("\n", 0, current_text.index(hunk.new_text)) + 1


def _read_current_text(root: Path | None, change: FileChange) -> str:
    file = root and workspace.resolve_file(root, f"{change.workspace}/{change.path}")
    return (workspace.read_text(file) if file else None) or ""


def _truncate_line(line: DiffLine) -> DiffLine:
    is_long = len(line.text) > MAX_LINE_CHARS
    return replace(line, text=f"{line.text[:MAX_LINE_CHARS]}…") if is_long else line
