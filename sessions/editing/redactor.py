"""Finds and removes secrets in text, JSON and file contents, in any supported encoding."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from sessions.editing.secret_pattern import SecretPattern, Span, is_identifier
from sessions.editing.spellings import iter_base64_runs, list_spellings
from sessions.editing.unescaping import has_escape, iter_decodings

ELLIPSIS = "…"
MAX_PASSES = 4
MAX_CACHED_CHARS = 64
# Their values are constants, ids and signatures, from which a plain word must not be removed.
STRUCTURAL_KEYS = frozenset(
    {"type", "kind", "role", "id", "callId", "toolCallId", "attachmentId", "mediaType", "goalId"}
    | {"provider", "model", "reasoningEffort", "api", "stopReason", "surfaceOp", "op", "form"}
    | {"preset", "agentPreset", "mode", "policy", "operation", "phase", "status", "code"}
    | {"author", "standsFor", "parentSession", "sessionId"}
    | {"signature", "textSignature", "thinkingSignature", "thoughtSignature"}
)
_JSON_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*+:)?|[^"]++|"', re.DOTALL)


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        self.secrets = tuple(secret for secret in dict.fromkeys(secrets) if secret.strip())
        spellings = (text for secret in self.secrets for text in list_spellings(secret))
        self._patterns = list(map(SecretPattern, dict.fromkeys(spellings)))
        self._unmatched_texts: set[str] = set()  # keys and constants recur in every event

    def __bool__(self) -> bool:
        return bool(self.secrets)

    @cached_property
    def for_identifiers(self) -> Redactor:
        """The redactor for JSON keys and constants: removing `path` must leave the key `path`."""
        return Redactor(secret for secret in self.secrets if not is_identifier(secret))

    def find_spans(self, text: str) -> Iterator[Span]:
        for decoded in iter_decodings(text) if self._patterns else ():
            for pattern in self._patterns:
                for start, end, is_conclusive in pattern.find_spans(decoded.text):
                    yield Span(*decoded.map_span(start, end), is_conclusive)
            for start, end, content in iter_base64_runs(decoded.text):
                # The whole run is removed, since a part of it would not decode.
                if spans := [span for p in self._patterns for span in p.find_spans(content)]:
                    is_conclusive = any(span.is_conclusive for span in spans)
                    yield Span(*decoded.map_span(start, end), is_conclusive)

    def has_match(self, text: str, *, conclusive_only: bool = False) -> bool:
        return any(span.is_conclusive or not conclusive_only for span in self.find_spans(text))

    def has_match_in_json(self, value: Any, *, conclusive_only: bool = False) -> bool:
        """Search every key and string of the parsed JSON `value`."""
        texts: dict[str, None] = {}
        identifiers: dict[str, None] = {}
        stack: list[tuple[str, Any]] = [("", value)]
        while stack:
            key, node = stack.pop()
            if isinstance(node, dict):
                identifiers |= dict.fromkeys(node)
                if "arguments" in node:  # a tool call, whose `name` is an identifier
                    stack += [("id" if k == "name" else k, v) for k, v in node.items()]
                else:
                    stack += node.items()
            elif isinstance(node, list):
                stack += [(key, element) for element in node]
            elif isinstance(node, str) and key == "arguments":
                identifiers[node] = None
                for token in _JSON_TOKEN.finditer(node):
                    (identifiers if token["colon"] else texts)[_decode_token(token)] = None
            elif isinstance(node, str):
                (identifiers if key in STRUCTURAL_KEYS else texts)[node] = None
        return self._has_match_in_any(texts, conclusive_only) or (
            self.for_identifiers._has_match_in_any(identifiers, conclusive_only)
        )

    def _has_match_in_any(self, texts: Iterable[str], conclusive_only: bool) -> bool:
        """Search `texts` in two batches, since only those with escapes need several passes."""
        groups: tuple[list[str], list[str]] = [], []
        for text in texts:
            groups[has_escape(text)].append(text)
        batches = ("\0".join(group) for group in groups if group)
        return any(self.has_match(text, conclusive_only=conclusive_only) for text in batches)

    def has_match_in_file(self, content: bytes, *, conclusive_only: bool = False) -> bool:
        """Search `content` as UTF-8, and as the other encodings that Windows programs write."""
        encodings = ["utf-8"]
        if b"\0" in content:
            encodings += ["utf-16-le", "utf-16-be"]
        if not content.isascii() and not all(map(str.isascii, self.secrets)):
            encodings += ["gb18030", "cp1252"]
        texts = (content.decode(encoding, "replace") for encoding in encodings)
        return any(self.has_match(text, conclusive_only=conclusive_only) for text in texts)

    def redact_text(self, text: str) -> str:
        if text in self._unmatched_texts:
            return text
        for pass_index in range(MAX_PASSES):
            spans = sorted(self.find_spans(text))
            if not spans:
                if len(text) <= MAX_CACHED_CHARS:
                    self._unmatched_texts.add(text)
                return text
            # Removing a span can join its neighbours into a new match. An ellipsis separates them.
            text = _replace_spans(text, spans, ELLIPSIS if pass_index else "")
        return ELLIPSIS if self.has_match(text) else text

    def redact_title(self, title: str) -> str:
        """Redact `title`, which may be truncated inside a secret without a truncation marker."""
        return self.redact_text(f"{title}{ELLIPSIS}").removesuffix(ELLIPSIS).strip() or ELLIPSIS

    def redact_json(self, value: Any, key: str = "") -> Any:
        """Return a copy of the parsed JSON `value`. `key` is the key that holds it."""
        match value:
            case str() if key in STRUCTURAL_KEYS:
                return self.for_identifiers.redact_text(value)
            case str():
                redacted_text = self.redact_text(value)
                return (
                    redacted_text if redacted_text.strip() or redacted_text == value else ELLIPSIS
                )
            case dict():
                redact_key = self.for_identifiers.redact_text
                return {redact_key(k): self.redact_json(v, k) for k, v in value.items()}
            case list():
                return [self.redact_json(element, key) for element in value]
        return value

    def redact_arguments(self, arguments: str) -> str:
        """Redact the JSON text `arguments`, keeping its formatting. A number may become invalid."""

        def redact_token(token: re.Match[str]) -> str:
            if not token["string"]:
                return self.redact_text(token[0])
            text = _decode_token(token)
            redacted_text = (self.for_identifiers if token["colon"] else self).redact_text(text)
            if redacted_text == text:
                return token[0]
            return json.dumps(redacted_text, ensure_ascii=token[0].isascii()) + (
                token["colon"] or ""
            )

        redacted_arguments = _JSON_TOKEN.sub(redact_token, arguments)
        # A secret that is itself JSON spans several tokens.
        return self.for_identifiers.redact_text(redacted_arguments)


def _decode_token(token: re.Match[str]) -> str:
    try:
        return str(json.loads(token["string"], strict=False)) if token["string"] else token[0]
    except ValueError:
        return token["string"][1:-1]


def _replace_spans(text: str, sorted_spans: list[Span], replacement: str) -> str:
    parts: list[str] = []
    offset = 0
    for start, end, _ in sorted_spans:
        if start > offset or not parts:
            parts += [text[offset:start], replacement]
        offset = max(offset, end)
    return "".join([*parts, text[offset:]])
