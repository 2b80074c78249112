"""Builds the tantivy queries for the phrases and filters of a search."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import tantivy
from django.conf import settings
from django.db.models import QuerySet
from tantivy import FieldType, Occur, Query

from config.accounts.models import User
from sessions.models import Home, Session, Share
from sessions.models.sessions import prepare_visibility_query
from sessions.search import index, tokenizer
from sessions.search.syntax import ParsedQuery, Phrase

MAX_TIME_MS = 2**62


@dataclass(frozen=True, slots=True)
class SearchFilters:
    """The filters that are set outside the search box."""

    session: Session | None = None
    workspace: str = ""
    kind: str = ""
    model: str = ""
    tool: str = ""
    since: datetime | None = None
    until: datetime | None = None

    @property
    def has_item_filters(self) -> bool:
        return any((self.kind, self.model, self.tool, self.since, self.until))


def build_item_query(
    searcher: tantivy.Searcher,
    schema: tantivy.Schema,
    query: ParsedQuery,
    filters: SearchFilters,
    extra_matches: Iterable[Query],
) -> Query:
    """Return the query for the matching documents of all sessions.

    The documents of `extra_matches` count as containing all phrases of `query`.
    """
    conditions = _build_filter_queries(schema, filters)
    if query.kinds:
        conditions.append(_build_tag_query(schema, "kind", query.kinds))
    if query.tools:
        conditions.append(_build_tag_query(schema, "tool", _find_tool_names(searcher, query.tools)))
    if query.phrases:
        clauses = [(Occur.Must, _build_phrase_query(schema, phrase)) for phrase in query.phrases]
        text_queries = (Query.boolean_query(clauses), *extra_matches)
        text_query = Query.boolean_query([(Occur.Should, part) for part in text_queries])
        return restrict_query(text_query, *conditions)
    if query.kinds or filters.kind:
        return restrict_query(Query.all_query(), *conditions)
    # Without words or a kind, the hits are the items that the filters describe best.
    if query.changed_paths:
        clauses = [(Occur.Should, build_path_query(schema, path)) for path in query.changed_paths]
        return restrict_query(Query.boolean_query(clauses), *conditions)
    kind = (
        "tool_call" if query.tools or filters.tool else "user" if conditions else index.TITLE_KIND
    )
    return restrict_query(_build_tag_query(schema, "kind", [kind]), *conditions)


def build_path_query(schema: tantivy.Schema, path: str) -> Query:
    """Return a query for the calls that changed a file whose path contains the parts of `path`."""
    return _build_sequence_query(schema, index.CHANGED_PATH_FIELD, path.split("/"))


def build_session_query(schema: tantivy.Schema, session_pks: Iterable[int]) -> Query:
    return Query.term_set_query(schema, "session", list(session_pks))


def build_visibility_query(schema: tantivy.Schema, user: User) -> Query:
    """Return a query that matches the sessions that `user` can see."""
    owned_query = _build_tag_query(schema, "home", _fetch_home_pks(user))
    if not settings.TEAM_MODE:
        return owned_query
    shared_pks = Share.objects.granted_to(user).values_list("session", flat=True)
    return owned_query.or_should_match(build_session_query(schema, shared_pks))


@prepare_visibility_query
def _fetch_home_pks(user: User) -> QuerySet[Home, int]:
    return Home.objects.in_use().filter(owner=user).values_list("pk", flat=True)


def restrict_query(query: Query, *conditions: Query) -> Query:
    unscored_queries = (Query.const_score_query(condition, 0) for condition in conditions)
    return Query.boolean_query([(Occur.Must, part) for part in (query, *unscored_queries)])


def _build_phrase_query(schema: tantivy.Schema, phrase: Phrase) -> Query:
    terms, last_term = phrase.terms, phrase.terms[-1]
    fields = ("text", index.ESCAPED_WORDS_FIELD)
    # A whole word matches more clauses, and so ranks above a longer word.
    queries = [_build_sequence_query(schema, field, terms) for field in fields]
    # ASCII folding can put punctuation into a term: "⑴" becomes "(1)".
    is_prefix = (
        phrase.allows_prefix
        and last_term.isalnum()
        and not tokenizer.CJK_RUN_PATTERN.match(last_term)
    )
    if is_prefix and len(terms) > 1:
        queries += (Query.phrase_prefix_query(schema, field, [*terms]) for field in fields)
    elif is_prefix:  # a regex query has the same results, but is slower to build
        queries += (
            Query.fuzzy_term_query(schema, field, last_term, distance=0, prefix=True)
            for field in (*fields, index.CAMEL_CASE_FIELD)
        )
    return Query.boolean_query([(Occur.Should, query) for query in queries])


def _build_sequence_query(schema: tantivy.Schema, field: str, terms: list[str]) -> Query:
    if len(terms) == 1:
        return Query.term_query(schema, field, terms[0])
    return Query.phrase_query(schema, field, [*terms])


def _build_tag_query(schema: tantivy.Schema, name: str, values: Iterable[object]) -> Query:
    tags = (index.build_tag(name, value) for value in values)
    return Query.boolean_query(
        [(Occur.Should, Query.term_query(schema, "tags", tag, "basic")) for tag in tags]
    )


def _find_tool_names(searcher: tantivy.Searcher, lowercase_names: list[str]) -> list[str]:
    """Return the indexed spellings of `lowercase_names`, which may omit an `mcp__server__` prefix."""
    tool_names = (tag.partition(":")[2] for tag, _ in searcher.terms_with_prefix("tags", "tool:"))
    return [
        name
        for name in tool_names
        if name.lower() in lowercase_names or name.lower().rpartition("__")[2] in lowercase_names
    ]


def _build_filter_queries(schema: tantivy.Schema, filters: SearchFilters) -> list[Query]:
    queries = [
        _build_tag_query(schema, name, [value])
        for name in ("kind", "model", "tool")
        if (value := getattr(filters, name))
    ]
    if filters.since or filters.until:
        since = max(0, int(filters.since.timestamp() * 1000)) if filters.since else 0
        until = max(0, int(filters.until.timestamp() * 1000)) if filters.until else MAX_TIME_MS
        queries.append(
            Query.range_query(schema, "time", FieldType.Unsigned, since, until, True, False)
        )
    return queries
