"""Derives a turn's file changes from its `edit` and `write` calls, if it has no checkpoint."""

import ntpath
import posixpath
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from config.core.text import sanitize_text
from sessions.checkpoints import texts, tools
from sessions.editing.trimming import find_untrimmed_item
from sessions.log.outline import Item, Outline
from sessions.log.reader import Log
from sessions.markdown.tool_calls import FILE_WRITING_TOOLS, parse_arguments

MAX_CACHED_CALLS = 20_000
MAX_CACHED_CHARS = 20_000_000


class Hunk(NamedTuple):
    """A replacement with its context lines. As in DSH's `meta.diffs`, line breaks are LF."""

    old_text: str
    new_text: str
    is_fragment: bool = False  # from an `edit` call's arguments, so not of whole lines


class LoggedWrite(NamedTuple):
    """One successful call of a file tool."""

    raw_path: str
    is_creation: bool
    hunks: tuple[Hunk, ...]
    has_old_text: bool  # False if the call overwrote a file, and the log lacks what it replaced
    added_lines: int
    removed_lines: int


class _WriteCache:
    """Parsed calls. It is emptied when full, since a miss only costs two reads of the log."""

    def __init__(self) -> None:
        self.writes: dict[object, LoggedWrite | None] = {}
        self._char_count = 0
        self._lock = threading.Lock()

    def add_write(self, key: object, write: LoggedWrite | None) -> None:
        with self._lock:
            if len(self.writes) >= MAX_CACHED_CALLS or self._char_count > MAX_CACHED_CHARS:
                self.writes, self._char_count = {}, 0
            self.writes[key] = write
            self._char_count += (
                sum(len(text) for hunk in write.hunks for text in hunk[:2]) if write else 0
            )


_cache = _WriteCache()


def iter_write_calls(outline: Outline, items: list[Item]) -> Iterator[tuple[Item, Item]]:
    """Yield each successful call of a file tool among `items`, with its result."""
    for call in items:
        if call.kind == "tool_call" and call.name in FILE_WRITING_TOOLS:
            result = outline.items.get(call.paired_item_id or call.digest_pair_id)
            if result and not result.has_failed:
                yield find_untrimmed_item(outline, call), result


def iter_writes(log: Log, items: list[Item]) -> Iterator[LoggedWrite]:
    for call, result in iter_write_calls(log.outline, items):
        key = (log.outline.generation, call.display_location, result.display_location)
        try:
            write = _cache.writes[key]
        except KeyError:
            write = None
            with suppress(ValueError, LookupError, TypeError, AttributeError):  # a malformed event
                write = _read_write(log, call, result)
            _cache.add_write(key, write)
        if write:
            yield write


def has_unlogged_effects(items: list[Item]) -> bool:
    """Return whether a call among `items` can change files without the log showing how."""
    return any(
        item.kind == "tool_call"
        and item.name not in FILE_WRITING_TOOLS
        and not tools.is_read_only(item.name)
        for item in items
    )


@lru_cache(maxsize=4096)
def get_relative_path(workspace: str, cwd: str, raw_path: str) -> str | None:
    """Return `raw_path` relative to `workspace`, with "/", or None if it is outside.

    The log may come from another operating system, so the file system is not consulted.
    """
    module = posixpath if workspace.startswith("/") or not workspace else ntpath
    prefix = module.join(module.normpath(workspace or "/"), "")
    path: str = module.normpath(module.join(cwd or "/", raw_path))
    if len(path) <= len(prefix) or module.normcase(path[: len(prefix)]) != module.normcase(prefix):
        return None
    return path[len(prefix) :].replace(module.sep, "/")


def _read_write(log: Log, call: Item, result: Item) -> LoggedWrite | None:
    arguments = parse_arguments(log.read_text(call).removeprefix(f"{call.name} "))
    meta = log.read_event(result.original_location).data.get("meta") or {}
    raw_path = meta.get("path") or arguments["file_path"]
    is_creation = call.name == "write" and (
        meta.get("operation") == "create"
        or "\nCreated file\n" in log.read_text(result, result.original_location)
    )
    # `meta` would show the text that the user has removed from the call.
    diffs = None if call.is_edited else meta.get("diffs")
    has_old_text = True
    if call.is_trimmed:  # in a fork, which has only the trim's marker
        hunks, has_old_text = [Hunk("", "")], False
    elif diffs and not is_creation:
        hunks = [_build_hunk(diff.get("oldText") or "", diff["newText"]) for diff in diffs]
    elif call.name == "edit":
        hunk = _build_hunk(arguments["old_string"], arguments["new_string"])
        hunks = [hunk._replace(is_fragment=True)]
        # With `replace_all`, the number of matches is unknown.
        has_old_text = not arguments.get("replace_all") and not call.is_edited
    elif is_creation:
        hunks = [Hunk("", sanitize_text(arguments["content"]))]
    elif diffs == [] and meta.get("operation") == "update":
        return None  # at most the line endings changed
    else:
        hunks, has_old_text = [_build_hunk("", arguments["content"])], False
    counts = [_count_hunk_lines(hunk, has_final_newline=not diffs) for hunk in hunks]
    return LoggedWrite(
        sanitize_text(raw_path),
        is_creation,
        tuple(hunks),
        has_old_text,
        sum(count.added_lines for count in counts),
        sum(count.removed_lines for count in counts),
    )


def _build_hunk(old_text: Any, new_text: Any) -> Hunk:
    old_text, new_text = (
        sanitize_text(text).replace("\r\n", "\n") for text in (old_text, new_text)
    )
    return Hunk(old_text, new_text)


def _count_hunk_lines(hunk: Hunk, *, has_final_newline: bool) -> texts.LineCounts:
    """Without `has_final_newline`, a text that ends in a line break has an empty last line."""
    suffix = "" if has_final_newline else "\n"
    return texts.count_text_lines(*(text and text + suffix for text in hunk[:2]))
