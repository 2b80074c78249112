"""Apply every rule to a text, and to what its escapes and base64 decode to."""

import re
import string
from base64 import b64decode
from collections.abc import Iterator

from sessions.export.detection.assignments import find_assignments
from sessions.export.detection.escapes import DecodedText
from sessions.export.detection.finding import BASIC_AUTH, PASSWORD, Finding
from sessions.export.detection.positional import find_positional_secrets
from sessions.export.detection.prefixes import encode_ascii
from sessions.export.detection.private_keys import find_private_keys
from sessions.export.detection.proximity import find_nearby_secrets
from sessions.export.detection.values import Syntax, is_secret_value
from sessions.export.detection.vendors import find_vendor_keys

_MAX_DECODING_DEPTH = 3
_WORD_BYTES = f"{string.ascii_letters}{string.digits}_.+/=:~%-".encode()
_WORD_MASK_TABLE = bytes(byte in _WORD_BYTES for byte in range(256))  # 1 in a word, else 0
_LONG_WORD_MASK = b"\1" * 16
# Most long words are like `django.core.exceptions.ValidationError`, and hold no key.
_IDENTIFIER_PATH = re.compile(
    r"(?:[A-Z]?[a-z]{2,14}+(?![a-z])|[A-Z]{2,12}+(?![A-Za-z])|[_./:=-])++"
)
# An export has one for each message. No key format matches any part of one.
_ITEM_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\.\d{1,4}")
_BASE64 = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{20,}+={0,2}")
_BASIC_AUTH = re.compile(r"basic ([a-z0-9+/]{8,}+={0,2})")
_ASCII_LOWERCASE = bytes(range(256)).lower()


def scan_text(text: str, depth: int = 0) -> Iterator[Finding]:
    """Yield the likely secrets in `text`. Findings may overlap or repeat."""
    # `str.lower` changes the length of some strings, and these offsets must equal those of `text`.
    encoded = text.encode(errors="surrogatepass").translate(_ASCII_LOWERCASE)
    lowercase_text = encoded.decode(errors="surrogatepass")
    yield from find_private_keys(text)
    yield from _scan_long_words(text, depth)
    yield from _find_basic_auth(text, lowercase_text)
    findings = [
        *find_positional_secrets(text, lowercase_text),
        *find_assignments(text, lowercase_text),
    ]
    yield from findings
    # Proximity is the weakest evidence, and gives the least exact boundaries.
    is_covered = bytearray(len(text))
    for _, start, end, _ in findings:
        is_covered[start:end] = b"\1" * (end - start)
    for finding in find_nearby_secrets(text, lowercase_text):
        if 1 not in is_covered[finding.start : finding.end]:
            yield finding
    # A backslash may be an escape or part of a password, so both readings are scanned.
    if depth < _MAX_DECODING_DEPTH and (decoded := DecodedText(text)).text not in ("", text):
        for kind, start, end, value in scan_text(decoded.text, depth + 1):
            yield Finding(
                kind, decoded.get_source_offset(start), decoded.get_source_offset(end), value
            )


def _scan_long_words(text: str, depth: int) -> Iterator[Finding]:
    findings_by_word: dict[str, tuple[Finding, ...]] = {}
    word_mask, word_end = encode_ascii(text).translate(_WORD_MASK_TABLE) + b"\0", 0
    while (word_start := word_mask.find(_LONG_WORD_MASK, word_end)) >= 0:
        word_end = word_mask.find(0, word_start)
        word = text[word_start:word_end]
        if word not in findings_by_word:
            is_name = _ITEM_ID.fullmatch(word) or _IDENTIFIER_PATH.fullmatch(word)
            findings_by_word[word] = (
                () if is_name else (*find_vendor_keys(word), *_scan_base64(word, depth))
            )
        for kind, start, end, value in findings_by_word[word]:
            yield Finding(kind, word_start + start, word_start + end, value)


def _scan_base64(word: str, depth: int) -> Iterator[Finding]:
    """Yield each base64 string in `word` that encodes a secret, and that secret."""
    if depth >= _MAX_DECODING_DEPTH:
        return
    for match in _BASE64.finditer(word):
        decoded = _decode_base64(match[0])
        if findings := decoded and list(scan_text(decoded, depth + 1)):
            yield Finding(findings[0].kind, *match.span(), match[0])
            yield from (Finding(kind, *match.span(), value) for kind, _, _, value in findings)


def _find_basic_auth(text: str, lowercase_text: str) -> Iterator[Finding]:
    for match in _BASIC_AUTH.finditer(lowercase_text):
        encoded = text[match.start(1) : match.end(1)]
        _, separator, password = _decode_base64(encoded).partition(":")
        if separator:
            yield Finding(BASIC_AUTH, *match.span(1), encoded)
            if is_secret_value(password, PASSWORD, Syntax.QUOTED):
                yield Finding(PASSWORD, *match.span(1), password)


def _decode_base64(encoded: str) -> str:
    """Return the UTF-8 text that `encoded` holds, or "" if it holds anything else."""
    try:
        decoded = b64decode(encoded.rstrip("=") + "==").decode()
    except ValueError:
        return ""
    return decoded if "".join(decoded.split()).isprintable() else ""
