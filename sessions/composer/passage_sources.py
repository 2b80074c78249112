"""Locates the item from which a passage was quoted."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import Literal

from config.accounts.models import User
from config.core.errors import DeskError
from config.core.text import sanitize_text
from quotes import citations
from quotes.anchors import Anchor, parse_anchor
from sessions.catalog.logs import open_log
from sessions.composer import quotable_text
from sessions.composer.quotable_text import Span
from sessions.log.outline import Item, TextLocation
from sessions.log.reader import Log
from sessions.models import Session

UNKNOWN_SPAN = (0, 0)  # the passage is in the item, but has no offsets in its text
_ITEM_KINDS = frozendict(
    reply="assistant", prompt="user", result="tool_result", call_diff="tool_call"
)


@dataclass(frozen=True, slots=True)
class PassageSource:
    session: Session
    item: Item
    span: Span | None  # offsets in the current quotable text of `item`; None if rewritten

    @property
    def state(self) -> Literal["", "deleted", "rewritten"]:
        return "deleted" if self.item.is_deleted else "" if self.span else "rewritten"


class PassageLocator:
    """Locates passages for `user` on the page of `session`. It opens each quoted log once."""

    def __init__(self, user: User, session: Session, log: Log) -> None:
        self._user, self._session, self._log = user, session, log
        self._quoted_logs: dict[str, tuple[Session, Log | None] | None] = {}

    def find_source(self, passage: citations.Passage) -> PassageSource | None:
        """Return the item that `passage` quotes, or None if there is none that the user can see.

        A fork contains its parent's items, so a quote of the parent resolves to the fork's copy.
        """
        session, log, anchor = self._session, self._log, parse_anchor(passage.anchor)
        if anchor is None or not anchor.is_item:
            return None
        if passage.session == session.dsh_id:
            return _locate_passage(session, log, anchor, passage)
        if passage.session not in self._quoted_logs:
            self._quoted_logs[passage.session] = self._open_quoted_log(passage.session)
        if (entry := self._quoted_logs[passage.session]) is None:
            source = _locate_passage(session, log, anchor, passage)
            # The turn and step of another session are evidence only if the text matches too.
            is_match = source and _find_span(
                log, source.item, source.item.display_location, anchor, passage
            )
            return source if is_match else None
        quoted_session, quoted_log = entry
        if quoted_log is None:
            return None
        source = _locate_passage(quoted_session, quoted_log, anchor, passage)
        if source and (item := log.outline.items.get(source.item.id)):
            return _build_source(session, log, item, anchor, passage)
        return source

    def _open_quoted_log(self, dsh_id: str) -> tuple[Session, Log | None] | None:
        """Return the visible session `dsh_id` with its log, which is None if it is unreadable."""
        sessions = Session.objects.visible_to(self._user)
        if (session := sessions.filter(dsh_id=sanitize_text(dsh_id)).first()) is None:
            return None
        try:
            return session, open_log(session)
        except DeskError:
            return session, None


def _locate_passage(
    session: Session, log: Log, anchor: Anchor, passage: citations.Passage
) -> PassageSource | None:
    candidates = _list_candidates(log, anchor)
    for item in candidates:
        span = _find_span(log, item, item.display_location, anchor, passage)
        if span or _find_span(log, item, item.original_location, anchor, passage):
            return PassageSource(session, item, span)
    if not candidates:
        return None
    item = next((item for item in candidates if item.is_edited), candidates[0])
    return _build_source(session, log, item, anchor, passage)


def _build_source(
    session: Session, log: Log, item: Item, anchor: Anchor, passage: citations.Passage
) -> PassageSource:
    span = _find_span(log, item, item.display_location, anchor, passage)
    # If an unedited item lacks the passage, it was quoted from a display override.
    return PassageSource(session, item, span or (None if item.is_edited else UNKNOWN_SPAN))


def _list_candidates(log: Log, anchor: Anchor) -> list[Item]:
    """Return the items that have the kind, turn, step and file path of `anchor`."""
    outline, kind = log.outline, _ITEM_KINDS.get(anchor.kind, anchor.location)

    def get_log_turn(item_id: str) -> int:
        return outline.items[item_id].log_turn

    start, end = (
        bisect(outline.transcript_ids, anchor.log_turn, key=get_log_turn)
        for bisect in (bisect_left, bisect_right)
    )
    turn_items = map(outline.items.__getitem__, outline.transcript_ids[start:end])
    items = [item for item in turn_items if item.kind == kind and item.step == anchor.step]
    if len(items) > 1 and anchor.location:
        path = anchor.path
        return [item for item in items if quotable_text.read_file_path(log, item) == path] or items
    return items


def _find_span(
    log: Log, item: Item, location: TextLocation, anchor: Anchor, passage: citations.Passage
) -> Span | None:
    """Return the span of `passage` in the text of `item` at `location`, or None if it is absent."""
    if anchor.kind == "edit_diff":
        return UNKNOWN_SPAN if item.is_edited or item.is_altered else None
    if anchor.kind == "call_diff":
        arguments = quotable_text.read_call_arguments(log, item, location)
        # The lines that a `write` removes are not among its arguments.
        signs = "+- " if "old_string" in arguments else "+ "
        lines = quotable_text.get_verbatim_prefix(passage).split("\n")
        text = "\n".join(arguments.values())
        is_present = all(line[1:] in text for line in lines if line[:1] in signs)
        return UNKNOWN_SPAN if is_present else None
    return quotable_text.find_span(item, log.read_text(item, location), passage)
