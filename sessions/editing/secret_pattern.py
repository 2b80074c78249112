"""Finds one secret in one text: whole, line by line behind prefixes, or truncated.

A part of a secret matches only if it is distinctive. Each character has a weight: random-looking
runs weigh most, and PEM boundaries and the name in `NAME=value` weigh nothing.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

# Every STRIDE-th n-gram of a text is looked up, which finds each fragment of MIN_FRAGMENT_CHARS.
NGRAM_CHARS, STRIDE = 5, 4
MIN_FRAGMENT_CHARS = NGRAM_CHARS + STRIDE - 1
MAX_OFFSETS_PER_NGRAM = 8
MAX_GAP_CHARS = 300  # between two lines of a secret; grep puts a path there

RANDOM_WEIGHT = 3
MIN_FRAGMENT_WEIGHT = MIN_FRAGMENT_CHARS * RANDOM_WEIGHT
MIN_LINE_WEIGHT = 16
MIN_EMBEDDED_WEIGHT = 48 * RANDOM_WEIGHT  # keys of one type share shorter prefixes
MIN_TRUNCATED_CHARS = 12

_ALPHANUMERIC_RUN = re.compile("[A-Za-z0-9]+")
_ORDINARY_RUN = re.compile(
    r"(?=.{,24}\Z)(?:[a-z]{,15}+(?:[A-Z][a-z]{2,14}+)*+|[A-Z]{,15}+)[0-9]{,2}|[0-9]{,5}|.{,3}"
)
_BASE64_CHUNK = re.compile("[A-Za-z0-9+/]{20,}")
_PATH_SEGMENT = re.compile("(?<![^/])[a-z]{3,}+/")
_PEM_BOUNDARY = re.compile(r"-{4,5} ?(?:BEGIN|END) [A-Z0-9 ]{,60}-{4,5}")
_ASSIGNED_NAME = re.compile(
    r"""(?:export |set )?["']?([^\W\d][\w.-]{,60})["']? ?[=:：](?= ?[^\s=/])"""
)
CREDENTIAL_NAME = (
    "(?i:pass(?:word|wd|phrase)?|pwd|secret|token|key|密码|密钥|口令)(?:_?[0-9]{1,2})?"
)
_CREDENTIAL_NAME = re.compile(f"{CREDENTIAL_NAME}(?![A-Za-z])")
_WORD = re.compile("[A-Za-z][a-z]*")
_NUMBERED_WORD = re.compile("([A-Za-z][a-z]{7,19})[0-9]+")
_SHORT_WORD = re.compile("[A-Za-z]{,7}|[0-9]{,7}")
_IDENTIFIER = re.compile("[A-Za-z_-]{,20}|[0-9]{,7}")
_WORD_CHARACTER = re.compile("[A-Za-z0-9_]")
# Matches at an offset that is inside a token such as `sk-4f9a.b2`.
_INSIDE_TOKEN = re.compile(
    "(?<=[A-Za-z0-9])(?=[-_.+/]?[A-Za-z0-9])|(?<=[A-Za-z0-9][-_.+/])(?=[A-Za-z0-9])"
)
_INSIDE_RUN = re.compile("(?<=[A-Za-z0-9])(?=[A-Za-z0-9])")
_MARKER_AFTER = re.compile(r"\s{,2}[\[(]?(?:…|\.\.\.|\*\*\*|(?i:(?:output |line )?truncated))")
_MARKER_BEFORE = re.compile(r"(?:…|\.\.\.|\*\*\*|truncated|omitted)[\])]?\s{,2}\Z")
# `12: `, `Line 12: `, `src/a.py:12:`, `a.pem:`, `> `, `+`, `# ` or indentation.
_LINE_PREFIX = re.compile(r"\W*+(?:(?:Line |.*[:-])?[0-9]++\W*+|\S+:\s*+)?")


class Span(NamedTuple):
    start: int
    end: int
    # False for a part of a line, which a mistyped secret can also match.
    is_conclusive: bool = True


class _Line:
    def __init__(self, text: str) -> None:
        self.text = text
        assignment = _ASSIGNED_NAME.match(text)
        is_named = assignment and not any(_find_random_runs(assignment[1]))
        self.value_start = assignment.end() if assignment and is_named else 0
        self._cumulative_weights = [0, *accumulate(self._compute_weights())]
        is_credential = self.value_start and _CREDENTIAL_NAME.search(text, 0, self.value_start)
        self.is_distinctive = bool(is_credential) or (
            self.get_weight(0, len(text)) >= MIN_LINE_WEIGHT and len(set(text)) > 3
        )

    def get_weight(self, start: int, end: int) -> int:
        return self._cumulative_weights[end] - self._cumulative_weights[start]

    def _compute_weights(self) -> list[int]:
        runs = list(_find_random_runs(self.text))
        # In a URL with a key, only the key is distinctive.
        has_key = sum(len(run[0]) for run in runs) >= MIN_FRAGMENT_CHARS
        weights = [
            0 if has_key or not character.isalnum() else len(character.encode())
            for character in self.text
        ]
        for run in runs:
            weights[run.start() : run.end()] = [RANDOM_WEIGHT] * len(run[0])
            if word := _NUMBERED_WORD.fullmatch(run[0]):  # `password123` must not match `password`
                weights[run.start() : run.start() + word.end(1)] = [1] * word.end(1)
        for chunk in _BASE64_CHUNK.finditer(self.text):
            # `+` and `/` split base64 into runs that are too short to look random.
            if weights[chunk.start() : chunk.end()].count(RANDOM_WEIGHT) * 2 > len(chunk[0]):
                masked = _PATH_SEGMENT.sub(lambda segment: " " * len(segment[0]), chunk[0])
                weights[chunk.start() : chunk.end()] = [RANDOM_WEIGHT * (c != " ") for c in masked]
        for boundary in _PEM_BOUNDARY.finditer(self.text):
            weights[boundary.start() : boundary.end()] = [0] * len(boundary[0])
        weights[: self.value_start] = [0] * self.value_start
        return weights


def _find_random_runs(text: str) -> Iterator[re.Match[str]]:
    runs = _ALPHANUMERIC_RUN.finditer(text)
    return (run for run in runs if not _ORDINARY_RUN.fullmatch(run[0]))


def is_identifier(secret: str) -> bool:
    """Return whether `secret` could also be a JSON key or a constant of the log format."""
    return bool(_IDENTIFIER.fullmatch(secret)) and not any(_find_random_runs(secret))


class SecretPattern:
    """Matches one `secret`, which must contain a non-whitespace character."""

    def __init__(self, secret: str) -> None:
        self._lines = [_Line(line.strip()) for line in secret.splitlines() if line.strip()]
        self._is_short_word = bool(_SHORT_WORD.fullmatch(secret))
        line_counts = Counter(line.text for line in self._lines)
        self._anchor_index = min(
            range(len(self._lines)),
            key=lambda index: (line_counts[self._lines[index].text], -len(self._lines[index].text)),
        )
        self._ngrams: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for index, line in enumerate(self._lines):
            for offset in range(len(line.text) - NGRAM_CHARS + 1):
                locations = self._ngrams[line.text[offset : offset + NGRAM_CHARS]]
                if len(locations) < MAX_OFFSETS_PER_NGRAM:
                    locations.append((index, offset))
        self._short_line_indexes = {
            line.text: index
            for index, line in enumerate(self._lines)
            if line.is_distinctive and len(line.text) < MIN_FRAGMENT_CHARS
        }

    def find_spans(self, text: str) -> Iterator[Span]:
        """Yield the matches in `text`, in no order. They may overlap."""
        yield from self._find_line(text, self._anchor_index)
        for index in self._short_line_indexes.values():
            yield from self._find_line(text, index)
        yield from self._find_fragments(text)

    def _find_line(self, text: str, index: int) -> Iterator[Span]:
        """Find line `index` within the whole secret, or alone if it is distinctive."""
        line, end = self._lines[index], 0
        while (start := text.find(line.text, end)) >= 0:
            end = start + len(line.text)
            if self._is_short_word and (
                _WORD_CHARACTER.match(text, end)
                or (start and _WORD_CHARACTER.match(text, start - 1))
            ):
                continue
            previous_spans = list(self._find_previous_lines(text, index, start))
            next_spans = list(self._find_next_lines(text, index, end))
            if line.is_distinctive or len(previous_spans) + len(next_spans) + 1 == len(self._lines):
                yield from (*previous_spans, Span(start, end), *next_spans)
                end = next_spans[-1].end if next_spans else end

    def _find_fragments(self, text: str) -> Iterator[Span]:
        ngrams, resume_offset = self._ngrams, 0
        offsets = range(0, len(text) - NGRAM_CHARS + 1, STRIDE)
        for offset in [n for n in offsets if text[n : n + NGRAM_CHARS] in ngrams]:
            if offset < resume_offset:
                continue
            for index, line_offset in ngrams[text[offset : offset + NGRAM_CHARS]]:
                line, shift = self._lines[index], offset - line_offset
                start, end = _extend_match(text, line.text, line_offset, shift)
                resume_offset = max(resume_offset, end - NGRAM_CHARS)
                if span := _select_fragment(text, line, start, end, shift):
                    yield span
                    if span.start == shift:
                        yield from self._find_previous_lines(text, index, span.start)
                    if span.end == shift + len(line.text):
                        for next_span in self._find_next_lines(text, index, span.end):
                            resume_offset = max(resume_offset, next_span.end - NGRAM_CHARS)
                            yield next_span

    def _find_next_lines(self, text: str, index: int, end: int) -> Iterator[Span]:
        """Yield the lines after line `index`, which ends at `end`, while `text` has them."""
        for next_index in range(index + 1, len(self._lines)):
            line = self._lines[next_index].text
            start = text.find(line, end, end + MAX_GAP_CHARS + len(line))
            if start < 0 or not _is_line_gap(text[end:start]):
                return
            yield Span(end if text[end:start].isspace() else start, start + len(line))
            end = start + len(line)

    def _find_previous_lines(self, text: str, index: int, start: int) -> Iterator[Span]:
        for previous_index in range(index - 1, -1, -1):
            line = self._lines[previous_index].text
            line_start = text.rfind(line, max(0, start - MAX_GAP_CHARS - len(line)), start)
            end = line_start + len(line)
            if line_start < 0 or not _is_line_gap(text[end:start]):
                return
            yield Span(line_start, start if text[end:start].isspace() else end)
            start = line_start


def _is_line_gap(gap: str) -> bool:
    """Return whether `gap` is only a line break and the line prefixes that tools add."""
    suffix, *prefixes = gap.split("\n")
    if not prefixes:
        return not gap.strip()
    return not any(map(str.isalnum, suffix)) and all(map(_LINE_PREFIX.fullmatch, prefixes))


def _extend_match(text: str, line: str, line_offset: int, shift: int) -> tuple[int, int]:
    """Return the longest span of `text` around an n-gram that equals `line` at offset `shift`."""
    start, end = line_offset + shift, line_offset + shift + NGRAM_CHARS
    min_start, max_end = max(0, shift), min(len(text), shift + len(line))
    while start > min_start and text[start - 1] == line[start - 1 - shift]:
        start -= 1
    while end < max_end and text[end] == line[end - shift]:
        end += 1
    return start, end


def _select_fragment(text: str, line: _Line, start: int, end: int, shift: int) -> Span | None:
    """Return the part of `text[start:end]`, a substring of `line`, that is to be removed."""
    if end - start < MIN_FRAGMENT_CHARS:
        return None
    is_prefix, is_suffix = start == shift, end == shift + len(line.text)
    if is_prefix and is_suffix:
        return Span(start, end) if line.is_distinctive else None
    if line.get_weight(start - shift, end - shift) >= MIN_EMBEDDED_WEIGHT:
        return Span(start, end, is_conclusive=is_prefix and bool(_MARKER_AFTER.match(text, end)))
    has_partial_token = _has_partial_token(text, start, end, is_prefix, is_suffix)
    while not is_prefix and start < end and _is_token_part(text, start, start):
        start += 1
    while not is_suffix and start < end and _is_token_part(text, end, end - 1):
        end -= 1
    weight = line.get_weight(start - shift, end - shift)
    is_distinctive = weight >= MIN_FRAGMENT_WEIGHT and len(set(text[start:end])) > 3
    if is_distinctive or (not has_partial_token and _is_truncation(text, line, start, end, shift)):
        return Span(start, end, is_conclusive=False)
    return None


def _has_partial_token(text: str, start: int, end: int, is_prefix: bool, is_suffix: bool) -> bool:
    """Return whether `text` has another token where the fragment stops matching."""
    return (not is_prefix and start > 0 and bool(_ALPHANUMERIC_RUN.fullmatch(text[start - 1]))) or (
        not is_suffix and bool(_ALPHANUMERIC_RUN.match(text, end, end + 1))
    )


def _is_token_part(text: str, boundary: int, edge_index: int) -> bool:
    """Return whether a span with this `boundary` splits a token, or has whitespace at its edge."""
    return text[edge_index].isspace() or bool(_INSIDE_TOKEN.match(text, boundary))


def _is_truncation(text: str, line: _Line, start: int, end: int, shift: int) -> bool:
    """Return whether `text[start:end]` is one end of `line`, and is evidently truncated."""
    if start == shift:
        truncation_offset = end - shift
        has_marker = bool(_MARKER_AFTER.match(text, end))
        if truncation_offset <= line.value_start + 1:
            return False
    elif end == shift + len(line.text):
        truncation_offset = start - shift
        has_marker = bool(_MARKER_BEFORE.search(text, max(0, start - 16), start))
    else:
        return False
    fragment = text[start:end]
    splits_run = bool(_INSIDE_RUN.match(line.text, truncation_offset))
    if has_marker:
        return splits_run or len(fragment.encode(errors="replace")) > MIN_TRUNCATED_CHARS + 1
    is_prose = " " in fragment or bool(_WORD.fullmatch(fragment))
    return splits_run and len(fragment) >= MIN_TRUNCATED_CHARS and not is_prose
