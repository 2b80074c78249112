"""Parses the text of a search box into phrases and filters. Any input is valid."""

import posixpath
import re
import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple

from config import limits
from config.core.text import sanitize_text
from sessions.search import tokenizer

MAX_PHRASES = 32
# The values of `in:`. The item kinds themselves are valid too.
KINDS_BY_ALIAS = frozendict(
    {
        alias: kinds
        for kinds, aliases in (
            (("user",), "user prompt prompts you 提问 提示词"),
            (("assistant",), "assistant reply replies 回复"),
            (("reasoning",), "reasoning thinking 思考"),
            (("tool_call",), "tool_call call calls"),
            (("tool_result",), "tool_result result results output"),
            (("tool_call", "tool_result"), "tool tools 工具"),
            (("context",), "context 上下文"),
            (("summary",), "summary 摘要"),
            (("ending",), "ending error errors 错误"),
            (("title",), "title 标题"),
        )
        for alias in aliases.split()
    }
)
_TOKEN_PATTERN = re.compile(
    # A second colon makes it code, such as tool::run. The closing quote may not be typed yet.
    r"(?P<name>(?ai:changed|tool|in|workspace))[:：](?![:：])"
    r"""(?:["“”](?P<double_quoted>[^"“”]*)["“”]?|['‘](?P<single_quoted>[^'’]*)['’]|(?P<value>\S+))"""
    r'|["“”](?P<phrase>[^"“”]+)["“”]'
    r"|\S+"
)


class Phrase(NamedTuple):
    """A word or a quoted phrase of a query."""

    text: str  # as typed, without quotes
    terms: list[str]
    allows_prefix: bool  # the last term may match the start of a longer word

    def format_query(self) -> str:
        return self.text if self.allows_prefix else f'"{self.text}"'


@dataclass(slots=True)
class ParsedQuery:
    phrases: list[Phrase] = field(default_factory=list)
    changed_paths: list[str] = field(default_factory=list)  # a session must have changed all
    # An item must match one value of each of these lists that is not empty.
    tools: list[str] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)
    workspaces: list[str] = field(default_factory=list)

    @property
    def has_filters(self) -> bool:
        return any((self.changed_paths, self.tools, self.kinds, self.workspaces))


def parse_query(raw_query: str) -> ParsedQuery:
    query = ParsedQuery()
    text = unicodedata.normalize("NFC", sanitize_text(raw_query[: limits.MAX_QUERY_CHARS]))
    for token in _TOKEN_PATTERN.finditer(text):
        value = token["double_quoted"] or token["single_quoted"] or token["value"] or ""
        if token["name"] and _add_filter(query, token["name"].lower(), value.strip()):
            continue
        phrase = build_phrase(token["phrase"] or token[0], allows_prefix=not token["phrase"])
        if phrase.terms and len(query.phrases) < MAX_PHRASES:
            query.phrases.append(phrase)
    return query


def build_phrase(text: str, *, allows_prefix: bool) -> Phrase:
    terms = tokenizer.tokenize_phrase(text)
    if terms and terms[-1] == tokenizer.END_OF_RUN:
        terms.pop()
    return Phrase(text, terms, allows_prefix)


def build_filename_phrases(normalized_paths: list[str]) -> list[Phrase]:
    filenames = (path.rpartition("/")[2] for path in normalized_paths)
    phrases = (build_phrase(filename, allows_prefix=False) for filename in filenames)
    return [phrase for phrase in phrases if phrase.terms]


def normalize_path(path: str) -> str:
    """Return `path` in lower case, with forward slashes and without a leading `./`, `../` or `~/`."""
    normalized_path = posixpath.normpath(path.replace("\\", "/"))
    parts = (part for part in normalized_path.split("/") if part not in ("", ".", "..", "~"))
    return unicodedata.normalize("NFC", "/".join(parts)).lower()


def _add_filter(query: ParsedQuery, name: str, value: str) -> bool:
    """Add the filter `name` to `query`. Return False if `value` makes it ordinary text instead."""
    if name == "in":
        query.kinds += KINDS_BY_ALIAS.get(value.lower(), ())
        return value.lower() in KINDS_BY_ALIAS
    path = normalize_path(value)
    if not any(map(str.isalnum, path)):
        return False
    if name == "tool":
        query.tools.append(value.lower())
    else:
        (query.changed_paths if name == "changed" else query.workspaces).append(path)
    return True
