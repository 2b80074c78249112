"""Decodes the escape sequences in tool output, one level at a time, and maps offsets back."""

import html
import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import unquote

MAX_DEPTH = 12  # at this depth, JSON spells one line break with 2,048 backslashes

_ESCAPE = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    r"|\\u[0-9a-fA-F]{4}|\\[nrt]|\\[!-/:-@\[-`{-~]"
    r"|%[0-7][0-9A-Fa-f]|%[C-Fc-f][0-9A-Fa-f](?:%[89ABab][0-9A-Fa-f]){1,3}"
    r"|&(?:amp|lt|gt|quot|apos|#[0-9]{2,6}|#x[0-9a-fA-F]{2,5});"
    r"|\x1b\[[0-9;]{0,20}[mK]"
)
_CONTROL_CHARACTERS = frozendict(n="\n", r="\r", t="\t")


@dataclass(slots=True)
class DecodedText:
    """`text` is the text of `source` with one level of escapes decoded."""

    text: str
    source: DecodedText | None = None
    ends: list[int] = field(default_factory=list)  # of each decoded escape, in `text`
    shifts: list[int] = field(default_factory=lambda: [0])  # length removed by the first N escapes

    def map_span(self, start: int, end: int) -> tuple[int, int]:
        """Return the offsets in the original text of `text[start:end]`."""
        if self.source is None:
            return start, end
        start_shift = self.shifts[bisect_right(self.ends, start)]
        end_shift = self.shifts[bisect_right(self.ends, end)]
        return self.source.map_span(start + start_shift, end + end_shift)


def has_escape(text: str) -> bool:
    return _ESCAPE.search(text) is not None


def iter_decodings(text: str) -> Iterator[DecodedText]:
    """Yield `text`, then each further decoding of JSON, shell, URL, HTML and colour escapes."""
    decoded_text = DecodedText(text)
    for _ in range(MAX_DEPTH):
        yield decoded_text
        if not has_escape(decoded_text.text):
            return
        decoded_text = _decode_level(decoded_text)
    yield decoded_text


def _decode_level(source: DecodedText) -> DecodedText:
    decoded = DecodedText("", source)

    def decode_match(match: re.Match[str]) -> str:
        replacement = _decode_escape(match[0])
        decoded.shifts.append(decoded.shifts[-1] + len(match[0]) - len(replacement))
        decoded.ends.append(match.end() - decoded.shifts[-1])
        return replacement

    decoded.text = _ESCAPE.sub(decode_match, source.text)
    return decoded


@lru_cache(maxsize=1024)
def _decode_escape(escape: str) -> str:
    match escape[0]:
        case "\\" if len(escape) == 2:
            return _CONTROL_CHARACTERS.get(escape[1], escape[1])
        case "\\":
            return str(json.loads(f'"{escape}"'))
        case "%":
            return unquote(escape)
        case "&":
            return html.unescape(escape)
    return ""
