"""Find likely secrets in a set of texts, and mask them. Nothing is verified over the network."""

import html
import json
import re
from base64 import b64encode
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, batched, groupby
from typing import NamedTuple
from urllib.parse import quote, unquote

from config.core.text import strip_ansi_escapes
from sessions.export.detection.finding import PRIVATE_KEY
from sessions.export.detection.private_keys import KEY_LINE
from sessions.export.detection.scanner import scan_text
from sessions.export.detection.values import is_common_value

MASK = "[masked]"
PREFIX_CHARS = 6  # the length of the shortest value that is masked at every occurrence

_MAX_ENCODING_CHARS = 8192  # bounds the cost of one look-up; the rules locate longer values
_TEXTS_PER_SCAN = 1000
_TEXT_SEPARATOR = "\n\0\n"  # no rule matches across it


@dataclass(frozen=True, slots=True)
class Secret:
    kind: str
    value: str = field(repr=False)

    @property
    def abbreviated(self) -> str:
        """An abbreviation of the secret that identifies it, but is too short to be used."""
        visible_count = min(len(self.value) // 6, 4)
        if self.kind == PRIVATE_KEY and self.value.startswith("-----"):
            return self.value[: self.value.find("-----", 5) + 5] + "…"
        return f"{self.value[: visible_count + 1]}…{self.value[len(self.value) - visible_count :]}"


class Occurrence(NamedTuple):
    start: int
    end: int
    secret: Secret


class SecretIndex:
    """The secrets in `texts`, and where they occur.

    A distinctive value occurs wherever any of its encodings does. A common one, such as
    `postgres`, occurs only where a rule found it.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self._secrets_by_value: dict[str, Secret] = {}
        self._occurrences_by_text: dict[str, list[Occurrence]] = defaultdict(list)
        for batch in batched(dict.fromkeys(texts), _TEXTS_PER_SCAN, strict=False):
            self._scan_batch(batch)
        self.secrets = list(self._secrets_by_value.values())

    def mask_text(
        self, text: str, unmasked: Collection[Secret] = ()
    ) -> tuple[str, Counter[Secret]]:
        """Mask one of the indexed texts. The counts also include the secrets in `unmasked`."""
        occurrences = self.find_occurrences(text, unmasked)
        if to_mask := [entry for entry in occurrences if entry.secret not in unmasked]:
            text = replace_occurrences(strip_ansi_escapes(text), to_mask)
        return text, Counter(occurrence.secret for occurrence in occurrences)

    def has_occurrence(self, text: str) -> bool:
        return text in self._occurrences_by_text or any(
            self._matcher.find_occurrences(strip_ansi_escapes(text))
        )

    def find_occurrences(self, text: str, unmasked: Collection[Secret] = ()) -> list[Occurrence]:
        """Return the occurrences in order, with offsets in `text` without its ANSI escapes.

        An occurrence inside another is omitted, unless the outer secret is in `unmasked`.
        """
        if not self.secrets:
            return []
        # A coloured match, as grep prints it, splits a secret with escape codes.
        matches = self._matcher.find_occurrences(strip_ansi_escapes(text))
        candidates = sorted(
            [*self._occurrences_by_text.get(text, ()), *matches],
            key=lambda occurrence: (occurrence.start, -occurrence.end),
        )
        occurrences: list[Occurrence] = []
        masked_end = 0
        # Several rules may find one span, which is listed and unmasked as one finding.
        for _, duplicates in groupby(candidates, key=lambda entry: (entry.start, entry.end)):
            if (occurrence := next(duplicates)).end > masked_end:
                occurrences.append(occurrence)
                if occurrence.secret not in unmasked:
                    masked_end = occurrence.end
        return occurrences

    @cached_property
    def _matcher(self) -> _EncodingMatcher:
        return _EncodingMatcher(self.secrets)

    def _scan_batch(self, texts: tuple[str, ...]) -> None:
        plain_texts = [strip_ansi_escapes(text) for text in texts]
        offsets = [0, *accumulate(len(text) + len(_TEXT_SEPARATOR) for text in plain_texts)]
        for kind, start, end, value in scan_text(_TEXT_SEPARATOR.join(plain_texts)):
            secret = self._secrets_by_value.setdefault(value, Secret(kind, value))
            index = bisect_right(offsets, start) - 1
            occurrence = Occurrence(start - offsets[index], end - offsets[index], secret)
            self._occurrences_by_text[texts[index]].append(occurrence)


class _EncodingMatcher:
    """Finds many literal strings in one pass: a regex for their prefixes, then a dictionary."""

    def __init__(self, secrets: Iterable[Secret]) -> None:
        self._secrets_by_encoding: dict[str, Secret] = {}
        self._lengths_by_prefix: dict[str, set[int]] = defaultdict(set)
        for secret in secrets:
            for encoding in _get_encodings(secret):
                if len(encoding) <= _MAX_ENCODING_CHARS and not is_common_value(encoding):
                    self._secrets_by_encoding.setdefault(encoding, secret)
                    self._lengths_by_prefix[encoding[:PREFIX_CHARS]].add(len(encoding))
        self._prefix_pattern = re.compile(_build_trie(sorted(self._lengths_by_prefix)) or "(?!)")

    def find_occurrences(self, text: str) -> Iterator[Occurrence]:
        offset = 0
        while match := self._prefix_pattern.search(text, offset):
            start, offset = match.start(), match.start() + 1
            for length in sorted(self._lengths_by_prefix[match[0]], reverse=True):
                if secret := self._secrets_by_encoding.get(
                    candidate := text[start : start + length]
                ):
                    offset = start + len(candidate)
                    yield Occurrence(start, offset, secret)
                    break


def replace_occurrences(text: str, occurrences: Iterable[Occurrence]) -> str:
    """Replace the ordered `occurrences` with MASK. Overlapping ones share one MASK."""
    parts, offset = [], 0
    for start, end, _ in occurrences:
        if start >= offset:
            parts += [text[offset:start], MASK]
        offset = end
    return "".join([*parts, text[offset:]])


def _get_encodings(secret: Secret) -> Iterator[str]:
    value = secret.value
    if is_common_value(value):
        return
    yield value
    if secret.kind == PRIVATE_KEY:
        # The same key may occur again indented, line-numbered or in part.
        yield from KEY_LINE.findall(value.replace("\\n", "\n"))
        return
    yield from (quote(value, safe="", errors="replace"), unquote(value), html.escape(value))
    yield b64encode(value.encode(errors="replace")).decode().rstrip("=")
    for ensure_ascii in (True, False):
        escaped_value = json.dumps(value, ensure_ascii=ensure_ascii)[1:-1]
        yield from (
            escaped_value,
            escaped_value.replace("/", "\\/"),
            json.dumps(escaped_value)[1:-1],
        )


def _build_trie(prefixes: list[str]) -> str:
    """Return a regex for the sorted, equal-length `prefixes` that branches on each character."""
    if len(prefixes) < 8:
        return "|".join(map(re.escape, prefixes))
    return "|".join(
        f"{re.escape(first)}(?:{_build_trie([prefix[1:] for prefix in group])})"
        for first, group in groupby(prefixes, key=lambda prefix: prefix[:1])
    )
