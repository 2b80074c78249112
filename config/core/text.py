"""Sanitizes text for the database and the terminal."""

import re

_NUL_OR_SURROGATE = re.compile("[\0\ud800-\udfff]")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f](?<!\r(?=\n))")
# A control sequence, such as a color code. Truncated text can lack the final letter.
# The pattern has no groups, so `ANSI_ESCAPE.pattern` can be embedded in another.
ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;]{0,40}[A-Za-z]?")


def sanitize_text(text: str) -> str:
    """Replace NUL, which PostgreSQL rejects, and lone surrogates in `text` with U+FFFD."""
    if text.isascii() and "\0" not in text:
        return text
    return _NUL_OR_SURROGATE.sub("\ufffd", text)


def replace_control_characters(text: str) -> str:
    """Replace control characters in `text` with U+FFFD, so a terminal does not interpret them."""
    return _CONTROL_CHARACTER.sub("\ufffd", text)


def normalize_form_text(text: str) -> str:
    """Convert the CRLF line breaks of a submitted form to LF, and sanitize `text`."""
    return sanitize_text(text.replace("\r\n", "\n"))


def strip_ansi_escapes(text: str) -> str:
    """Return `text` without the sequences that match `ANSI_ESCAPE`."""
    return ANSI_ESCAPE.sub("", text) if "\x1b" in text else text
