"""Decodes stored file versions, and counts the lines that differ between two of them."""

import codecs
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from config.limits import MAX_WORKSPACE_FILE_BYTES
from sessions.checkpoints import store
from sessions.checkpoints.errors import MissingBlobError
from sessions.checkpoints.store import FileVersion
from sessions.markdown.diff import compute_line_diff


class LineCounts(NamedTuple):
    added_lines: int = 0
    removed_lines: int = 0
    is_binary: bool = False


def decode_text(content: bytes) -> str | None:
    """Return `content` as text without a BOM, or None if it is binary."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell 5 writes this
        encodings = ["utf-16"]
    else:
        encodings = ["utf-8-sig", "gb18030", "cp1252"]
    for encoding in encodings:
        with suppress(UnicodeDecodeError):
            text = content.decode(encoding)
            return None if "\0" in text else text
    return None


def read_text(version: FileVersion | None) -> str | None:
    """Return the text of `version`: "" if it is absent, None if it is binary."""
    return decode_text(store.read_blob(version.blob_id)) if version else ""


def count_version_lines(before: FileVersion | None, after: FileVersion | None) -> LineCounts:
    """Return zero counts if either content is not stored."""
    try:
        return _count_stored_lines(before, after)
    except MissingBlobError:
        return LineCounts()


@lru_cache(maxsize=4096)
def _count_stored_lines(before: FileVersion | None, after: FileVersion | None) -> LineCounts:
    old_text, new_text = read_text(before), read_text(after)
    if old_text is None or new_text is None:
        return LineCounts(is_binary=True)
    return count_text_lines(old_text, new_text)


def count_text_lines(old_text: str, new_text: str) -> LineCounts:
    if old_text and new_text and not is_too_large_to_diff(old_text, new_text):
        signs = Counter(line.sign for line in compute_line_diff(old_text, new_text, context=0))
        return LineCounts(signs["+"], signs["-"])
    old_lines, new_lines = Counter(_split_lines(old_text)), Counter(_split_lines(new_text))
    return LineCounts((new_lines - old_lines).total(), (old_lines - new_lines).total())


def is_too_large_to_diff(old_text: str, new_text: str) -> bool:
    return max(len(old_text), len(new_text)) > MAX_WORKSPACE_FILE_BYTES


def _split_lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
