"""Finds the sessions that an `@` mention in the composer can name."""

import re
from dataclasses import dataclass

from config.accounts.models import User
from sessions.models import Session
from sessions.transcript.destinations import DestinationQuery, find_destinations

# `@session` lists the latest sessions, and `@session/WORDS` searches them.
KEYWORD_PATTERN = re.compile(r"(?i:sess(?:i(?:on?)?)?\Z|session(?=/))|会话")
MAX_EXPLICIT_MATCHES = 8
MAX_IMPLICIT_MATCHES = 3
MIN_QUERY_CHARS = 2


@dataclass(frozen=True, slots=True)
class SessionMentions:
    sessions: list[Session]
    is_explicit: bool = False  # the query has the keyword, so sessions are listed before files


def find_session_mentions(user: User, session: Session, query: str) -> SessionMentions:
    keyword = KEYWORD_PATTERN.match(query)
    if not keyword and (len(query) < MIN_QUERY_CHARS or re.search(r"[/\\.]", query)):
        return SessionMentions([])
    words = query[keyword.end() :].replace("/", " ") if keyword else query
    destination_query = DestinationQuery(
        text=words, source_session_pk=session.pk, include_all=False, limit=MAX_EXPLICIT_MATCHES
    )
    sessions = [
        match for match in find_destinations(user, destination_query).sessions if match.log_path
    ]
    if keyword:
        return SessionMentions(sessions, is_explicit=True)
    title_matches = [match for match in sessions if query.casefold() in str(match).casefold()]
    return SessionMentions(title_matches[:MAX_IMPLICIT_MATCHES])
