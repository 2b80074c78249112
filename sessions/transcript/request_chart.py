"""Builds the Context pane's chart of tokens per request, for one window of requests."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.utils.translation import gettext

from sessions.formatting import format_count
from sessions.log.outline import Outline, Request

MAX_BAR_COUNT = 40
MIN_SLOT_COUNT = 12  # so that a few requests do not get very wide bars
SLOT_WIDTH, BAR_WIDTH, CHART_HEIGHT = 10, 8, 100  # in SVG units
OVERVIEW_WIDTH, OVERVIEW_SAMPLE_COUNT = 1000, 200


class ChartBar(NamedTuple):
    number: str  # a string, so that it is not localized
    marks: str  # space-separated: "compaction", "edit", "cache-miss"
    description: str


class ChartOverview(NamedTuple):
    """The size of every request as one SVG path, and the position of the window on it."""

    path: str
    window_x: str
    window_width: str


@dataclass(frozen=True, slots=True)
class RequestChart:
    bars: list[ChartBar]
    paths_by_kind: dict[str, str]
    mark_labels: dict[str, str]  # of the marks that `bars` have
    max_token_count: int
    first_number: int
    last_number: int
    request_count: int
    overview: ChartOverview | None  # None if `bars` has every request

    @property
    def empty_slots(self) -> range:
        return range(len(self.bars), MIN_SLOT_COUNT)

    @property
    def width(self) -> int:
        return SLOT_WIDTH * max(len(self.bars), MIN_SLOT_COUNT)

    @property
    def until(self) -> int | None:
        """The `until` parameter of this window; None if it follows the latest request."""
        return self.last_number if self.last_number < self.request_count else None

    @property
    def previous_until(self) -> int:
        return self.first_number - 1

    @property
    def next_until(self) -> int:
        return self.last_number + MAX_BAR_COUNT if self.until else 0


def build_request_chart(outline: Outline, until: int | None = None) -> RequestChart | None:
    """Return the window that ends at request number `until`, or None if there is no request."""
    request_count = len(outline.requests)
    end = min(request_count, max(until or request_count, MAX_BAR_COUNT))
    start = max(0, end - MAX_BAR_COUNT)
    if not (requests := outline.requests[start:end]):
        return None
    labels = {
        "compaction": gettext("Compaction"),
        "edit": gettext("Edit"),
        "cache-miss": gettext("Cache miss"),
    }
    template = gettext("Request %(number)s · turn %(turn)s · %(tokens)s tokens")
    bars, used_marks = [], set()
    for request in requests:
        marks = list_marks(outline, request)
        used_marks.update(marks)
        tokens = format_count(request.token_count)
        summary = template % {"number": request.number, "turn": request.turn, "tokens": tokens}
        description = " · ".join([summary, *map(labels.__getitem__, marks)])
        bars.append(ChartBar(str(request.number), " ".join(marks), description))
    max_token_count = max(1, *(request.token_count for request in requests))
    is_partial = len(requests) < request_count
    return RequestChart(
        bars=bars,
        paths_by_kind=_build_stack_paths(requests, CHART_HEIGHT / max_token_count),
        mark_labels={mark: label for mark, label in labels.items() if mark in used_marks},
        max_token_count=max_token_count,
        first_number=start + 1,
        last_number=end,
        request_count=request_count,
        overview=_build_overview(outline.requests, start, end) if is_partial else None,
    )


def list_marks(outline: Outline, request: Request) -> list[str]:
    """Return the names of the events between the previous request and `request`."""
    previous = outline.requests[request.number - 2] if request.number > 1 else None
    conditions = {
        "compaction": request.compaction_count > (previous.compaction_count if previous else 0),
        "edit": request.edit_count > (previous.edit_count if previous else 0),
        "cache-miss": outline.is_cache_miss(request),
    }
    return [mark for mark, is_marked in conditions.items() if is_marked]


def _build_stack_paths(requests: Sequence[Request], scale: float) -> dict[str, str]:
    """Return one SVG path for each kind, with a rectangle for each of `requests`."""
    rectangles: dict[str, list[str]] = defaultdict(list)
    for index, request in enumerate(requests):
        x, y = index * SLOT_WIDTH + (SLOT_WIDTH - BAR_WIDTH) // 2, float(CHART_HEIGHT)
        for kind, token_count in request.tokens_by_kind.items():
            if token_count > 0:
                height = token_count * scale
                y -= height
                rectangles[kind].append(f"M{x} {y:.2f}h{BAR_WIDTH}v{height:.2f}h-{BAR_WIDTH}z")
    return {kind: "".join(parts) for kind, parts in rectangles.items()}


def _build_overview(requests: Sequence[Request], start: int, end: int) -> ChartOverview:
    stride = -(-len(requests) // OVERVIEW_SAMPLE_COUNT)
    token_counts = [request.token_count for request in requests[::stride]]
    x_scale, y_scale = OVERVIEW_WIDTH / len(requests), CHART_HEIGHT / max(1, *token_counts)
    steps = "".join(
        f"V{CHART_HEIGHT - token_count * y_scale:.0f}h{stride * x_scale:.2f}"
        for token_count in token_counts
    )
    path = f"M0 {CHART_HEIGHT}{steps}V{CHART_HEIGHT}z"
    return ChartOverview(path, f"{start * x_scale:.1f}", f"{(end - start) * x_scale:.1f}")
