"""Finds where a phrase of a reply entered the context: verbatim, or else by its rarest terms."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from sessions.log.outline import RANK_NOT_SENT, Item
from sessions.transcript.request_details import MessageEntry, RequestDetails, build_entry

MAX_PHRASE_CHARS = 500
MAX_ORIGINS = 20
MAX_SIMILAR_ORIGINS = 5
MAX_TERMS = 24
MIN_SIMILARITY = 0.5  # the share of the phrase's term weight that a passage must have
EXCERPT_CHARS = 120  # on each side of a match
PASSAGE_CHARS = 400
_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TOKEN_PATTERN = re.compile(rf"[{_CJK}]|[^\W_{_CJK}]+")
_TERM_PATTERN = re.compile(rf"(?=([{_CJK}]{{2}}))|([^\W_{_CJK}]{{3,}}|\d+)")
# What may lie between two tokens: spaces, Markdown, JSON escapes, and `read`'s line numbers.
_SEPARATOR = r"(?:\n\d+: |\\[nrt]|[\W_]){0,40}?"
_STOP_WORDS = frozenset(
    [
        "and",
        "are",
        "but",
        "can",
        "for",
        "from",
        "has",
        "have",
        "its",
        "not",
        "that",
        "the",
        "this",
        "was",
        "will",
        "with",
        "you",
        "your",
    ]
)


class Source(NamedTuple):
    """A text that the model received. `item` is None for the tool definitions."""

    item: Item | None
    text: str
    is_sent: bool  # the request holds this version of the text
    is_from_edit: bool = False


class Origin(NamedTuple):
    entry: MessageEntry | None  # None for the tool definitions
    excerpt: list[str]  # parts at odd indexes are matches
    is_sent: bool
    first_request_number: int  # of the first request that held the phrase
    is_from_edit: bool = False  # the original text of the item does not have the phrase


class OriginReport(NamedTuple):
    phrase: str
    origins: list[Origin]  # oldest first if `is_verbatim`, else most similar first
    match_count: int
    is_verbatim: bool

    @property
    def sent_item_ids(self) -> list[str]:
        """The ids of the listed messages that the request holds, without the system prompt."""
        items = (origin.entry.item for origin in self.origins if origin.entry and origin.is_sent)
        return [item.id for item in items if item.kind != "system"]


def find_origins(details: RequestDetails, raw_phrase: str) -> OriginReport:
    """Search everything that entered the context up to `details.request` for `raw_phrase`."""
    phrase = " ".join(raw_phrase.split())[:MAX_PHRASE_CHARS]
    if not phrase:
        return OriginReport(phrase, [], 0, is_verbatim=False)
    tokens = _TOKEN_PATTERN.findall(phrase)
    pattern = re.compile(_build_phrase_pattern(tokens) if tokens else re.escape(phrase), re.I)
    longest_token = max(tokens, key=len, default="").lower()
    terms = _list_terms(phrase)
    matches: dict[str, tuple[Source, list[str]]] = {}
    candidates: list[tuple[Source, list[str]]] = []
    source_count = 0
    for source in _iter_sources(details):
        source_count += 1
        lower_text = source.text.lower()
        if longest_token in lower_text and (match := pattern.search(source.text)):
            excerpt = _build_excerpt(source.text, [match.span()])
            key = source.item.id if source.item else ""
            # An item's original text follows its edited text, and shows that no edit added the phrase.
            first_source, excerpt = matches.get(key, (source, excerpt))
            matches[key] = first_source._replace(text="", is_from_edit=source.is_from_edit), excerpt
        elif not matches and (shared_terms := [term for term in terms if term in lower_text]):
            candidates.append((source, shared_terms))
    results = list(matches.values()) or _rank_similar(candidates, terms, source_count)
    if matches:
        results.sort(key=lambda result: _get_first_request_number(details, result[0]))
    origins = [_build_origin(details, *result) for result in results[:MAX_ORIGINS]]
    return OriginReport(phrase, origins, len(results), is_verbatim=bool(matches))


def _build_phrase_pattern(tokens: list[str]) -> str:
    """Match `tokens` in sequence. A number must match whole, so 30 is not 300, nor 1.5 15."""
    start = r"(?<!\d)" if tokens[0][0].isdecimal() else ""
    end = r"(?!\d)" if tokens[-1][-1].isdecimal() else ""
    pattern = start + re.escape(tokens[0])
    for previous_token, token in pairwise(tokens):
        is_between_digits = previous_token[-1].isdecimal() and token[0].isdecimal()
        pattern += (r"(?!\d)" if is_between_digits else "") + _SEPARATOR + re.escape(token)
    return pattern + end


def _list_terms(phrase: str) -> list[str]:
    """Return the words of `phrase`, and the pairs of adjacent characters of its Chinese parts."""
    terms = dict.fromkeys(pair or word for pair, word in _TERM_PATTERN.findall(phrase.lower()))
    return [term for term in terms if term not in _STOP_WORDS][:MAX_TERMS]


def _iter_sources(details: RequestDetails) -> Iterator[Source]:
    log = details.past_log
    yield Source(None, "\n".join(f"{t.name}: {t.description}" for t in details.tools), is_sent=True)
    for item in log.outline.items.values():
        if item.rank != RANK_NOT_SENT:
            text = log.read_text(item, item.context_location)
            yield Source(item, text, item.is_in_context, item.is_edited)
            if item.text_state != "original":
                yield Source(item, log.read_text(item, item.original_location), is_sent=False)


def _rank_similar(
    candidates: list[tuple[Source, list[str]]], terms: list[str], source_count: int
) -> list[tuple[Source, list[str]]]:
    """Return the best passages with their excerpts. A rare term weighs more than a common one."""
    counts = Counter(term for _, shared_terms in candidates for term in shared_terms)
    # A term that occurs nowhere is the model's own wording, and gets the minimum weight.
    weights = {term: math.log(1 + source_count / (counts[term] or source_count)) for term in terms}
    min_score = MIN_SIMILARITY * sum(weights.values())
    candidates.sort(key=lambda candidate: -sum(map(weights.__getitem__, candidate[1])))
    results: dict[str, tuple[float, Source, list[str]]] = {}
    for source, shared_terms in candidates[: MAX_ORIGINS * 10]:
        score, spans = _find_best_passage(source.text, {t: weights[t] for t in shared_terms})
        if score >= min_score:
            result = score, source, _build_excerpt(source.text, spans)
            results.setdefault(source.item.id if source.item else "", result)
    ranked = sorted(results.values(), key=lambda r: (-r[0], r[1].item.seq if r[1].item else 0))
    return [(source, excerpt) for _, source, excerpt in ranked[:MAX_SIMILAR_ORIGINS]]


def _find_best_passage(text: str, weights: dict[str, float]) -> tuple[float, list[tuple[int, int]]]:
    """Return the highest weight of distinct terms within PASSAGE_CHARS, and their spans."""
    alternatives = "|".join(map(re.escape, sorted(weights, key=len, reverse=True)))
    hits = [
        (match.start(1), match.end(1), match[1].lower())
        for match in re.finditer(f"(?=({alternatives}))", text, re.I)
    ]
    counts: Counter[str] = Counter()
    best_score, best_range, first = 0.0, (0, 0), 0
    for last, (start, _, term) in enumerate(hits):
        counts[term] += 1
        while hits[first][0] < start - PASSAGE_CHARS:
            counts[hits[first][2]] -= 1
            first += 1
        score = sum(weight for name, weight in weights.items() if counts[name])
        if score > best_score:
            best_score, best_range = score, (first, last + 1)
    return best_score, [hit[:2] for hit in hits[slice(*best_range)]]


def _build_excerpt(text: str, spans: list[tuple[int, int]]) -> list[str]:
    offset = max(spans[0][0] - EXCERPT_CHARS, 0)
    prefix, parts = "…" if offset else "", list[str]()
    for start, end in spans:
        if end > offset:  # Chinese terms overlap
            parts += [text[offset:start], text[max(start, offset) : end]]
            offset = end
    parts[0] = prefix + parts[0]
    suffix = "…" if offset + EXCERPT_CHARS < len(text) else ""
    return [*parts, text[offset : offset + EXCERPT_CHARS] + suffix]


def _get_first_request_number(details: RequestDetails, source: Source) -> int:
    item, requests = source.item, details.log.outline.requests
    if item and source.is_from_edit:
        return bisect_right(requests, item.display_location, key=attrgetter("location")) + 1
    return bisect_right(requests, item.seq, key=attrgetter("seq")) + 1 if item else 1


def _build_origin(details: RequestDetails, source: Source, excerpt: list[str]) -> Origin:
    entry = build_entry(details.past_log.outline, source.item) if source.item else None
    number = _get_first_request_number(details, source)
    return Origin(entry, excerpt, source.is_sent, number, source.is_from_edit)
