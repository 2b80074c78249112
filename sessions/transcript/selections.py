"""Converts a text selection on a session's page to a passage chip."""

from dataclasses import dataclass

from config.core.errors import ConflictError, gettext_noop
from quotes.anchors import SourceKind
from sessions.composer import passages
from sessions.composer.chips import PassageChip
from sessions.transcript.rows import Transcript


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """A range of an item's text or, if `kind` is set, the selected `text` of a file or a diff."""

    item_id: str
    start: int
    end: int
    version: str | None  # `Item.display_location.offset` at render time; None skips the check
    kind: SourceKind | None
    text: str
    path: str
    first_line: int | None


def quote_selection(transcript: Transcript, selection: Selection) -> PassageChip:
    """Return a chip for `selection`. Raise ConflictError if its item was edited since rendering."""
    log, kind, start, end = transcript.log, selection.kind, selection.start, selection.end
    if kind in ("file", "file_diff"):
        return passages.create_file_chip(
            transcript.session, kind, selection.path, selection.first_line, selection.text
        )
    item = log.get_item(selection.item_id)
    if kind:
        return passages.create_diff_chip(log, item, kind, selection.text, start, end)
    if selection.version not in (None, str(item.display_location.offset)):
        raise ConflictError(
            gettext_noop("That message has just been edited. Select the text again.")
        )
    return passages.create_item_chip(log, item, transcript.get_text(item), start, end)
