"""The cost of a model call, at the prices that apply now."""

from django.utils import timezone

from sessions.catalog.logs import is_peak_time
from sessions.usage.built_in_prices import HOLIDAYS
from sessions.usage.prices import get_price
from sessions.usage.totals import UsageTotals


def estimate_cost(
    model: str, input_tokens: int, cached_tokens: int = 0, output_tokens: int = 0
) -> str:
    """Return the formatted cost, or "" if `model` has no price.

    `input_tokens` includes `cached_tokens`.
    """
    price, totals = get_price(model), UsageTotals()
    token_counts = (1, cached_tokens, input_tokens - cached_tokens, output_tokens)
    now = timezone.now()
    is_peak = is_peak_time(now) and not any(first <= now < last for first, last in HOLIDAYS)
    totals.add_usage(model, price, is_peak, token_counts)
    return totals.cost if price else ""
