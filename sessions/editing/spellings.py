"""Derives alternative spellings of a secret, and decodes the base64 runs of a text."""

import binascii
import re
import string
from collections.abc import Iterator

from sessions.editing.secret_pattern import CREDENTIAL_NAME
from sessions.editing.unescaping import iter_decodings

MIN_SECRET_CHARS = 4
MIN_VALUE_CHARS = 6
MIN_DECODED_RATIO = 0.85  # of the bytes of a base64 run that must be UTF-8; random bytes have 0.6

# Quoting that cannot be decoded without its context: forms, sh, SQL, CSV, PowerShell and Compose.
_QUOTINGS = (
    (" ", "+"), ("'", "'\\''"), ("'", "'\"'\"'"), ("'", "''"), ('"', '""'), ("$", "`$"), ("$", "$$"),
)  # fmt: skip
_CREDENTIAL_VALUE = re.compile(
    rf"""{CREDENTIAL_NAME}["']? ?[=:：] ?"""
    r"""(?:"(?P<double>[^"\n]++)"|'(?P<single>[^'\n]++)'|(?=(?P<bare>\S{1,200}+)))"""
    r"|://[^\s:/@]*+:(?P<userinfo>[^\s/@]++)@"
)
_DELIMITERS = "\"';,，。"
# A word, a small number, a name or an expression in code, a path, or a placeholder.
_ORDINARY_VALUE = re.compile(
    r"[A-Za-z][a-z]{,10}|[A-Z]{,11}|[0-9]{,7}|[A-Za-z]+[0-9]{,2}(?:[_.]+[A-Za-z]+)+"
    r"|[A-Za-z_.][\w.]*[(\[].*|[$%{<(\[][A-Za-z_{(\[].*|[.~]*/[a-z]+(?:[/.].*)?|(.)\1*",
    re.ASCII,
)
# `base64` wraps its output at 76 columns, and `openssl` at 64.
_BASE64_RUN = re.compile(
    r"(?:(?:(?:[\w+/]{76}|[\w+/]{64})\r?\n(?=[\w+/]))++[\w+/]++|[\w+/-]{8,}+)={,2}", re.ASCII
)
_BASE64_ALPHABET = frozenset(string.ascii_letters + string.digits + "+/-_")
_INNER_CAPITAL = re.compile(r"[A-Z](?<=[\w+/-].)", re.ASCII)  # rare in text, so fast to scan for
_URL_SAFE_ALPHABET = str.maketrans("-_", "+/", "\r\n=")


def list_spellings(secret: str) -> list[str]:
    """Return `secret`, its decodings, the credentials that it assigns, and their quoted forms."""
    # A secret that was copied from a JSON file or a URL is itself escaped.
    decodings = [decoded.text for decoded in iter_decodings(secret)]
    texts = [secret, *(text for text in decodings if len(text.strip()) >= MIN_SECRET_CHARS)]
    texts += [value for text in texts for value in _find_credential_values(text)]
    lines = [text for text in texts if "\n" not in text]
    texts += [line.replace(literal, quoted) for line in lines for literal, quoted in _QUOTINGS]
    return list(dict.fromkeys(texts))


def iter_base64_runs(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, the end and the decoding of each run of base64 that encodes text."""
    offset = run_end = 0
    while uppercase_match := _INNER_CAPITAL.search(text, offset):
        start = uppercase_match.start()
        while start > run_end and text[start - 1] in _BASE64_ALPHABET:
            start -= 1
        match = _BASE64_RUN.match(text, start)
        if not match:
            offset = uppercase_match.end()
            continue
        offset = run_end = match.end()
        digits = match[0].translate(_URL_SAFE_ALPHABET)
        content = binascii.a2b_base64(digits[: -1 if len(digits) % 4 == 1 else None] + "==")
        decoded = content.decode(errors="ignore")
        if len(decoded.encode()) >= MIN_DECODED_RATIO * len(content):
            yield match.start(), match.end(), decoded.replace("\0", "")  # PowerShell uses UTF-16


def _find_credential_values(text: str) -> Iterator[str]:
    """Yield the value of `PASSWORD=value` or `://user:value@`, which a reply can repeat alone."""
    for match in _CREDENTIAL_VALUE.finditer(text):
        values = [match[match.lastgroup or 0].strip()]
        if match["bare"]:  # a delimiter may end the value, or be a part of it
            values = [values[0].strip(_DELIMITERS), re.split(f"[{_DELIMITERS}]", values[0])[0]]
        for value in values:
            has_min_length = len(value.encode(errors="replace")) >= MIN_VALUE_CHARS
            if has_min_length and not _ORDINARY_VALUE.fullmatch(value):
                yield value
