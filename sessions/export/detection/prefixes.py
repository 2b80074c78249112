"""Find the offsets of many literal prefixes in one pass, and match patterns only there."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation


class PrefixSet:
    def __init__(self, prefixes: Iterable[str]) -> None:
        unique_prefixes = dict.fromkeys(prefixes)
        self._ascii_prefixes = [prefix for prefix in unique_prefixes if prefix.isascii()]
        self._other_prefixes = [prefix for prefix in unique_prefixes if not prefix.isascii()]
        self._automaton = BytesAhoCorasick(
            [prefix.encode() for prefix in self._ascii_prefixes], implementation=Implementation.DFA
        )

    def find_offsets(self, text: str) -> dict[str, list[int]]:
        """Return the ascending offsets in `text` of each prefix. An absent prefix maps to []."""
        offsets: dict[str, list[int]] = defaultdict(list)
        matches = self._automaton.find_matches_as_indexes(encode_ascii(text), overlapping=True)
        for index, start, _end in matches:
            offsets[self._ascii_prefixes[index]].append(start)
        for prefix in () if text.isascii() else self._other_prefixes:
            start = -1
            # A search for one character is much faster than one for a substring.
            while (start := text.find(prefix[0], start + 1)) >= 0:
                if text.startswith(prefix, start):
                    offsets[prefix].append(start)
        return offsets


def encode_ascii(text: str) -> bytes:
    """Return one byte for each character of `text`, so with the same offsets; "?" if not ASCII."""
    return text.encode("ascii", errors="replace")


def iterate_matches(
    pattern: re.Pattern[str], prefix_offsets: Iterable[int], text: str
) -> Iterator[re.Match[str]]:
    """Like `pattern.finditer(text)`, given the offsets of the prefix that `pattern` starts with."""
    end = 0
    for start in prefix_offsets:
        if start >= end and (match := pattern.match(text, start)):
            end = match.end()
            yield match
