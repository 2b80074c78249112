"""Read Cited results from a log, and render the `[n]` markers that refer to their passages."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property, partial

from django.template.loader import render_to_string

from citedproxy import sources
from citedproxy.schemas import Passage
from citedproxy.sources import CitedResult
from sessions.log.outline import Item, is_cited_tool
from sessions.log.reader import Log
from sessions.markdown.markers import Marker
lazy from citedproxy.claims import check  # compiles many patterns


def read_cited_result(log: Log, item: Item) -> CitedResult | None:
    if item.kind != "tool_result" or item.has_failed or not sources.get_tool_kind(item.name):
        return None
    meta = None if item.is_edited else log.read_event(item.original_location).data.get("meta")
    return sources.read_result(item.name, log.read_text(item), meta)


def render_marker(
    marker: Marker, results: list[CitedResult], *, is_from_earlier_turn: bool = False
) -> str | None:
    """Return the HTML of `marker`, with its sentence checked against every passage that it cites."""
    cited_passages = _resolve_numbers(marker.claim.numbers, results)
    if marker.can_be_subscript and not any(
        passage.n in part.numbers for part in marker.parts for passage in cited_passages
    ):
        return None
    claim_check = check.check_claim(
        marker.claim.text,
        ["".join(passage.split_overlap()) for passage in cited_passages],
        [passage.location for passage in cited_passages],
    )
    context = {
        "missing_details": claim_check.missing_details,
        "cited_passage_count": len(cited_passages),
        "is_from_earlier_turn": is_from_earlier_turn,
        "is_refused": any(result.is_refused for result in results),
    }
    best_sentences = list(zip(cited_passages, claim_check.best_sentences, strict=True))
    return marker.render_parts(partial(_render_marker_part, context, best_sentences))


def _resolve_numbers(numbers: Iterable[int], results: list[CitedResult]) -> list[Passage]:
    return [passage for n in sorted(numbers) for passage in sources.resolve_marker(n, results)]


def _render_marker_part(
    context: dict[str, object],
    best_sentences: list[tuple[Passage, tuple[int, int] | None]],
    label: str,
    numbers: range,
) -> str:
    passages = [
        (passage, passage.split_highlight(sentence))
        for passage, sentence in best_sentences
        if passage.n in numbers
    ]
    resolved_numbers = {passage.n for passage, _ in passages}
    context = context | {
        "label": label,
        "passages": passages,
        "unresolved_numbers": [f"[{n}]" for n in numbers if n not in resolved_numbers],
        "is_ambiguous": len(passages) > len(resolved_numbers),
    }
    return render_to_string("citedproxy/marker.html", context).strip()


class MarkerRenderer:
    """Renders `[n]` in replies. It is plain text in a reply that precedes every Cited result."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._results_by_item_count: dict[int, list[CitedResult]] = {}

    @cached_property
    def _result_items(self) -> list[Item]:
        if not self._log.outline.has_cited_calls:
            return []
        items = (item for item in self._log.outline.items.values() if is_cited_tool(item.name))
        return sorted((item for item in items if item.kind == "tool_result"), key=lambda i: i.seq)

    def render_for_reply(self, reply: Item, marker: Marker) -> str | None:
        item_count = bisect_left(self._result_items, reply.seq, key=lambda item: item.seq)
        if not item_count:
            return None
        # If the reply's turn has no Cited result, its markers refer to the last turn that has one.
        turn = self._result_items[item_count - 1].turn
        if item_count not in self._results_by_item_count:
            self._results_by_item_count[item_count] = [
                result
                for item in self._result_items[:item_count]
                if item.turn == turn and (result := read_cited_result(self._log, item))
            ]
        results = self._results_by_item_count[item_count]
        return render_marker(marker, results, is_from_earlier_turn=turn != reply.turn)
