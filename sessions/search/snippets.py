"""Locates a query's phrases in a hit's text. static/js/text_search.js does the same in a row."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise

from sessions.search import tokenizer
from sessions.search.syntax import Phrase

CHARS_BEFORE, CHARS_AFTER = 50, 130
MAX_CANDIDATES = 4  # matches of one phrase that are compared to choose the excerpt
MAX_MARKS = 20  # of one phrase in the excerpt
MAX_ESCAPE_CHARS = 32

type Span = tuple[int, int]

_FOLDABLE = re.compile(
    "[\u00c0-\u02af\u1d00-\u1eff\u2070-\u2184\u2460-\u2c7f\ufb00-\ufb06\uff10-\uff5a]"
)
_WORD_CHARACTER = rf"[^\W_{tokenizer.CJK_RANGES}]"
_INSIDE_WORD = re.compile(f"(?<={_WORD_CHARACTER}){_WORD_CHARACTER}")
_CAMEL_CASE_BOUNDARY = re.compile("(?<=[a-z0-9])[A-Z]")
_TRAILING_ESCAPE = re.compile(rf"(?:{tokenizer.LITERAL_ESCAPE})\Z")
# Follows a pattern's first character, and rejects most matches inside a word without Python code.
_WORD_START_PREFILTER = r"(?-i:(?<![A-Za-z0-9].)|(?<=[a-z0-9][A-Z])|(?<=\\[nrt].)|(?<=[0-9;]m.))"
_WHITESPACE = re.compile(r"\s+")


class _FoldedText:
    """A text without accents, which converts its offsets to those of the original."""

    def __init__(self, original: str) -> None:
        self._offsets, self._shifts = [0], [0]
        self.text = original if original.isascii() else _FOLDABLE.sub(self._fold_match, original)

    def _fold_match(self, match: re.Match[str]) -> str:
        folded = _fold_character(match[0])
        if len(folded) > 1:
            self._shifts.append(self._shifts[-1] + len(folded) - 1)
            self._offsets.append(match.end() + self._shifts[-1])
        return folded

    def get_original_offset(self, offset: int) -> int:
        return offset - self._shifts[bisect_right(self._offsets, offset) - 1]


@cache
def _fold_character(character: str) -> str:
    return "".join(tokenizer.ANALYZER.analyze(character)) or character


class PhraseMatcher:
    def __init__(self, phrase: Phrase) -> None:
        self._phrase = phrase
        literal_regex = r"\s+".join(map(re.escape, _FoldedText(phrase.text).text.split()))
        terms_regex = re.escape(phrase.terms[0])
        for previous_term, term in pairwise(phrase.terms):
            if term != tokenizer.END_OF_RUN:
                is_cjk = any(map(tokenizer.CJK_RUN_PATTERN.match, (previous_term, term)))
                is_adjacent = all(map(tokenizer.CJK_RUN_PATTERN.match, (previous_term, term)))
                separator = "" if is_adjacent else r"[\W_]*" if is_cjk else r"[\W_]+"
                terms_regex += separator + re.escape(term)
        regexes = dict.fromkeys(
            re.sub(r"\A[A-Za-z0-9]", lambda match: match[0] + _WORD_START_PREFILTER, regex)
            for regex in (literal_regex, terms_regex)
        )
        self._patterns = [re.compile(regex, re.IGNORECASE) for regex in regexes]

    def find_spans(self, text: str, max_count: int, window: Span | None = None) -> list[Span]:
        """Return the matches that have the typed punctuation, or else those with any other."""
        for pattern in self._patterns:
            matches = pattern.finditer(text, *window or (0, len(text)))
            if spans := list(islice(self._filter_boundaries(text, matches), max_count)):
                return spans
        return []

    def _filter_boundaries(self, text: str, matches: Iterator[re.Match[str]]) -> Iterator[Span]:
        allows_prefix = self._phrase.allows_prefix
        for start, end in (match.span() for match in matches):
            is_word_start = (
                not _INSIDE_WORD.match(text, start)
                or (allows_prefix and _CAMEL_CASE_BOUNDARY.match(text, start))
                or _TRAILING_ESCAPE.search(text, max(0, start - MAX_ESCAPE_CHARS), start)
            )
            if is_word_start and (allows_prefix or not _INSIDE_WORD.match(text, end)):
                yield start, end


def has_all_phrases(text: str, matchers: list[PhraseMatcher]) -> bool:
    folded_text = _FoldedText(text).text
    return all(matcher.find_spans(folded_text, 1) for matcher in matchers)


def build_snippet(text: str, matchers: list[PhraseMatcher]) -> list[str]:
    """Return an excerpt of `text`, as alternating non-matching and matching parts.

    The excerpt is around the rarest phrase's first match, preferably a whole word.
    """
    folded = _FoldedText(text)
    span_lists = [matcher.find_spans(folded.text, MAX_CANDIDATES) for matcher in matchers]
    rarest_spans = min(filter(None, span_lists), key=len, default=[(0, 0)])
    start, end = min(rarest_spans, key=lambda span: bool(_INSIDE_WORD.match(folded.text, span[1])))
    start, end = max(0, start - CHARS_BEFORE), min(len(folded.text), end + CHARS_AFTER)
    offsets = [start]
    for matcher, spans in zip(matchers, span_lists, strict=True):
        if len(spans) == MAX_CANDIDATES:
            spans[:] = matcher.find_spans(folded.text, MAX_MARKS, (start, end))
    for span in sorted(span for spans in span_lists for span in spans):
        if offsets[-1] <= span[0] and span[1] <= end:
            offsets += span
    original_offsets = map(folded.get_original_offset, [*offsets, end])
    parts = [_WHITESPACE.sub(" ", text[left:right]) for left, right in pairwise(original_offsets)]
    parts[0] = "…" * (start > 0) + parts[0].lstrip()
    parts[-1] = parts[-1].rstrip() + "…" * (end < len(folded.text))
    return parts
