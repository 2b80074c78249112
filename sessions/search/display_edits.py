"""Searches a user's display edits. They are private to that user, so they are not indexed."""

import unicodedata
from typing import NamedTuple

import tantivy
from django.db.models import Q, QuerySet
from tantivy import Query

from config.accounts.models import User
from config.prepared_queries import prepare_query
from sessions.models import DisplayEdit
from sessions.search import index, snippets

MAX_SEARCHED_EDITS = 500


class DisplayEditMatch(NamedTuple):
    item_query: Query  # matches the documents of the edited item
    text: str


def find_display_edits(
    searcher: tantivy.Searcher,
    schema: tantivy.Schema,
    user: User,
    matchers: list[snippets.PhraseMatcher],
) -> dict[tuple[int, str], DisplayEditMatch]:
    """Return the active edits of `user` that match all `matchers`, by (session pk, item id)."""
    rows = _fetch_edits(user) if matchers else []
    matches = {}
    for session_pk, item_id, edit_text, checksum in rows:
        text = unicodedata.normalize("NFC", edit_text)
        if not snippets.has_all_phrases(text, matchers):
            continue
        query = Query.term_query(schema, "tags", index.build_item_tag(session_pk, item_id))
        for _score, address in searcher.search(query, 1, count=False).hits:
            # A later context edit overrides the display edit.
            if index.read_metadata(searcher.doc(address)).text_checksum == checksum:
                matches[session_pk, item_id] = DisplayEditMatch(query, text)
    return matches


@prepare_query
def _fetch_edits(user: User) -> QuerySet[DisplayEdit, tuple[int, str, str, int]]:
    edits = DisplayEdit.objects.filter(~Q(text=""), user=user).order_by("-pk")
    return edits.values_list("session_id", "item", "text", "source_checksum")[:MAX_SEARCHED_EDITS]
