"""Read the quoted or unquoted value that starts at an offset."""

import re
from typing import NamedTuple

from sessions.export.detection.values import MAX_SAMPLE_CHARS, Syntax

_QUOTED = re.compile(
    r"""(?:[bruNL@]|u8)?(?:"{3}|'{3})([^\n"']{1,4096}+)["']
    | (?:[bruNL@]|u8)?"((?:[^"\\\n]|\\.){0,4096}+)" | [bruN]?'((?:[^'\n]|''){0,4096}+)'
    | `([^`\n]{0,4096}+)` | [“‘「『]([^”’」』\n]{0,200}+)[”’」』] | &quot;([^&\n]{0,200}+)&quot;""",
    re.VERBOSE,
)
# Printable ASCII other than quotes. An escaped line break or quote ends the value.
_CHARACTER = r"""(?:[!#-&(-\[\]-_a-~À-ÿ]|(?<=\w\w)'(?=\w\w)|\\(?![nr"'\\]|u[0-9a-f]{4}))"""
_UNQUOTED = re.compile(rf"{_CHARACTER}{{1,{MAX_SAMPLE_CHARS}}}+")
_LONG_REMAINDER = re.compile(r"[\w.~+/=%-]*+", re.ASCII)
_CLOSING_BRACKETS = frozendict({")": "(", "]": "[", "}": "{", ">": "<"})


class Literal(NamedTuple):
    start: int
    value: str
    syntax: Syntax


def read_literal(text: str, offset: int, syntax: Syntax, terminator: str = "") -> Literal | None:
    """Return the value at `offset`. If unquoted, it has `syntax` and ends at regex `terminator`.

    An unquoted value is truncated to MAX_SAMPLE_CHARS; `get_literal_end` finds its true end.
    """
    if (match := _QUOTED.match(text, offset)) and match.lastindex:
        return Literal(match.start(match.lastindex), match[match.lastindex], Syntax.QUOTED)
    if text.startswith(('"', "'"), offset):  # truncated output lacks the closing quote
        offset, syntax = offset + 1, Syntax.CODE
    if not (match := _UNQUOTED.match(text, offset)):
        return None
    value = match[0]
    if terminator and (terminator_match := re.search(terminator, value)):
        value = value[: terminator_match.start()]
    if value.endswith("..."):  # an abbreviated value
        return None
    return Literal(offset, _strip_punctuation(value, syntax), syntax)


def strip_json_prefix(line: str) -> str:
    """Return the part of `line` inside its last JSON string value, where a logical line starts."""
    return line.rpartition('": "')[2].rpartition('":"')[2]


def get_literal_end(text: str, literal: Literal) -> int:
    end = literal.start + len(literal.value)
    is_truncated = (
        literal.syntax is not Syntax.QUOTED and len(literal.value) >= MAX_SAMPLE_CHARS - 2
    )
    remainder = _LONG_REMAINDER.match(text, end) if is_truncated else None
    return remainder.end() if remainder else end


def _strip_punctuation(value: str, syntax: Syntax) -> str:
    """Remove trailing characters of `value` that belong to the enclosing syntax."""
    punctuation = ",;.:?" if syntax is Syntax.PROSE else ",;"
    while value:
        opening_bracket = _CLOSING_BRACKETS.get(value[-1])
        is_unbalanced = opening_bracket and value.count(opening_bracket) < value.count(value[-1])
        if value[-1] not in punctuation and not is_unbalanced:
            break
        value = value[:-1]
    return value
