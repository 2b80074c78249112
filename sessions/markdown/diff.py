"""Diff two texts: by word for prose, by line for code."""

import html
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from rapidfuzz.distance import Indel, Postfix, Prefix

# An exact comparison needs one bit for each pair of tokens, so this is about 12 MB.
_MAX_TOKEN_PAIRS = 100_000_000
_MAX_WORD_DIFF_CHARS = 20_000

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
_WORD = re.compile(rf"[^\W{_CJK}]+|\s+|.", re.DOTALL)
_SENTENCE = re.compile(r"[^\n.。!！?？]*+[\n.。!！?？]+|.+", re.DOTALL)
_GAP_HTML = '<span class="gap">…</span>'

Sign = Literal["+", "-", " ", "…"]
_Run = tuple[bool, list[str], list[str]]  # is_unchanged, old_tokens, new_tokens


@dataclass(frozen=True, slots=True)
class DiffLine:
    sign: Sign
    text: str
    old_number: int | None
    new_number: int | None


def render_prose_diff(old: str, new: str, context: int = 120) -> str:
    """Return the diff as escaped HTML, with `context` unchanged characters around each change."""
    runs = _merge_runs(_join_changed_phrases(_merge_runs(_diff_prose(old, new))))
    output: list[str] = []
    for index, (is_unchanged, old_tokens, new_tokens) in enumerate(runs):
        before, after = "".join(old_tokens), "".join(new_tokens)
        if not is_unchanged:
            output.append(f"<del>{html.escape(before)}</del>" if before else "")
            output.append(f"<ins>{html.escape(after)}</ins>" if after else "")
            continue
        head_size, tail_size = _get_context_sizes(index, len(runs), context)
        if len(before) > head_size + tail_size:
            output += (
                html.escape(before[:head_size]),
                _GAP_HTML,
                html.escape(before[len(before) - tail_size :]),
            )
        else:
            output.append(html.escape(before))
    return "".join(output)


def compute_line_diff(
    old: str, new: str, context: int = 3, first_line_number: int = 1
) -> list[DiffLine]:
    """Return a unified diff, or [] if no line differs. A "…" line replaces omitted context."""
    runs = _merge_runs(_diff_tokens(_split_lines(old), _split_lines(new)))
    if all(is_unchanged for is_unchanged, _, _ in runs):
        return []
    output: list[DiffLine] = []
    old_number = new_number = first_line_number
    for index, (is_unchanged, before, after) in enumerate(runs):
        if is_unchanged:
            output += _build_context_lines(
                before, old_number, new_number, *_get_context_sizes(index, len(runs), context)
            )
        else:
            output += (DiffLine("-", line, n, None) for n, line in enumerate(before, old_number))
            output += (DiffLine("+", line, None, n) for n, line in enumerate(after, new_number))
        old_number += len(before)
        new_number += len(after)
    return output


def _split_lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _get_context_sizes(index: int, run_count: int, context: int) -> tuple[int, int]:
    """Return the head and tail sizes to show of the unchanged run at `index`.

    An end that is not adjacent to a change gets 0, unless this is the only run.
    """
    if run_count == 1:
        return context, context
    return context if index > 0 else 0, context if index < run_count - 1 else 0


def _build_context_lines(
    lines: list[str], old_number: int, new_number: int, head_size: int, tail_size: int
) -> list[DiffLine]:
    def build_lines(start: int, end: int) -> list[DiffLine]:
        return [DiffLine(" ", lines[n], old_number + n, new_number + n) for n in range(start, end)]

    if len(lines) <= head_size + tail_size:
        return build_lines(0, len(lines))
    return [
        *build_lines(0, head_size),
        DiffLine("…", "", None, None),
        *build_lines(len(lines) - tail_size, len(lines)),
    ]


def _diff_prose(old: str, new: str) -> Iterator[_Run]:
    """Diff by word. Above `_MAX_WORD_DIFF_CHARS`, diff by sentence, then changed ones by word."""
    if len(old) + len(new) <= _MAX_WORD_DIFF_CHARS:
        yield from _diff_tokens(_WORD.findall(old), _WORD.findall(new))
        return
    for is_unchanged, before, after in _merge_runs(
        _diff_tokens(_SENTENCE.findall(old), _SENTENCE.findall(new))
    ):
        if is_unchanged or not before or not after:
            yield is_unchanged, before, after
        else:
            yield from _diff_tokens(_WORD.findall("".join(before)), _WORD.findall("".join(after)))


def _join_changed_phrases(runs: list[_Run]) -> Iterator[_Run]:
    """Mark a space between two changed runs as changed, so old and new words do not alternate."""
    for index, (is_unchanged, before, after) in enumerate(runs):
        is_separator = 0 < index < len(runs) - 1 and before == [" "]
        yield is_unchanged and not is_separator, before, after


def _merge_runs(runs: Iterator[_Run]) -> list[_Run]:
    merged_runs: list[_Run] = []
    nonempty_runs = (run for run in runs if run[1] or run[2])
    for is_unchanged, group in groupby(nonempty_runs, key=lambda run: run[0]):
        old: list[str] = []
        new: list[str] = []
        for _, before, after in group:
            old += before
            new += after
        merged_runs.append((is_unchanged, old, new))
    return merged_runs


def _diff_tokens(old: list[str], new: list[str], *, can_split: bool = True) -> Iterator[_Run]:
    head_size = Prefix.similarity(old, new)
    yield True, old[:head_size], new[:head_size]
    old, new = old[head_size:], new[head_size:]
    tail_size = Postfix.similarity(old, new)
    suffix = old[len(old) - tail_size :]
    old, new = old[: len(old) - tail_size], new[: len(new) - tail_size]
    if len(old) * len(new) <= _MAX_TOKEN_PAIRS:
        for tag, old_start, old_end, new_start, new_end in Indel.opcodes(old, new).as_list():
            yield tag == "equal", old[old_start:old_end], new[new_start:new_end]
    elif can_split:
        old_start = new_start = 0
        for old_end, new_end in [*_find_unique_matches(old, new), (len(old), len(new))]:
            before, after = old[old_start:old_end], new[new_start:new_end]
            if before == after:
                yield True, before, after
            else:
                yield from _diff_tokens(before, after, can_split=False)
            old_start, new_start = old_end, new_end
    else:
        yield False, old, new
    yield True, suffix, suffix


def _find_unique_matches(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Return index pairs of the longest common subsequence of tokens unique in `old` and `new`."""
    old_counts, new_counts = Counter(old), Counter(new)
    new_indexes = {token: index for index, token in enumerate(new) if new_counts[token] == 1}
    pairs = [
        (index, new_indexes[token])
        for index, token in enumerate(old)
        if old_counts[token] == 1 and token in new_indexes
    ]
    # The longest increasing subsequence, by patience sorting.
    pile_tops: list[int] = []
    piles: list[int] = []
    for _, new_index in pairs:
        pile = bisect_left(pile_tops, new_index)
        pile_tops[pile : pile + 1] = [new_index]
        piles.append(pile)
    subsequence: list[tuple[int, int]] = []
    for pair, pile in zip(reversed(pairs), reversed(piles), strict=True):
        if pile == len(pile_tops) - 1 - len(subsequence):
            subsequence.append(pair)
    return subsequence[::-1]
