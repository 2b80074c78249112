"""Splits English, Spanish and Chinese prose into sentences."""

import re
from collections.abc import Iterator

# The caller's replacement for a citation. After a terminator, it belongs to the ended sentence.
PLACEHOLDER = "\ufffc"

_SUFFIX = rf"[\"'”’»」』)）]*+(?:[ ]?{PLACEHOLDER})*+"
_BOUNDARY = re.compile(
    rf"[。！？]++{_SUFFIX}"
    rf"|(?<![.!?])[.!?]++{_SUFFIX}(?=\s++[^a-zà-ÿ]|[\u4e00-\u9fff])"
    r"|\n(?![ \t]*+[a-zà-ÿ])"  # a line that starts in lower case continues a wrapped sentence
)
_ABBREVIATION = re.compile(
    r"(?:\b(?:[A-Z]|Mrs?|Ms|Dra?|Sra?|St|No|Inc|Ltd|EE|UU|e\.g|i\.e|vs"
    r"|(?i:approx|aprox|art|fig|núm|pág|avda|tel|jan|feb|apr|jun|jul|aug|sept?|oct|nov|dec|dic))"
    r"|\bMar|^[ \t]*[0-9]{1,2})\Z",
    re.MULTILINE,
)
_MAX_ABBREVIATION_CHARS = 8


def find_sentences(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end offset of each sentence of `text`, without surrounding whitespace."""
    ends = [match.end() for match in _BOUNDARY.finditer(text) if not _is_abbreviation(match)]
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        if sentence := text[start:end].lstrip():
            yield end - len(sentence), end - len(sentence) + len(sentence.rstrip())


def _is_abbreviation(boundary: re.Match[str]) -> bool:
    """Return whether `boundary` is the period of an abbreviation or of a list item's number."""
    end = boundary.start()
    start = max(end - _MAX_ABBREVIATION_CHARS, 0)
    return boundary[0] == "." and bool(_ABBREVIATION.search(boundary.string, start, end))
