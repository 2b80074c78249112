"""Run a search, and group its hits by session for display."""

from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import quote, urlencode

from django.utils.translation import ngettext

from config.accounts.models import User
from config.core.text import sanitize_text
from sessions.catalog import listing
from sessions.formatting import format_age, get_kind_label
from sessions.models import Session, build_flag_filter
from sessions.search import queries
from sessions.search.queries import SearchFilters, SearchHit

PAGE_HIT_COUNT = 30
MAX_HIT_COUNT = 1000
MAX_HITS_PER_SESSION = 3  # in a search across sessions
MAX_RECENT_SESSIONS = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchQuery:
    text: str
    limit: int
    filters: SearchFilters

    @property
    def is_blank(self) -> bool:
        return not (self.text.strip() or self.filters.workspace or self.filters.has_item_filters)


@dataclass(frozen=True, slots=True)
class HitLink:
    url: str
    kind: str
    kind_label: str
    turn: int  # 0 if it is not displayed
    snippet_parts: tuple[str, ...]  # see `SearchHit`


@dataclass(frozen=True, slots=True)
class HitGroup:
    """All that a session's hits display. It is hashable, so that their HTML can be cached."""

    title: str
    find_url: str  # repeats the query in the session's Find pane
    details: str  # the workspace's label and the session's age
    hits: tuple[HitLink, ...]
    match_count: int  # of items, including those that `hits` omits

    @property
    def match_count_label(self) -> str:
        template = ngettext("%(match_count)s match", "%(match_count)s matches", self.match_count)
        return template % {"match_count": self.match_count}


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchPage:
    query: SearchQuery
    groups: tuple[HitGroup, ...]
    is_global: bool  # False if `query` is restricted to one session
    recent_sessions: list[tuple[Session, str]]  # with workspace labels; for a blank global query
    next_limit: int | None  # None if no further hits can be requested
    unindexed_count: int


def build_search_page(user: User, query: SearchQuery) -> SearchPage:
    """Return the hits of `query`: in transcript order if it is restricted to a session, else by rank."""
    is_global = query.filters.session is None
    results = queries.search_sessions(
        user, query.text, query.filters, query.limit or 1, MAX_HITS_PER_SESSION if is_global else 0
    )
    hits_by_session: dict[Session, list[SearchHit]] = {}
    for hit in results.hits:
        hits_by_session.setdefault(hit.session, []).append(hit)
    recent_sessions: list[Session] = []
    if is_global and query.is_blank:
        sessions = listing.get_listed_sessions(user).filter(
            build_flag_filter("archived", False), is_subagent=False
        )
        recent_sessions = list(sessions.order_by("-updated_at")[:MAX_RECENT_SESSIONS])
    labels = listing.build_workspace_labels(
        session.cwd for session in (*hits_by_session, *recent_sessions)
    )
    text = sanitize_text(query.text)
    find_parameters = {"q": text} | _get_filter_parameters(query.filters)
    hit_parameters = {"q": text} if is_global else find_parameters | {"pane": "find"}
    if results.highlight_query != text:
        hit_parameters["match"] = results.highlight_query
    find_query = urlencode(find_parameters, quote_via=quote)
    hit_query = urlencode(hit_parameters, quote_via=quote)  # highlights the match in a hit's row
    kind_labels = {kind: get_kind_label(kind) for kind in {hit.kind for hit in results.hits}}
    groups = []
    for session, hits in hits_by_session.items():
        url = session.get_absolute_url()
        links = [
            HitLink(
                f"{url}?item={quote(hit.item_id)}&{hit_query}" if hit.item_id else url,
                hit.kind,
                kind_labels[hit.kind],
                0 if is_global else hit.turn,
                tuple(hit.snippet_parts),
            )
            for hit in hits
        ]
        details = f"{labels[session.cwd]} · {format_age(session.updated_at)}"
        match_count = results.match_counts[session.pk]
        groups.append(
            HitGroup(
                str(session), f"{url}?pane=find&{find_query}", details, tuple(links), match_count
            )
        )
    return SearchPage(
        query=query,
        groups=tuple(groups),
        is_global=is_global,
        recent_sessions=[(session, labels[session.cwd]) for session in recent_sessions],
        next_limit=query.limit * 3 if results.has_more and query.limit < MAX_HIT_COUNT else None,
        unindexed_count=listing.count_unindexed_sessions(user),
    )


def _get_filter_parameters(filters: SearchFilters) -> dict[str, str]:
    """Return the query parameters that `SearchForm` parses to the item filters of `filters`."""
    parameters = {"kind": filters.kind, "model": filters.model, "tool": filters.tool}
    if filters.since:
        parameters["since"] = filters.since.date().isoformat()
    if filters.until:
        parameters["until"] = (filters.until.date() - timedelta(1)).isoformat()
    return {name: value for name, value in parameters.items() if value}
