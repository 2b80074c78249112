"""Keeps a key that was cut from the context out of the messages that an undone compaction restores.

A removal also changes compacted items. A rewrite does not, and neither did a removal by an earlier
version of Desk. The log does not store the removed text, so it is derived from the edit.
"""

import re
from collections.abc import Iterator

from rapidfuzz.distance import Prefix

from sessions.editing.changes import Change
from sessions.editing.redaction import redact_items
from sessions.log.outline import TextLocation
from sessions.log.reader import Log

MAX_KEY_CHARS = 500
MAX_OCCURRENCES = 100
_KEY_PATTERN = re.compile(r"(?=\S*[0-9])\S{6,}")


def build_key_removals(log: Log, summary_ids: set[str]) -> list[Change]:
    """Return the changes that remove, from the items of `summary_ids`, each key cut since."""
    items = log.outline.items
    start = min(items[summary_id].original_location for summary_id in summary_ids)
    versions = redact_items(log, list(_iter_removed_keys(log, start)), {})
    return [
        Change(item_id, "delete" if version.blocks is None else "replace", version.text)
        for item_id, version in versions.items()
        if items[item_id].summary_id in summary_ids
    ]


def find_removed_key(old_text: str, new_text: str) -> str | None:
    """Return the word with a digit whose removal from `old_text` gives `new_text`, if any."""
    removed_count, start = len(old_text) - len(new_text), Prefix.similarity(old_text, new_text)
    for occurrence_count in range(1, min(removed_count, MAX_OCCURRENCES) + 1):
        length, remainder = divmod(removed_count, occurrence_count)
        if remainder or length > MAX_KEY_CHARS:
            continue
        candidate = old_text[start : start + length]
        if (
            _KEY_PATTERN.fullmatch(candidate.strip())
            and old_text.replace(candidate, "") == new_text
        ):
            return candidate.strip()
    return None


def _iter_removed_keys(log: Log, start: TextLocation) -> Iterator[str]:
    """Yield the keys that the active edits after the location `start` removed."""
    for edit in log.outline.get_active_edits():
        for item_id, after in edit.after.items():
            before = edit.before[item_id]
            is_shortened = after.char_count < before.char_count and not after.is_trimmed
            if is_shortened and after.display_location > start:
                texts = (log.read_text(item, item.context_location) for item in (before, after))
                if key := find_removed_key(*texts):
                    yield key
