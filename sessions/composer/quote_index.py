"""Keeps `QuoteReference` rows current. Each update reads only the prompts that changed."""

from collections.abc import Iterator, Sequence

from django.db import transaction

from config.core.errors import DeskError
from config.core.text import sanitize_text
from quotes import citations
from quotes.anchors import parse_anchor
from sessions.catalog.logs import open_log
from sessions.log.frames import compute_fingerprint
from sessions.log.outline import Item
from sessions.log.reader import Log
from sessions.models import Session
from sessions.models.quotes import QuoteIndexState, QuoteReference

MAX_LOGS_PER_UPDATE = 20
MAX_QUOTES_PER_PROMPT = 50
MAX_ID_CHARS = 200  # ids come from logs, and PostgreSQL limits the size of an index entry


def update_index(sessions: Sequence[Session]) -> bool:
    """Index the first `MAX_LOGS_PER_UPDATE` stale `sessions`. Return whether none remains stale."""
    states = QuoteIndexState.objects.in_bulk([session.pk for session in sessions])
    stale_sessions = [
        session
        for session in sessions
        if session.log_path
        and (
            session.pk not in states or states[session.pk].file_signature != session.file_signature
        )
    ]
    for session in stale_sessions[:MAX_LOGS_PER_UPDATE]:
        _index_session(session, states.get(session.pk))
    return len(stale_sessions) <= MAX_LOGS_PER_UPDATE


def read_passages(log: Log, prompt: Item) -> tuple[citations.Passage, ...]:
    return citations.parse_message(log.read_text(prompt)).passages[:MAX_QUOTES_PER_PROMPT]


def _index_session(session: Session, state: QuoteIndexState | None) -> None:
    """Rows are only inserted, so concurrent updates need no lock."""
    try:
        log = open_log(session)
        end_offset, fingerprint = log.outline.end_offset, log.outline.fingerprint
        offset = state.end_offset if state else 0
        if state and compute_fingerprint(log.path, offset) != state.fingerprint:
            offset = 0
        references = list(_build_references(session, log, offset))
    except DeskError, OSError:  # the log is read again when its signature changes
        references, end_offset, fingerprint = [], 0, 0
    fields = {
        "file_signature": session.file_signature,
        "end_offset": end_offset,
        "fingerprint": fingerprint,
    }
    with transaction.atomic():
        QuoteReference.objects.bulk_create(references, ignore_conflicts=True)
        QuoteIndexState.objects.update_or_create(session=session, defaults=fields)


def _build_references(session: Session, log: Log, offset: int) -> Iterator[QuoteReference]:
    """Yield the references of the prompts that were added or changed at or after `offset`."""
    for prompt in log.outline.iter_prompts():
        if prompt.changed_offset < offset or len(prompt.id) > MAX_ID_CHARS:
            continue
        for passage in read_passages(log, prompt):
            anchor = parse_anchor(passage.anchor)
            if anchor and (anchor.is_item or anchor.kind == "file"):
                yield QuoteReference(
                    session=session,
                    item_id=sanitize_text(prompt.id),
                    quoted_dsh_id=sanitize_text(passage.session[:MAX_ID_CHARS]),
                    quoted_log_turn=anchor.log_turn,
                )
