"""Creates passage chips."""

from config.core.errors import DeskError, TooLargeError, gettext_noop
from config.core.text import sanitize_text
from quotes.anchors import Anchor, SourceKind, format_location
from quotes.citations import MAX_PASSAGE_CHARS
from sessions.composer import quotable_text
from sessions.composer.chips import PassageChip
from sessions.log.measure import to_single_line
from sessions.log.outline import Item
from sessions.log.reader import Log
from sessions.markdown.render import expand_selection
from sessions.models import Session

_SOURCE_KINDS: frozendict[str, SourceKind] = frozendict(
    {"assistant": "reply", "user": "prompt", "tool_result": "result"}
)


class InvalidSelectionError(DeskError):
    def __init__(self) -> None:
        super().__init__(
            gettext_noop("Select some text in a message, a tool result, a file or a diff first.")
        )


def create_item_chip(log: Log, item: Item, text: str, start: int, end: int) -> PassageChip:
    """Return a chip for offsets `start` to `end` in the quotable form of `text`, that of `item`.

    Quoting a reply's source instead of the rendered text preserves code and formulas.
    """
    text, location = quotable_text.get_quotable_text(item, text), ""
    if item.kind not in _SOURCE_KINDS or start < 0 or not text[start:end].strip():
        raise InvalidSelectionError
    end = min(end, len(text))
    if item.kind == "assistant":
        start, end = expand_selection(text, start, end)
    quoted_text = text[start:end]
    if quotable_text.is_listing(item, text):
        quoted_text, first_line = quotable_text.extract_listing(text, start, end)
        location = quotable_text.read_file_path(log, item)
        if location and first_line is not None:
            location = format_location(location, first_line, quoted_text)
    anchor = Anchor(_SOURCE_KINDS[item.kind], item.log_turn, item.step, location)
    return _create_chip(anchor, quoted_text, (start, end), log.outline.header.id, item.turn)


def create_diff_chip(
    log: Log, item: Item, kind: SourceKind, text: str, start: int, end: int
) -> PassageChip:
    """Return a chip for `text`, which is offsets `start` to `end` of a displayed diff of `item`."""
    if kind == "call_diff" and item.kind != "tool_call":
        raise InvalidSelectionError
    location = quotable_text.read_file_path(log, item) if kind == "call_diff" else item.kind
    anchor = Anchor(kind, item.log_turn, item.step, location)
    return _create_chip(anchor, text, (start, end), log.outline.header.id, item.turn)


def create_file_chip(
    session: Session, kind: SourceKind, path: str, first_line: int | None, text: str
) -> PassageChip:
    """Return a chip for `text` as it was displayed. The file is not read: it may have changed."""
    if not path:
        raise InvalidSelectionError
    location = path if first_line is None else format_location(path, first_line, text)
    return _create_chip(Anchor(kind, location=location), text, (0, len(text)), session.dsh_id)


def create_document_chip(document_location: str, excerpt: str) -> PassageChip:
    """Return a chip for `excerpt` from Cited. Its turn is 0, and its anchor names the document."""
    return _create_chip(Anchor("document", location=document_location), excerpt, (0, len(excerpt)))


def create_summary_chip(source: Session, summary: str) -> PassageChip:
    """Return a chip for `summary`, which describes the session `source`."""
    summary = summary.strip()
    if not summary:
        raise DeskError(gettext_noop("Write or generate the summary first."))
    if len(summary) > MAX_PASSAGE_CHARS:
        raise TooLargeError(
            gettext_noop("The text is over the limit of %(limit)s characters."),
            limit=MAX_PASSAGE_CHARS,
        )
    anchor = Anchor("session_summary", location=to_single_line(str(source)))
    return _create_chip(anchor, summary, (0, len(summary)), source.dsh_id)


def _create_chip(
    anchor: Anchor, text: str, span: tuple[int, int], dsh_id: str = "", turn: int = 0
) -> PassageChip:
    if not text.strip():
        raise InvalidSelectionError
    return PassageChip(
        turn=turn,
        step=anchor.step,
        start=span[0],
        end=span[1],
        anchor=sanitize_text(str(anchor)),
        session=dsh_id,
        text=sanitize_text(text),
    )
