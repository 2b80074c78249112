"""Finds the prompts that quote the rows or the file that a page shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from urllib.parse import urlencode

from django.db.models import Q

from config.accounts.models import User
from config.core.errors import DeskError
from quotes import citations
from quotes.anchors import Anchor, parse_anchor
from sessions.catalog.logs import open_log
from sessions.composer import quotable_text, quote_index
from sessions.composer.passage_sources import PassageLocator
from sessions.editing.fork import read_fork_details
from sessions.log.outline import Item
from sessions.log.reader import Log
from sessions.models import Session
from sessions.models.quotes import QuoteReference
from sessions.transcript import lineage

MAX_QUOTING_PROMPTS = 200


@dataclass(frozen=True, slots=True)
class QuotingPrompt:
    session: Session
    item: Item

    @property
    def url(self) -> str:
        return f"{self.session.get_absolute_url()}?{urlencode({'item': self.item.id})}"


@dataclass(frozen=True, slots=True)
class QuoteMark:
    prompt: QuotingPrompt
    anchor: Anchor
    source_item_id: str = ""
    span: tuple[int, int] | None = None
    text: str = ""  # for a file, since only the page knows whether its lines still have this text


@dataclass(frozen=True, slots=True)
class QuoteMarks:
    marks: list[QuoteMark]
    is_complete: bool  # False if forks remain to be indexed, so the request should be repeated
    can_show_titles: bool  # False if another session's title could repeat text removed from this


def find_marks(user: User, session: Session, start: int, end: int, path: str) -> QuoteMarks:
    """Return the marks of transcript indexes `start` to `end`, and of the workspace file `path`."""
    log = open_log(session)
    related_sessions = lineage.get_related_sessions(user, session).values()
    branches = [other for other in related_sessions if other != session and not other.is_subagent]
    is_complete = quote_index.update_index([session, *branches])
    items = [log.outline.items[item_id] for item_id in log.outline.transcript_ids[start:end]]
    turn_filter = Q(quoted_log_turn__in=[0] if path else [])
    if items:
        turn_filter |= Q(quoted_log_turn__range=(items[0].log_turn, items[-1].log_turn))
    dsh_ids = {session.dsh_id, session.parent_dsh_id, *(other.dsh_id for other in branches)}
    reference_filter = turn_filter & (Q(quoted_dsh_id__in=dsh_ids) | Q(session=session))

    locator, item_ids = PassageLocator(user, session, log), {item.id for item in items}
    marks = []
    for prompt, passage in _read_quotes(user, session, log, reference_filter):
        if (anchor := parse_anchor(passage.anchor)) is None:
            continue
        if anchor.kind == "file" and anchor.path == path and passage.session in dsh_ids:
            marks.append(QuoteMark(prompt, anchor, text=quotable_text.get_verbatim_prefix(passage)))
        source = locator.find_source(passage)
        if source and source.span and source.session == session and source.item.id in item_ids:
            span = (passage.start, passage.end) if anchor.kind == "call_diff" else source.span
            marks.append(QuoteMark(prompt, anchor, source.item.id, span))
    marks.sort(key=lambda mark: (mark.prompt.session != session, mark.prompt.item.time))
    return QuoteMarks(marks, is_complete, bool(marks) and _is_unedited(log))


def _read_quotes(
    user: User, session: Session, log: Log, reference_filter: Q
) -> Iterator[tuple[QuotingPrompt, citations.Passage]]:
    """Yield the current quotes of the visible, undeleted prompts that match `reference_filter`.

    A prompt that forks share counts once: in `session` if it is there, else where it was written.
    """
    visible_sessions = Session.objects.visible_to(user)
    references = QuoteReference.objects.filter(reference_filter, session__in=visible_sessions)
    session_pk_by_item: dict[str, int] = {}
    rows = references.order_by("session__created_at", "pk").values_list("item_id", "session")
    for item_id, session_pk in rows:
        session_pk_by_item.setdefault(
            item_id, session.pk if item_id in log.outline.items else session_pk
        )
    prompt_keys = list(islice(reversed(session_pk_by_item.items()), MAX_QUOTING_PROMPTS))[::-1]
    sessions = visible_sessions.in_bulk({pk for _, pk in prompt_keys} - {session.pk})
    sessions[session.pk], logs = session, {session.pk: log}
    for item_id, session_pk in prompt_keys:
        try:
            if session_pk not in logs:
                logs[session_pk] = open_log(sessions[session_pk])
            item = logs[session_pk].get_item(item_id)
            passages = () if item.is_deleted else quote_index.read_passages(logs[session_pk], item)
        except DeskError, KeyError:  # the log or the access to it is gone
            continue
        for passage in passages:
            yield QuotingPrompt(sessions[session_pk], item), passage


def _is_unedited(log: Log) -> bool:
    details = read_fork_details(log)
    return not log.outline.edits and (details is None or details.is_verbatim)
