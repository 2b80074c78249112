"""Converts usage totals to bars and table rows for templates. Lengths are percentages."""

from collections.abc import Sequence
from typing import NamedTuple

from django.utils.safestring import SafeString

from sessions.formatting import format_count
from sessions.usage.totals import UsageTotals, format_money


class DataPoint(NamedTuple):
    label: str
    url: str
    totals: UsageTotals
    hint: str = ""
    subagent_count: int = 0


class Bar(NamedTuple):
    """Preformatted strings: templates localize numbers, which is slow and invalid in SVG."""

    label: str
    url: str
    hint: str
    tokens: str
    exact_tokens: str
    hit_rate: str
    cost: str
    row_rects: SafeString
    column_rects: SafeString
    x: str
    width: str
    subagent_count: int


class Chart(NamedTuple):
    bars: list[Bar]
    max_label: str  # the value of a full-length bar


def build_chart(points: Sequence[DataPoint], metric: str) -> Chart:
    """Return a bar for each of `points`, scaled by `metric`. A point with no requests leaves a gap."""
    max_value = max((point.totals.get_metric(metric) for point in points), default=0)
    slot_width = 100 / max(len(points), 1)
    width = min(slot_width * 0.8, 12)
    bars = [
        Bar(
            label, url, hint, format_count(totals.token_count), f"{totals.token_count:,}", totals.hit_rate,
            totals.cost, *_render_rects(totals, metric, max_value),
            f"{(index + 0.5) * slot_width - width / 2:.2f}", f"{width:.2f}", subagent_count,
        )
        for index, (label, url, totals, hint, subagent_count) in enumerate(points)
        if totals.request_count
    ]  # fmt: skip
    return Chart(
        bars, format_count(max_value) if metric == "tokens" else format_money(max_value, metric)
    )


def _render_rects(
    totals: UsageTotals, metric: str, max_value: float
) -> tuple[SafeString, SafeString]:
    """Return the SVG of a horizontal and of a vertical bar. A template loop is much slower."""
    amounts: dict[str, float] = {"cost": totals.get_metric(metric)}
    if metric == "tokens":
        amounts = {
            "cached": totals.cached_tokens,
            "uncached": totals.uncached_tokens,
            "output-tokens": totals.output_tokens,
        }
    row_rects, column_rects, start = "", "", 0.0
    for kind, amount in amounts.items():
        if amount:
            length = 100 * amount / max_value
            tag, offset, size = f'<rect class="{kind}"', f'"{start:.2f}%"', f'"{length:.2f}%"'
            row_rects += f'{tag} x={offset} width={size} height="100%" />'
            column_rects += f'{tag} y={offset} height={size} width="100%" />'
            start += length
    return SafeString(row_rects), SafeString(column_rects)
