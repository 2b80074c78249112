"""Sums usage rows at the prices that applied to them. SQL sums tokens; Python applies prices."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

from django.db import connection
from django.db.models import F, IntegerField, QuerySet, Sum
from django.db.models.expressions import RawSQL

from sessions.models import Price, Usage
from sessions.usage.built_in_prices import HOLIDAYS
from sessions.usage.prices import find_effective_price, get_price_histories
from sessions.usage.totals import UsageTotals

MIN_TIME, MAX_TIME = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


class UsageAggregator:
    """Divides the time from `start` to `end` into intervals with no price change or holiday edge."""

    def __init__(self, start: datetime = MIN_TIME, end: datetime = MAX_TIME) -> None:
        self._histories = get_price_histories()
        boundaries = {price.effective_from for row in self._histories.values() for price in row}
        boundaries.update(*HOLIDAYS)
        self._starts = [start, *sorted(time for time in boundaries if time and start < time < end)]
        self._is_holiday = [
            any(first <= time < last for first, last in HOLIDAYS) for time in self._starts
        ]
        self._get_price = cache(self._find_price)

    def sum_usage(self, usage: QuerySet[Usage], key: str) -> list[Any]:
        """Return rows of `key`, model, interval, is_peak, and the four sums of `add_usage`."""
        usage = usage.annotate(interval_index=build_interval_index(self._starts))
        return list(
            usage.values_list(key, "model", "interval_index", "is_peak").annotate(
                request_count=Sum("requests"),
                cached_tokens=Sum("cache_read"),
                uncached_tokens=Sum(F("input") + F("cache_write")),
                output_tokens=Sum("output"),
            )
        )

    def group_totals(
        self, rows: Iterable[Any], get_key: Callable[[Any], Any]
    ) -> dict[Any, UsageTotals]:
        totals: dict[Any, UsageTotals] = defaultdict(UsageTotals)
        for row in rows:
            _, model, interval_index, is_peak = row[:4]
            is_peak = is_peak and not self._is_holiday[interval_index]
            price = self._get_price(model, interval_index)
            totals[get_key(row)].add_usage(model, price, is_peak, row[4:])
        return totals

    def _find_price(self, model: str, interval_index: int) -> Price | None:
        return find_effective_price(self._histories.get(model, ()), self._starts[interval_index])


def build_interval_index(starts: Sequence[datetime]) -> RawSQL:
    """Return an expression for the index of the last of `starts` that is not after a usage row."""
    sql, params = _build_search_sql(starts, 0, len(starts))
    return RawSQL(sql, params, output_field=IntegerField())


def _build_search_sql(starts: Sequence[datetime], low: int, high: int) -> tuple[str, list[Any]]:
    """Return a binary search of `starts[low:high]`. On SQLite, TruncDate calls Python per row."""
    if high - low == 1:
        return f"CAST({low} AS INTEGER)", []  # in GROUP BY, a bare integer is a column number
    middle = (low + high) // 2
    left_sql, left_params = _build_search_sql(starts, low, middle)
    right_sql, right_params = _build_search_sql(starts, middle, high)
    boundary = connection.ops.adapt_datetimefield_value(starts[middle])
    sql = f'CASE WHEN "period_start" < %s THEN {left_sql} ELSE {right_sql} END'
    return sql, [boundary, *left_params, *right_params]
