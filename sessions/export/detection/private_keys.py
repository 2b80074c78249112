"""Find private keys: whole, truncated at either end, indented or line-numbered."""

import re
from collections.abc import Iterator

from sessions.export.detection.finding import PRIVATE_KEY, Finding
from sessions.export.detection.words import is_random

KEY_LINE = re.compile(r"[A-Za-z0-9+/]{24,}=*")

_MAX_KEY_CHARS = 16_000
_MARKER = re.compile(r"---- ?(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-{4,5}")
# Between two lines of a key: a line number, a path from grep, a diff marker, or string syntax.
_SEPARATOR = r"""(?:[ "',+\\]{0,9}+(?:\r?\n|\\n)(?:[\w./\\-]{1,80}[:-]\d{1,7}[:-]|[ \t]{0,9}\d{1,7}[:|→\t ])?+
    [-+> \t"'#]{0,40}+){1,3}"""
_BODY = re.compile(
    rf"""(?:{_SEPARATOR}(?:Proc-Type|DEK-Info|Version|Comment):[^\r\n\\]{{0,99}}){{0,3}}
    (?:(?:{_SEPARATOR}|[ ])?[A-Za-z0-9+/]{{24,}}+=*)++
    (?:{_SEPARATOR}[A-Za-z0-9+/]{{2,23}}+(?:=+|(?=\.\.\.|…|\Z)))?""",
    re.VERBOSE,
)
# The base64 prefixes of PKCS #1, PKCS #8, SEC 1 and OpenSSH keys, and PuTTY's header.
_BODY_PREFIXES = [
    re.compile(prefix)
    for prefix in (
        r"MII[A-Za-z0-9+/]{3}IBA(?:AK|DAN)",
        r"M(?:HcCAQEE|C4CAQAwBQYDK2V|IG[HT]AgEAMBMG)",
        r"b3BlbnNzaC1rZXktdjE",
        r"Private-Lines: \d{1,3}",
    )
]


def find_private_keys(text: str) -> Iterator[Finding]:
    spans = list(_find_delimited_keys(text))
    yield from (Finding(PRIVATE_KEY, start, end, text[start:end]) for start, end in spans)
    known_lines = {line for start, end in spans for line in KEY_LINE.findall(text, start, end)}
    for prefix in _BODY_PREFIXES:
        offset = 0
        while match := prefix.search(text, offset):
            start = match.end() if match[0].startswith("Private") else match.start()
            body = _BODY.match(text, start)
            offset = body.end() if body else match.end()
            if body and (line := KEY_LINE.search(body[0])) and line[0] not in known_lines:
                start += line.start()
                yield Finding(PRIVATE_KEY, start, offset, text[start:offset])


def _find_delimited_keys(text: str) -> Iterator[tuple[int, int]]:
    markers = list(_MARKER.finditer(text))
    consumed_end = 0
    for index, marker in enumerate(markers):
        next_marker = markers[index + 1] if index + 1 < len(markers) else None
        if marker.start() < consumed_end:
            continue
        start = marker.start() - text.endswith("-", 0, marker.start())
        if marker[1] == "END":
            body_start = _find_body_start(text, max(consumed_end, start - _MAX_KEY_CHARS), start)
            if body_start < start:
                yield body_start, marker.end()
        elif (
            next_marker
            and next_marker[1] == "END"
            and _is_body(text[marker.end() : next_marker.start()])
        ):
            consumed_end = next_marker.end()
            yield start, consumed_end
        elif (body := _BODY.match(text, marker.end())) and _is_body(body[0]):
            consumed_end = body.end()
            yield start, consumed_end
        consumed_end = max(consumed_end, marker.end())


def _is_body(text: str) -> bool:
    encoded_length = sum(len(line) for line in KEY_LINE.findall(text) if is_random(line))
    return encoded_length > len(text) / 3


def _find_body_start(text: str, min_offset: int, end: int) -> int:
    """Return the start of the consecutive base64 lines that precede the END marker at `end`."""
    start = end
    for line in reversed(list(KEY_LINE.finditer(text, min_offset, end))):
        if start - line.end() > 60 or not is_random(line[0]):
            break
        start = line.start()
    return start
