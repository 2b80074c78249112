"""Finds the tool results in a context that a later call repeats or supersedes."""

import ntpath
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from sessions.editing.changes import TargetVersions, is_item_retained
from sessions.log.measure import LABEL_CHARS
from sessions.log.outline import Item, Outline
from sessions.log.reader import Log

READ_TOOLS = frozenset(["read", "read_image"])
WRITE_TOOLS = frozenset(["write", "edit"])
MIN_DUPLICATE_TOKENS = 50  # a shorter result of another tool than a read is usually only a status
MAX_COMPARED_READS = 20  # later reads of one file; bounds the time for a file with many ranges


StaleReason = Literal["duplicate", "superseded"]


class StaleRead(NamedTuple):
    reason: StaleReason
    later_item_id: str  # of the result that repeats or supersedes it
    path: str  # as the call spelled it; for a tool that takes no path, the call's subject
    is_replaced: bool  # False if the file was only edited, so most of the text still holds
    is_changed: bool  # a later call wrote or edited the file, even if that call is deleted


def find_stale_reads(
    log: Log, versions: TargetVersions | None = None, *, context_items: Iterable[Item] | None = None
) -> dict[str, StaleRead]:
    """Return, by result id, the results that are redundant or outdated after `versions`.

    Only a later result with its original text counts as a repetition. A caller that has the
    items of `iter_context()` passes them as `context_items`.
    """
    outline, versions = log.outline, versions or {}
    stale_reads: dict[str, StaleRead] = {}
    later_results: dict[tuple[object, ...], Item] = {}  # the nearest of each subject and text
    later_reads: dict[str, list[Item]] = defaultdict(list)
    last_writes = _find_last_writes(outline)
    items = outline.iter_context() if context_items is None else context_items
    results = [i for i in items if i.kind == "tool_result" and i.name not in WRITE_TOOLS]
    for result in reversed(results):
        call = outline.items.get(result.paired_item_id)
        if call is None or not is_item_retained(call, versions):
            continue
        path = _get_path(outline, call, result) if result.name in READ_TOOLS else ""
        if not path and result.token_count < MIN_DUPLICATE_TOKENS:
            continue
        write = _get_later_item(last_writes.get(("write", path)), result)
        edit = _get_later_item(last_writes.get(("edit", path)), result)
        key = (call.name, path or call.label, result.text_hash, result.images)
        reason: StaleReason = "duplicate"
        later = later_results.get(key)
        if not later:
            covering_reads = (read for read in later_reads[path] if _is_covered(result, read))
            reason, later = "superseded", next(covering_reads, write)
        if cause := later or edit:
            stale_reads[result.id] = StaleRead(
                reason, cause.id, call.label, bool(later), bool(write or edit)
            )
        if result.context_state == "sent" and not result.is_edited and result.id not in versions:
            later_results[key] = result
            if path:
                later_reads[path] = [result, *later_reads[path][: MAX_COMPARED_READS - 1]]
    return stale_reads


@lru_cache(maxsize=4096)
def normalize_path(path: str, cwd: str | None) -> str:
    """Return a key that is equal for all spellings of `path`, which may be relative to `cwd`."""
    if ntpath.splitdrive(cwd or path)[0]:
        return ntpath.normcase(ntpath.normpath(ntpath.join(cwd or "", path)))
    return posixpath.normpath(posixpath.join(cwd or "", path))


def _get_path(outline: Outline, call: Item, result: Item) -> str:
    """Return the normalized path of the file tool's `call`, or "" if it failed or has none."""
    # A label of the maximum length is truncated, so it may be that of another file too.
    if result.has_failed or not 0 < len(call.label) < LABEL_CHARS:
        return ""
    return normalize_path(call.label, outline.get_cwd_before(call.turn))


def _find_last_writes(outline: Outline) -> dict[tuple[str, str], Item]:
    """Return the last successful result of each writing tool, by the tool's name and the path."""
    return {
        (call.name, path): result
        for call in outline.iter_transcript()
        if call.name in WRITE_TOOLS
        and call.kind == "tool_call"
        and (result := outline.items.get(call.paired_item_id or call.digest_pair_id))
        and (path := _get_path(outline, call, result))
    }


def _get_later_item(item: Item | None, earlier_item: Item) -> Item | None:
    return item if item and item.seq > earlier_item.seq else None


def _is_covered(read: Item, later_read: Item) -> bool:
    if read.name == "read_image":
        return later_read.name == read.name
    match read.counts, later_read.counts:
        case (first_line, last_line), (later_first_line, later_last_line):
            return later_first_line <= first_line and last_line <= later_last_line
    return False
