"""The token that references a code snapshot in a message, as dsh-code-quote defines it."""

import re
import secrets
import string
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from quotes.pastes import MAX_HEADER_CHARS

_ID_ALPHABET = string.ascii_lowercase + string.digits
_ID_RANDOM_CHARS = 12
ID_PATTERN = "q[a-z0-9]{7,}+"

_TOKEN = re.compile(
    rf"@⟦代码引用#(?P<id>{ID_PATTERN})⟧"
    rf"|⟦代码引用#(?P<old_id>{ID_PATTERN})\|(?P<old_header>[^⟦⟧\r\n]*+)⟧"
)
# The header ends at the line numbers, not at whitespace, since Chinese text may follow directly.
_HEADER = re.compile(r"[^\s⟦][^⟦\r\n]*?:[0-9]+(?:[-:][0-9]+)?")


@dataclass(frozen=True, slots=True)
class SnapshotToken:
    id: str
    header: str
    start: int
    end: int


def generate_snapshot_id() -> str:
    return "q" + "".join(secrets.choice(_ID_ALPHABET) for _ in range(_ID_RANDOM_CHARS))


def format_token(snapshot_id: str, header: str) -> str:
    return f"@⟦代码引用#{snapshot_id}⟧{header}"


def find_tokens(
    text: str, get_header: Callable[[str], str | None] | None = None
) -> list[SnapshotToken]:
    """Return the tokens in `text`, in order. `get_header` returns an id's stored header or None."""
    tokens: list[SnapshotToken] = []
    position = 0
    while match := _TOKEN.search(text, position):
        position = match.end()
        if match["old_id"]:
            tokens.append(
                SnapshotToken(match["old_id"], match["old_header"], match.start(), position)
            )
            continue
        header = _read_header(text, position, get_header(match["id"]) if get_header else None)
        position += len(header)
        tokens.append(SnapshotToken(match["id"], header, match.start(), position))
    return tokens


def deduplicate_tokens(tokens: Iterable[SnapshotToken]) -> list[SnapshotToken]:
    """Return the first of `tokens` for each id, in order."""
    tokens_by_id: dict[str, SnapshotToken] = {}
    for token in tokens:
        tokens_by_id.setdefault(token.id, token)
    return list(tokens_by_id.values())


def _read_header(text: str, position: int, stored_header: str | None) -> str:
    if stored_header and text.startswith(stored_header, position):
        return stored_header
    match = _HEADER.match(text, position, position + MAX_HEADER_CHARS)
    return match[0] if match else ""
