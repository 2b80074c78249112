"""Finds the citation markers of a parsed reply, and the sentence that each one is part of."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from config.core.sentences import PLACEHOLDER, find_sentences

# Bracketed numbers, lists and ranges. `find_markers` decides which of them are citations.
MARKER_PATTERN = r"[\[［【][0-9]{1,6}(?: ?[-–~,;，；、] ?[0-9]{1,6}){0,15}[\]］】]"
MAX_NUMBER = 99  # [404] and [2020-2024] are not citations
MAX_RANGE_LENGTH = 16
MAX_IDENTIFIER_CHARS = 40

_PART = re.compile(r"([0-9]+)(?: ?[-–~] ?([0-9]+))?")
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*+(?<!\.)(?=(?:\[\w+\])*\Z)", re.ASCII)
_CODE_IDENTIFIER = re.compile(r"_|\b[a-z]{2,}[A-Z]|[a-z]{2}\.[a-z]{2}")
_CODE_SUFFIX = re.compile(r"\.[a-z_]|\([a-z)]| ?=")
_FOLLOWING_WORD = re.compile(r" ?\w")
_SUBSCRIPTED_NAME = re.compile(r"(?<![\w.])([A-Za-z_][\w.]*+)(?:\[[0-9]+\])*\[(?:0|-1|[a-z])\]")
_INLINE_KINDS = frozenset({"Emphasis", "Strong", "Strikethrough", "Code", "Link", "Image"})

type Nodes = Sequence[tuple[str, int, int, Any]]


class MarkerPart(NamedTuple):
    """One number or range of a marker. `prefix` is the bracket or separator before it."""

    prefix: str
    text: str
    numbers: range


class Claim(NamedTuple):
    """A sentence as plain text without markers, and all the numbers that it cites."""

    text: str
    numbers: frozenset[int]


@dataclass(frozen=True, slots=True)
class Marker:
    text: str
    parts: tuple[MarkerPart, ...]
    claim: Claim
    can_be_subscript: bool  # as in items[3]: a citation only if a source has that number

    def render_parts(self, render_part: Callable[[str, range], str | None]) -> str | None:
        """Return HTML with the same visible text, or None if `render_part` returns only None.

        `render_part(label, numbers)` returns the HTML of one part. Neither `label` nor the
        punctuation between the parts can contain a character that needs escaping.
        """
        if len(self.parts) == 1:
            return render_part(self.text, self.parts[0].numbers)
        fragments = [render_part(part.text, part.numbers) for part in self.parts]
        if not any(fragments):
            return None
        markup = "".join(
            part.prefix + (fragment or part.text)
            for part, fragment in zip(self.parts, fragments, strict=True)
        )
        return f'<span class="marker-group">{markup}{self.text[-1]}</span>'


def find_markers(source: str, nodes: Nodes) -> dict[int, Marker]:
    """Return the citations among the "marker" `nodes` of `source`, by start offset."""
    candidates = {
        (start, end): parts
        for kind, start, end, _ in nodes
        if kind == "marker" and (parts := _parse_parts(source[start:end]))
    }
    if not candidates:
        return {}
    subscripted_names = set(_SUBSCRIPTED_NAME.findall(source))
    url_ends = {end for kind, _, end, _ in nodes if kind == "url"}
    has_spaced_marker = any(source[start - 1 : start] == " " for start, _ in candidates)
    citations: dict[int, tuple[tuple[MarkerPart, ...], bool]] = {}
    for (start, end), parts in candidates.items():
        subscript_score = 0  # 1 is ambiguous, and 2 is a subscript
        name = _IDENTIFIER.search(source, max(start - MAX_IDENTIFIER_CHARS, 0), start)
        if name and name.end() not in url_ends:
            is_code = _CODE_IDENTIFIER.search(name[0].strip("_")) or _CODE_SUFFIX.match(source, end)
            if is_code or name[0] in subscripted_names:
                continue
            subscript_score = has_spaced_marker + bool(_FOLLOWING_WORD.match(source, end))
        if subscript_score < 2:
            citations[start] = parts, subscript_score == 1

    text, marker_ranges = _extract_prose(source, nodes, citations)
    remaining_ranges, markers = iter(marker_ranges), {}
    for sentence_start, sentence_end in find_sentences(text):
        sentence = text[sentence_start:sentence_end]
        if ranges := list(islice(remaining_ranges, sentence.count(PLACEHOLDER))):
            numbers = (
                n for start, _ in ranges for part in citations[start][0] for n in part.numbers
            )
            claim = Claim(" ".join(sentence.replace(PLACEHOLDER, " ").split()), frozenset(numbers))
            for start, end in ranges:
                parts, can_be_subscript = citations[start]
                markers[start] = Marker(source[start:end], parts, claim, can_be_subscript)
    return markers


def _parse_parts(text: str) -> tuple[MarkerPart, ...]:
    """Return the parts of the marker `text`, or () if its numbers cannot be those of sources."""
    parts, offset = [], 0
    for match in _PART.finditer(text):
        numbers = range(int(match[1]), int(match[2] or match[1]) + 1)
        is_in_range = 0 < len(numbers) <= MAX_RANGE_LENGTH and numbers[-1] <= MAX_NUMBER
        if not is_in_range or match[1].startswith("0"):
            return ()
        parts.append(MarkerPart(text[offset : match.start()], match[0], numbers))
        offset = match.end()
    return tuple(parts)


def _extract_prose(
    source: str, nodes: Nodes, citations: dict[int, Any]
) -> tuple[str, list[tuple[int, int]]]:
    """Return the text with a line for each block or table row, and the ranges of its markers.

    In the text, each marker is one PLACEHOLDER.
    """
    fragments: list[str] = []
    marker_ranges: list[tuple[int, int]] = []
    open_kinds: list[str] = []
    for kind, start, end, detail in nodes:
        if kind == "marker" and start in citations:
            fragments.append(PLACEHOLDER)
            marker_ranges.append((start, end))
        elif kind in ("text", "atom"):
            text = detail if kind == "atom" else source[start:end]
            fragments.append(text.replace(PLACEHOLDER, " "))
        elif kind in ("marker", "url", "formula", "html"):
            fragments.append("\n" if detail == "<br>" else " ")
        else:
            if kind == "close":
                kind = open_kinds.pop()
            else:
                open_kinds.append(kind)
            if kind not in _INLINE_KINDS:
                fragments.append(" | " if kind == "TableCell" else "\n\n")
    return "".join(fragments), marker_ranges
