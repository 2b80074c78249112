"""Lists the sessions to which a chip can be copied."""

from dataclasses import dataclass

from django.db.models import Q

from config.accounts.models import User
from sessions.catalog.listing import get_listed_sessions
from sessions.composer import preconditions
from sessions.models import Session, build_flag_filter
from sessions.transcript.session_list import get_suggested_directories

PAGE_SIZE = 20
MAX_PAGE_SIZE = 1000
MAX_QUERY_WORDS = 10
_SEARCHED_FIELDS = ("name", "title", "first_prompt", "cwd")


@dataclass(frozen=True, slots=True, kw_only=True)
class DestinationQuery:
    text: str
    source_session_pk: int
    include_all: bool  # True to include archived sessions and subagents
    limit: int


@dataclass(frozen=True, slots=True)
class DestinationPage:
    sessions: list[Session]
    next_limit: int | None  # None if no further page can be requested


def find_destinations(user: User, query: DestinationQuery) -> DestinationPage:
    """Return the most recently updated sessions whose title or workspace has every query word."""
    sessions = get_listed_sessions(user).exclude(pk=query.source_session_pk)
    if not query.include_all:
        sessions = sessions.filter(build_flag_filter("archived", False), is_subagent=False)
    for word in query.text.split()[:MAX_QUERY_WORDS]:
        lookups = ((f"{field}__icontains", word) for field in _SEARCHED_FIELDS)
        sessions = sessions.filter(Q(*lookups, _connector=Q.OR))
    matches = list(sessions.order_by("-updated_at", "-pk")[: query.limit + 1])
    has_more = len(matches) > query.limit and query.limit < MAX_PAGE_SIZE
    return DestinationPage(matches[: query.limit], query.limit + PAGE_SIZE if has_more else None)


def suggest_directories(user: User, source_session_pk: int) -> list[str]:
    """Return working directories for a new session, starting with that of the source session."""
    source = Session.objects.visible_to(user).filter(pk=source_session_pk).first()
    directories = get_suggested_directories(user)
    if source and not preconditions.get_directory_error(user, source.cwd):
        return list(dict.fromkeys([source.cwd, *directories]))
    return directories
