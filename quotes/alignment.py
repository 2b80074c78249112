"""Finds the lines of a file that an edited snapshot has become.

Lines of the snapshot and of its recorded context vote for positions in the file. Each of the best
positions is extended in both directions by a longest common subsequence of whole lines, and the
ends that have no equal line are matched by similarity. Blank lines take no part.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rapidfuzz import fuzz
from rapidfuzz.distance import LCSseq

from quotes.origins import FILE_END, FILE_START, Excerpt, compute_checksum

_MAX_ALIGNED_LINES = 400  # of longer code, only the two ends are aligned
_MAX_INSERTED_LINES = 2000
_MAX_VOTES_PER_LINE = 20
_MAX_ANCHOR_COUNT = 4
_MAX_FUZZY_LINES = 20
_MAX_FUZZY_CHARS = 300
_MIN_SIMILARITY = 0.7
_MIN_CODE_SHARE = 0.3
# The number of inserted lines that one matching line justifies.
_UNIQUE_LINE_WEIGHT, _REPEATED_LINE_WEIGHT = 100, 20

type _Pair = tuple[int, int]  # an index in the pattern, and one in the file


def align_code(
    code_lines: Sequence[str], file_lines: Sequence[str], excerpt: Excerpt
) -> range | None:
    """Return the indexes in `file_lines` that correspond to `code_lines`, or None if none do.

    The range is empty if the code was removed from between its adjacent lines.
    """
    if len(code_lines) <= _MAX_ALIGNED_LINES:
        return _Aligner(code_lines, file_lines, excerpt).find_range()
    line_count = _MAX_ALIGNED_LINES // 2
    tail_index = excerpt.start_index + len(code_lines) - line_count
    head_excerpt = excerpt.model_copy(update={"checksums_after": (), "omitted_suffix": None})
    tail_excerpt = excerpt.model_copy(
        update={"checksums_before": (), "omitted_prefix": None, "start_index": tail_index}
    )
    head = _Aligner(code_lines[:line_count], file_lines, head_excerpt).find_range()
    tail = _Aligner(code_lines[-line_count:], file_lines, tail_excerpt).find_range()
    if head and tail and head.start < tail.stop:
        return range(head.start, tail.stop)
    if head:
        return range(head.start, min(head.start + len(code_lines), len(file_lines)))
    return range(max(tail.stop - len(code_lines), 0), tail.stop) if tail else None


def _get_key(line: str) -> str:
    """Return `line` without indentation, unless only that distinguishes it, as with a brace."""
    stripped_line = line.lstrip()
    return stripped_line if len(stripped_line) > 3 else line


def _is_parallel(first: _Pair, second: _Pair) -> bool:
    return first[1] - first[0] == second[1] - second[0]


@dataclass(frozen=True, slots=True)
class _Candidate:
    score: float
    start: int
    stop: int


class _Aligner:
    """Aligns a pattern, which is the code between its context lines, with the non-blank lines."""

    def __init__(
        self, code_lines: Sequence[str], file_lines: Sequence[str], excerpt: Excerpt
    ) -> None:
        line_indexes = [index for index, line in enumerate(file_lines) if line]
        self._line_indexes = [-1, *line_indexes, len(file_lines)]
        lines = [FILE_START, *(file_lines[index] for index in line_indexes), FILE_END]
        self._keys = list(map(_get_key, lines))
        self._positions: defaultdict[str, list[int]] = defaultdict(list)
        for position, key in enumerate(self._keys):
            self._positions[key].append(position)
        self._expected_position = bisect_left(self._line_indexes, excerpt.start_index)
        code = [_get_key(line) for line in code_lines if line]
        checksums = list(map(compute_checksum, lines))
        before = self._resolve_context(checksums, excerpt.checksums_before[::-1])
        self._pattern = [*before, *code, *self._resolve_context(checksums, excerpt.checksums_after)]
        self._code = range(len(before), len(before) + len(code))
        self._partial_indexes = {self._code.start} if excerpt.omitted_prefix else set()
        self._partial_indexes |= {self._code.stop - 1} if excerpt.omitted_suffix else set()
        # A partial line that equals a whole line of the file does so by coincidence.
        self._whole_lines = [
            "" if index in self._partial_indexes else key for index, key in enumerate(self._pattern)
        ]
        # Only the context distinguishes the copies of code that occurs twice.
        self._context_weight = 0.6 if excerpt.is_unique else 3

    def find_range(self) -> range | None:
        if not self._code:
            return None
        alignments = [self._extend_anchor(anchor) for anchor in self._find_anchors()]
        candidates = [
            candidate for pairs in alignments if (candidate := self._build_candidate(pairs))
        ]
        if not candidates and (anchor := self._find_similar_pair(range(1, len(self._keys) - 1))):
            candidates = list(filter(None, [self._build_candidate(self._extend_anchor(anchor))]))
        if not candidates:
            return None
        best = max(candidates, key=lambda item: (item.score, -self._get_distance(item.start)))
        start_index = self._line_indexes[best.start]
        is_empty = best.start == best.stop
        return range(
            start_index, start_index if is_empty else self._line_indexes[best.stop - 1] + 1
        )

    def _get_distance(self, position: int) -> int:
        return abs(position - self._expected_position)

    def _resolve_context(self, checksums: Sequence[int], expected: Sequence[int]) -> list[str]:
        """Return the key of the nearest line with each `expected` checksum, or "" if none has."""
        keys = []
        for checksum in expected:
            positions = (index for index, value in enumerate(checksums) if value == checksum)
            position = min(positions, key=self._get_distance, default=None)
            keys.append("" if position is None else self._keys[position])
        return keys

    def _find_anchors(self) -> Iterator[_Pair]:
        """Yield a pair on each of the diagonals that have the most votes of code or of context."""
        context = [index for index in range(len(self._pattern)) if index not in self._code]
        for indexes in (self._code, context):
            votes: defaultdict[int, float] = defaultdict(float)
            anchors: dict[int, tuple[int, _Pair]] = {}
            for index in indexes:
                positions = self._positions.get(self._whole_lines[index], [])
                middle = bisect_left(positions, self._expected_position + index - self._code.start)
                start = max(0, middle - _MAX_VOTES_PER_LINE // 2)
                for position in positions[start : start + _MAX_VOTES_PER_LINE]:
                    diagonal, anchor = position - index, (len(positions), (index, position))
                    votes[diagonal] += 1 / len(positions)
                    anchors[diagonal] = min(anchors.get(diagonal, anchor), anchor)
            ranking = sorted(
                (-count, self._get_distance(diagonal + self._code.start), diagonal)
                for diagonal, count in votes.items()
            )
            yield from (anchors[diagonal][1] for *_, diagonal in ranking[:_MAX_ANCHOR_COUNT])

    def _extend_anchor(self, anchor: _Pair) -> list[_Pair]:
        index, position = anchor
        window_size = len(self._pattern) + _MAX_INSERTED_LINES
        before = self._match_prefix(
            self._whole_lines[:index][::-1],
            self._keys[max(0, position - window_size) : position][::-1],
        )
        after = self._match_prefix(
            self._whole_lines[index + 1 :], self._keys[position + 1 : position + 1 + window_size]
        )
        return [
            *((index - 1 - i, position - 1 - j) for i, j in reversed(before)),
            anchor,
            *((index + 1 + i, position + 1 + j) for i, j in after),
        ]

    def _match_prefix(self, pattern: list[str], keys: list[str]) -> list[_Pair]:
        """Return the equal lines of `pattern` and of the start of `keys`, without distant ones."""
        match_count = LCSseq.similarity(pattern, keys)
        length = bisect_left(
            range(len(keys)), match_count, key=lambda end: LCSseq.similarity(pattern, keys[:end])
        )
        pairs = [
            (block.a + offset, block.b + offset)
            for block in LCSseq.editops(pattern, keys[:length]).as_matching_blocks()
            for offset in range(block.size)
        ]
        total_weight = best_score = best_count = 0
        for count, (index, position) in enumerate(pairs, 1):
            is_unique = len(self._positions[pattern[index]]) == 1
            total_weight += _UNIQUE_LINE_WEIGHT if is_unique else _REPEATED_LINE_WEIGHT
            if total_weight - position > best_score:
                best_score, best_count = total_weight - position, count
        return pairs[:best_count]

    def _build_candidate(self, pairs: list[_Pair]) -> _Candidate | None:
        code = self._code
        code_pairs = [pair for pair in pairs if pair[0] in code]
        before = max((pair for pair in pairs if pair[0] < code.start), default=None)
        after = min((pair for pair in pairs if pair[0] >= code.stop), default=None)
        context_score = self._context_weight * self._get_context_share(pairs)
        # If the line count is unchanged up to a context line, the lines between were edited in place.
        if (
            before
            and (inner := code_pairs[0] if code_pairs else after)
            and _is_parallel(before, inner)
        ):
            before = (code.start - 1, before[1] + code.start - 1 - before[0])
        if (
            after
            and (inner := code_pairs[-1] if code_pairs else before)
            and _is_parallel(after, inner)
        ):
            after = (code.stop, after[1] + code.stop - after[0])
        if not code_pairs:
            if not before or not after:
                return None
            gap = range(before[1] + 1, after[1])
            if pair := self._find_similar_pair(gap):
                code_pairs = [pair]
            elif not gap or (before[0] + 1, after[0]) == (code.start, code.stop):
                is_plausible = len(gap) <= 2 * len(code) + _MAX_FUZZY_LINES
                return _Candidate(context_score, gap.start, gap.stop) if is_plausible else None
            else:
                return None
        start, first_pairs = self._find_edge(code_pairs[0], code.start, before, -1)
        end, last_pairs = self._find_edge(code_pairs[-1], code.stop - 1, after, 1)
        edited_pairs = [
            (first[0] + offset, first[1] + offset)
            for first, second in pairwise(code_pairs)
            if _is_parallel(first, second)
            for offset in range(1, second[0] - first[0])
        ]
        matched_chars = sum(
            len(self._pattern[index]) * self._get_similarity(index, position)
            for index, position in (*first_pairs, *code_pairs, *edited_pairs, *last_pairs)
        )
        code_share = matched_chars / sum(len(self._pattern[index]) for index in code)
        if code_share < _MIN_CODE_SHARE and not (before and after):
            return None
        return _Candidate(code_share + context_score, start, end + 1)

    def _get_context_share(self, pairs: Sequence[_Pair]) -> float:
        """Return the share of context lines in `pairs`. One that is not adjacent counts half."""
        code_pairs = [pair for pair in pairs if pair[0] in self._code] or pairs
        weight = sum(
            1 if _is_parallel(pair, code_pairs[0 if pair[0] < self._code.start else -1]) else 0.5
            for pair in pairs
            if pair[0] not in self._code
        )
        return weight / max(1, len(self._pattern) - len(self._code))

    def _find_edge(
        self, pair: _Pair, edge_index: int, context_pair: _Pair | None, step: int
    ) -> tuple[int, list[_Pair]]:
        """Return the position of the code's end beyond `pair`, and the similar line found there."""
        index, position = pair
        unmatched_indexes = range(edge_index, index, -step)
        if not unmatched_indexes:
            return position, []
        limit = position + step * (len(unmatched_indexes) + _MAX_FUZZY_LINES + 1)
        limit = context_pair[1] if context_pair else min(max(limit, 0), len(self._keys) - 1)
        gap = range(position + step, limit, step)
        is_enclosed = bool(context_pair and context_pair[0] == edge_index + step)
        for unmatched_index in unmatched_indexes[:_MAX_FUZZY_LINES]:
            similarity, similar_position = max(
                ((self._get_similarity(unmatched_index, other), other) for other in gap),
                key=lambda item: (item[0], item[1] * (step if is_enclosed else -step)),
                default=(0, 0),
            )
            if similarity >= _MIN_SIMILARITY:
                return similar_position, [(unmatched_index, similar_position)]
            if is_enclosed:  # the outermost line was rewritten or removed
                break
        return limit - step if is_enclosed else position, []

    def _find_similar_pair(self, positions: range) -> _Pair | None:
        """Return the most similar pair of a long line of the code and a line at `positions`."""
        indexes = sorted(self._code, key=lambda index: -len(self._pattern[index]))[:3]
        similarity, _distance, pair = max(
            (
                (self._get_similarity(i, position), -self._get_distance(position), (i, position))
                for i in indexes
                for position in positions
            ),
            default=(0, 0, None),
        )
        return pair if similarity >= _MIN_SIMILARITY else None

    def _get_similarity(self, index: int, position: int) -> float:
        code_line, line = self._pattern[index].lstrip(), self._keys[position].lstrip()
        is_partial = index in self._partial_indexes and len(code_line) < len(line)
        scorer = fuzz.partial_ratio if is_partial else fuzz.ratio
        return scorer(code_line[:_MAX_FUZZY_CHARS], line[:_MAX_FUZZY_CHARS]) / 100
