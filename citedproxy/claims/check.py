"""Checks a claim against passages by comparing text. It cannot tell whether the claim is true."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from citedproxy.claims.dates import find_dates
from citedproxy.claims.facts import Fact, Key
from citedproxy.claims.numerals import normalize_text
from citedproxy.claims.quantities import find_quantities
from config.core.sentences import find_sentences

MAX_CLAIM_CHARS = 2_000
MAX_PASSAGE_CHARS = 10_000  # Cited's passages have about 800
APPROXIMATION_TOLERANCE = Fraction(5, 100)
STEM_LENGTH = 5

_QUOTED_PHRASE = re.compile(
    r"“([^“”]+)”|«([^«»]+)»|「([^「」]+)」|『([^『』]+)』|‘([^‘’]+)’(?![a-z])"
    r"|(?<![0-9A-Za-z])\"([^\"]+)\"|(?<!\w)'(\w[^']*)'(?!\w)"
)
_PHONE_NUMBER = re.compile(r"(?<![0-9])(?:[0-9]{2,4}[ -]){2,4}[0-9]{2,4}(?![0-9])")
_ELLIPSIS = re.compile(r"…|\.{3}|\[[^\[\]]*\]")
_IGNORED_IN_PHRASE = re.compile(r"(?!(?<=[0-9])[.,][0-9])[\W_]")
_TERM = re.compile(r"[a-z]{3,}|(?=([\u4e00-\u9fff]{2}))")
_STOP_WORDS = frozenset(
    [
        "the",
        "and",
        "are",
        "for",
        "was",
        "were",
        "with",
        "that",
        "this",
        "from",
        "has",
        "have",
        "had",
        "its",
        "can",
        "will",
        "not",
        "you",
        "your",
        "our",
        "but",
        "los",
        "las",
        "del",
        "una",
        "uno",
        "por",
        "para",
        "con",
        "que",
        "son",
        "sus",
        "como",
        "mas",
        "este",
        "esta",
        "hay",
        "ser",
    ]
)


class ClaimCheck(NamedTuple):
    missing_details: tuple[str, ...]  # figures, dates and quoted phrases, as the claim has them
    best_sentences: tuple[tuple[int, int] | None, ...]  # start and end offset, for each passage


class _Sentence(NamedTuple):
    start: int
    end: int
    terms: frozenset[Key]


class _IndexedPassage(NamedTuple):
    keys: frozenset[Key]
    phrase_text: str
    sentences: tuple[_Sentence, ...]


def check_claim(claim: str, passages: Sequence[str], titles: Sequence[str] = ()) -> ClaimCheck:
    """Return the details of `claim` that none of `passages` has, and each one's best sentence.

    A detail in `titles`, the passages' document names and headings, is not missing either.
    Nothing is reported as missing if a passage is empty, or if a text exceeds its length limit.
    """
    if len(claim) > MAX_CLAIM_CHARS or any(
        len(text) > MAX_PASSAGE_CHARS for text in (*passages, *titles)
    ):
        return ClaimCheck((), (None,) * len(passages))
    indexed_passages = [_index_passage(passage) for passage in passages]
    facts, terms = _index_claim(claim)
    best_sentences = tuple(_find_best_sentence(terms, passage) for passage in indexed_passages)
    if not passages or not all(passage.strip() for passage in passages):
        return ClaimCheck((), best_sentences)
    evidence = [*indexed_passages, *map(_index_passage, titles)]
    return ClaimCheck(_find_missing_details(claim, facts, evidence), best_sentences)


def _find_missing_details(
    claim: str, facts: Sequence[Fact], evidence: list[_IndexedPassage]
) -> tuple[str, ...]:
    keys = frozenset[Key]().union(*(passage.keys for passage in evidence))
    phrases = list(_QUOTED_PHRASE.finditer(claim))
    ranges = [phrase.span() for phrase in phrases if not _has_phrase(phrase, evidence)]
    # A phone number is supported by its digits, however they are grouped.
    verbatim_matches = phrases + [
        match for match in _PHONE_NUMBER.finditer(claim) if _has_phrase(match, evidence)
    ]
    ranges += [
        (fact.start, fact.end)
        for fact in facts
        if not _is_supported(fact, keys)
        and not any(match.start() <= fact.start < match.end() for match in verbatim_matches)
    ]
    return tuple(dict.fromkeys(claim[start:end] for start, end in sorted(ranges)))


def _has_phrase(phrase: re.Match[str], evidence: list[_IndexedPassage]) -> bool:
    parts = map(_normalize_phrase, _ELLIPSIS.split(phrase[phrase.lastindex or 0]))
    return all(any(part in passage.phrase_text for passage in evidence) for part in parts)


def _normalize_phrase(text: str) -> str:
    return _IGNORED_IN_PHRASE.sub("", normalize_text(text))


def _is_supported(fact: Fact, keys: Set[Key]) -> bool:
    if not fact.alternatives or (fact.precondition and fact.precondition not in keys):
        return True
    if any(alternative <= keys for alternative in fact.alternatives):
        return True
    return fact.is_approximate and any(
        _is_near(expected_key, key)
        for alternative in fact.alternatives
        for expected_key in alternative
        for key in keys
    )


def _is_near(expected_key: Key, key: Key) -> bool:
    match expected_key, key:
        case (expected_unit, Fraction() as expected), (unit, Fraction() | int() as value):
            difference = abs(value - expected)
            return unit == expected_unit and difference <= expected * APPROXIMATION_TOLERANCE
    return False


def _find_facts(text: str) -> list[Fact]:
    """Return the facts of the normalized `text`. The numbers of a date are not quantities."""
    facts, remaining_characters = [], list(text)
    for fact in find_dates(text):
        if "\0" not in remaining_characters[fact.start : fact.end]:
            remaining_characters[fact.start : fact.end] = "\0" * (fact.end - fact.start)
            facts.append(fact)
    return [*facts, *find_quantities("".join(remaining_characters))]


def _find_terms(text: str) -> Iterator[Key]:
    """Yield the word stems and the Chinese character pairs of the normalized `text`."""
    for match in _TERM.finditer(text):
        if match[0] not in _STOP_WORDS:
            yield (match[1] or match[0].removesuffix("s")[:STEM_LENGTH],)


@lru_cache(maxsize=1024)
def _index_claim(claim: str) -> tuple[tuple[Fact, ...], frozenset[Key]]:
    text = normalize_text(claim)
    facts = _find_facts(text)
    checked_facts = (fact for fact in facts if not fact.precondition)
    fact_keys = (keys for fact in checked_facts for keys in fact.alternatives)
    return tuple(facts), frozenset(_find_terms(text)).union(*fact_keys)


@lru_cache(maxsize=512)
def _index_passage(passage: str) -> _IndexedPassage:
    text = normalize_text(passage)
    keys_by_offset: dict[int, frozenset[Key]] = {}
    for fact in _find_facts(text):
        keys_by_offset[fact.start] = fact.provided_keys.union(keys_by_offset.get(fact.start, ()))
    sentences = []
    for start, end in find_sentences(passage):
        fact_keys = (keys_by_offset.get(offset, ()) for offset in range(start, end))
        terms = frozenset(_find_terms(text[start:end])).union(*fact_keys)
        sentences.append(_Sentence(start, end, terms))
    keys = frozenset[Key]().union(*keys_by_offset.values())
    return _IndexedPassage(keys, _normalize_phrase(passage), tuple(sentences))


def _find_best_sentence(terms: Set[Key], passage: _IndexedPassage) -> tuple[int, int] | None:
    """Return the sentence that shares the most `terms`. A term of several sentences counts less."""
    shared_terms = [sentence.terms & terms for sentence in passage.sentences]
    sentence_counts = Counter(term for terms in shared_terms for term in terms)
    scores = [sum(1 / sentence_counts[term] for term in terms) for terms in shared_terms]
    if not any(scores):
        return None
    start, end, _ = passage.sentences[scores.index(max(scores))]
    return start, end
