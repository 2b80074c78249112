"""Reads the passages in Cited's tool results, and resolves a marker such as [1] to them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from pydantic import ValidationError

from citedproxy.result_text import parse_ask_result, parse_search_result
from citedproxy.schemas import AskReply, Passage, SearchReply

ToolKind = Literal["search", "ask"]

TOOL_NAME = re.compile(r"(?:mcp__.+__)?cited_(search|ask)")


@dataclass(frozen=True, slots=True)
class CitedResult:
    kind: ToolKind
    passages: tuple[Passage, ...]
    is_refused: bool = False
    answer: str = ""


def get_tool_kind(tool_name: str) -> ToolKind | None:
    if not (match := TOOL_NAME.fullmatch(tool_name)):
        return None
    return "search" if match[1] == "search" else "ask"


def read_result(tool_name: str, text: str, meta: object) -> CitedResult | None:
    """Parse the result of `tool_name` from `meta`, or else from `text`.

    Return None for another tool's result, an error, or an ambiguous `text`.
    """
    kind = get_tool_kind(tool_name)
    if kind is None:
        return None
    reply = _parse_recorded_reply(kind, meta) or (
        parse_search_result(text) if kind == "search" else parse_ask_result(text)
    )
    if reply is None:
        return None
    if isinstance(reply, SearchReply):
        return CitedResult(kind, reply.passages)
    is_refused = reply.status == "refused"
    return CitedResult(kind, () if is_refused else reply.citations, is_refused, reply.answer)


def _parse_recorded_reply(kind: ToolKind, meta: object) -> SearchReply | AskReply | None:
    """Return the structured reply in `meta`, which Desk records for its own calls, or None."""
    if isinstance(meta, Mapping) and "cited" in meta:
        with suppress(ValidationError):
            return (SearchReply if kind == "search" else AskReply).model_validate(meta["cited"])
    return None


def resolve_marker(number: int, results: Sequence[CitedResult]) -> list[Passage]:
    """Return the passages in `results` that the marker `[number]` can refer to.

    Each call numbers its passages from 1. An empty list means that the marker is unsupported, and
    several passages that it is ambiguous.
    """
    unique_passages: dict[tuple[str, int | None, str], Passage] = {}
    for passage in (p for result in results for p in result.passages if p.n == number):
        key = (passage.location, passage.position, passage.excerpt.strip())
        if key not in unique_passages or passage.lead > unique_passages[key].lead:
            unique_passages[key] = passage
    # A search's text has no positions, and an answer's may have no excerpts.
    partial_copies: set[tuple[str, int | None, str]] = set()
    for location, position, excerpt in unique_passages:
        if position is not None and excerpt:
            partial_copies |= {(location, None, excerpt), (location, position, "")}
    return [passage for key, passage in unique_passages.items() if key not in partial_copies]
