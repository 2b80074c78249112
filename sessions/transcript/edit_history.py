"""Lists the latest edits of a session for the Context pane's History."""

from typing import NamedTuple

from sessions.log.outline import Edit, Outline
from sessions.transcript.staged_summary import format_token_delta

MAX_HISTORY_ENTRIES = 30


class HistoryEntry(NamedTuple):
    edit: Edit
    is_active: bool
    is_trim: bool
    is_deletion: bool
    token_delta: str  # signed and formatted; "" if it is 0, or if the edit changes a compaction


def list_history_entries(outline: Outline) -> list[HistoryEntry]:
    """Return the latest `MAX_HISTORY_ENTRIES` edits, newest first."""
    active_ids = {edit.id for edit in outline.get_active_edits()}
    entries = []
    for edit in reversed(outline.edits[-MAX_HISTORY_ENTRIES:]):
        states = {item.context_state for item in edit.after.values()}
        old_count, new_count = (
            sum(item.token_count for item in items.values() if item.is_in_context)
            for items in (edit.before, edit.after)
        )
        has_ranges = edit.summary_ids or edit.uncompacted_ids
        delta = 0 if has_ranges else outline.calibrate_tokens(new_count - old_count)
        entries.append(
            HistoryEntry(
                edit,
                is_active=edit.id in active_ids,
                is_trim=states - {"deleted"} == {"trimmed"},
                is_deletion=states == {"deleted"},
                token_delta=format_token_delta(delta),
            )
        )
    return entries
