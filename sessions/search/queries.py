"""Full-text search: ranks, deduplicates and counts the items that match a query."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import tantivy
from django.db.models import QuerySet
from django.utils.translation import get_language
from tantivy import Order, Query

from config.accounts.models import User
from sessions.catalog import listing
from sessions.catalog.query_cache import cache_for_user
from sessions.models import Session
from sessions.search import clauses, display_edits, index, snippets, syntax, tokenizer
from sessions.search.clauses import SearchFilters as SearchFilters

MAX_BUCKET_COUNT = 60_000  # tantivy rejects an aggregation with over 65,000 buckets


class SearchHit(NamedTuple):
    session: Session
    item_id: str  # empty for a title
    kind: str
    turn: int
    snippet_parts: list[str]  # alternating non-matching and matching text

    @property
    def snippet(self) -> str:
        return "".join(self.snippet_parts)


class SearchResults(NamedTuple):
    hits: list[SearchHit]
    has_more: bool
    match_counts: dict[int, int]  # the number of matching items in each hit's session, by its pk
    highlight_query: str  # the phrases to highlight in a hit's row, without filters


class _Match(NamedTuple):
    """A matching text, and the sessions that contain it."""

    metadata: index.DocumentMetadata
    stored_text: str
    session_pks: list[int]


def search_sessions(
    user: User, raw_query: str, filters: SearchFilters, limit: int, max_per_session: int = 0
) -> SearchResults:
    """Return at most `limit` hits for `raw_query`.

    They are in transcript order if `filters.session` is set, else by rank, or newest first if
    `raw_query` has no words. Requests share the result, so it is read-only.
    """
    cache_key = index.read_index_version(), get_language()  # "Untitled session" is translated
    return _run_search(user, raw_query, filters, limit, max_per_session, cache_key)


@cache_for_user  # a query is repeated when the search box regains focus, on Enter, and on Back
def _run_search(
    user: User,
    raw_query: str,
    filters: SearchFilters,
    limit: int,
    max_per_session: int,
    _cache_key: object,
) -> SearchResults:
    query = syntax.parse_query(raw_query)
    if not (query.phrases or query.has_filters or filters.workspace or filters.has_item_filters):
        return SearchResults([], False, {}, "")
    with index.use_index() as search_index:
        search = _Search(search_index, user, query, filters)
        return search.get_results(limit, max_per_session)


class _Search:
    """One search, on one snapshot of the index."""

    def __init__(
        self,
        search_index: tantivy.Index,
        user: User,
        query: syntax.ParsedQuery,
        filters: SearchFilters,
    ) -> None:
        self.schema, self.searcher = search_index.schema, search_index.searcher()
        self.user, self.query, self.filters = user, query, filters
        # A filter without words highlights the name of the changed file.
        self.phrases = query.phrases or syntax.build_filename_phrases(query.changed_paths)
        self.matchers = [snippets.PhraseMatcher(phrase) for phrase in self.phrases]
        self.edit_matches = display_edits.find_display_edits(
            self.searcher, self.schema, user, self.matchers if query.phrases else []
        )
        self._all_addresses: list[tantivy.DocAddress] | None = None  # set if ranking found them all
        edit_queries = (match.item_query for match in self.edit_matches.values())
        self.item_query = clauses.build_item_query(
            self.searcher, self.schema, query, filters, edit_queries
        )

    @property
    def visible_sessions(self) -> QuerySet[Session]:
        return Session.objects.visible_to(self.user)

    def get_results(self, limit: int, max_per_session: int) -> SearchResults:
        matches = self._find_matches(limit + 1, max_per_session or limit + 1)
        sessions = listing.load_sessions_for_display(
            self.user, {pk for match in matches for pk in match.session_pks}
        )
        hits = [
            self._build_hit(match, min(match_sessions, key=lambda session: session.created_at))
            for match in matches[:limit]
            if (match_sessions := [sessions[pk] for pk in match.session_pks if pk in sessions])
        ]
        return SearchResults(
            hits,
            has_more=len(matches) > limit,
            match_counts=self._count_items(self.item_query, {hit.session.pk for hit in hits}),
            highlight_query=" ".join(phrase.format_query() for phrase in self.phrases),
        )

    def _build_hit(self, match: _Match, session: Session) -> SearchHit:
        metadata = match.metadata
        edit_match = self.edit_matches.get((session.pk, metadata.item_id))
        text = edit_match.text if edit_match else tokenizer.rejoin_cjk(match.stored_text)
        if not metadata.item_id and not self.query.phrases:
            text = str(session)  # the indexed title can be empty
        snippet_parts = snippets.build_snippet(text, self.matchers)
        return SearchHit(session, metadata.item_id, metadata.kind, metadata.turn, snippet_parts)

    def _find_matches(self, limit: int, max_per_session: int) -> list[_Match]:
        session_pks = self._select_sessions()
        # Restricting the query to all visible sessions triples its time, so the first attempt
        # filters its hits instead. Invisible and duplicate hits are dropped after ranking, so fetch
        # more until there are `limit` results.
        is_scoped = session_pks is not None
        query = self.item_query
        if session_pks is not None:
            query = self._restrict_to_sessions(query, session_pks)
        fetch_count = limit * 4
        while True:
            addresses = self._rank_documents(query, fetch_count)
            if len(addresses) < fetch_count:
                self._all_addresses = addresses
            matches = _group_matches(self.searcher, addresses, self.user, limit, max_per_session)
            if len(matches) == limit or len(addresses) < fetch_count:
                return matches
            fetch_count *= 8
            if not is_scoped:
                visibility_query = clauses.build_visibility_query(self.schema, self.user)
                query, is_scoped = clauses.restrict_query(query, visibility_query), True

    def _rank_documents(self, query: Query, limit: int) -> list[tantivy.DocAddress]:
        order_field, order = None if self.query.phrases else "time", Order.Desc
        if self.filters.session:
            order_field, order = index.POSITION_FIELD, Order.Asc
        result = self.searcher.search(
            query, limit, count=False, order_by_field=order_field, order=order
        )
        return [address for _, address in result.hits]

    def _select_sessions(self) -> set[int] | None:
        """Return the pks of the sessions that the filters select, or None if they select all."""
        selections = [
            self._find_sessions(clauses.build_path_query(self.schema, path))
            for path in self.query.changed_paths
        ]
        if self.filters.session:
            selections.append({self.filters.session.pk})
        elif self.filters.workspace:
            sessions = self.visible_sessions.filter(cwd=self.filters.workspace)
            selections.append(set(sessions.values_list("pk", flat=True)))
        if self.query.workspaces:
            selections.append(
                _find_workspace_sessions(self.visible_sessions, self.query.workspaces)
            )
        return set.intersection(*selections) if selections else None

    def _find_sessions(self, query: Query) -> set[int]:
        aggregation = {"sessions": {"terms": {"field": "session", "size": MAX_BUCKET_COUNT}}}
        buckets = self.searcher.aggregate(query, aggregation)["sessions"]["buckets"]
        return {int(bucket["key"]) for bucket in buckets}

    def _count_items(self, query: Query, session_pks: Collection[int]) -> dict[int, int]:
        """Return the number of items that match `query` in each of `session_pks`."""
        if not session_pks:
            return {}
        if self._all_addresses is not None:  # this avoids executing `query` again
            return _count_addressed_items(self.searcher, self._all_addresses)
        chunk_terms = {"field": index.CHUNKED_POSITION_FIELD, "size": MAX_BUCKET_COUNT}
        aggregation = {
            "terms": {"field": "session", "size": len(session_pks)},
            "aggs": {"chunked_items": {"terms": chunk_terms}},
        }
        result = self.searcher.aggregate(
            self._restrict_to_sessions(query, session_pks), {"sessions": aggregation}
        )
        return {
            int(bucket["key"]): bucket["doc_count"]
            - sum(item["doc_count"] - 1 for item in bucket["chunked_items"]["buckets"])
            for bucket in result["sessions"]["buckets"]
        }

    def _restrict_to_sessions(self, query: Query, session_pks: Collection[int]) -> Query:
        return clauses.restrict_query(query, clauses.build_session_query(self.schema, session_pks))


def _count_addressed_items(
    searcher: tantivy.Searcher, addresses: list[tantivy.DocAddress]
) -> dict[int, int]:
    """Return the number of items that the documents at `addresses` belong to, by session pk."""
    session_pks = searcher.fast_field_values("session", addresses)
    chunked_positions = searcher.fast_field_values(index.CHUNKED_POSITION_FIELD, addresses)
    item_keys = {
        (int(pk or 0), position or -number)
        for number, (pk, position) in enumerate(zip(session_pks, chunked_positions, strict=True))
    }
    return Counter(pk for pk, _key in item_keys)


def _find_workspace_sessions(sessions: QuerySet[Session], paths: list[str]) -> set[int]:
    """Return the pks of `sessions` whose directory ends with one of `paths`.

    A path that no directory ends with selects the directories that contain it.
    """
    cwds = sessions.order_by().values_list("cwd", flat=True).distinct()
    normalized_cwds = {cwd: f"/{syntax.normalize_path(cwd)}" for cwd in cwds}
    selected_cwds: list[str] = []
    for path in paths:
        selected_cwds += [
            cwd for cwd, normalized in normalized_cwds.items() if normalized.endswith(f"/{path}")
        ] or [cwd for cwd, normalized in normalized_cwds.items() if path in normalized]
    return set(sessions.filter(cwd__in=selected_cwds).values_list("pk", flat=True))


def _group_matches(
    searcher: tantivy.Searcher,
    addresses: list[tantivy.DocAddress],
    user: User,
    limit: int,
    max_per_session: int,
) -> list[_Match]:
    """Group the documents at `addresses` into at most `limit` matches that `user` can see.

    Text that forks inherited unchanged is one match, which lists all sessions that contain it.
    """
    matches: dict[tuple[int | None, str, int], _Match] = {}
    session_pks = [int(value or 0) for value in searcher.fast_field_values("session", addresses)]
    remaining_counts = dict.fromkeys(
        listing.filter_visible_pks(user, set(session_pks)), max_per_session
    )
    for address, pk in zip(addresses, session_pks, strict=True):
        if not remaining_counts.get(pk):
            continue
        document = searcher.doc(address)
        metadata = index.read_metadata(document)
        # Only an item id that contains a message id identifies the same item in another session.
        has_message_id = metadata.item_id and not metadata.item_id.startswith("seq-")
        key = (None if has_message_id else pk, metadata.item_id, metadata.text_checksum)
        if key not in matches:
            if len(matches) == limit:
                break
            matches[key] = _Match(metadata, document["text"][0], [])
        if pk not in matches[key].session_pks:  # else this is another chunk of the same item
            matches[key].session_pks.append(pk)
            remaining_counts[pk] -= 1
    return list(matches.values())


def get_tag_values(name: str, user: User) -> list[str]:
    """Return the values of the tag `name` ("tool" or "model") in sessions that `user` can see."""
    return list(_load_tag_values(user, name, index.read_index_version()))


@cache_for_user
def _load_tag_values(user: User, name: str, _index_version: object) -> list[str]:
    with index.use_index() as search_index:
        scope_query = clauses.build_visibility_query(search_index.schema, user)
        term_counts = search_index.searcher().terms_with_prefix(
            "tags", f"{name}:", scope_query, 200
        )
    return sorted(filter(None, (term.partition(":")[2] for term, _count in term_counts)))
