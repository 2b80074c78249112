"""Accumulates token counts and their cost."""

from collections import defaultdict
from dataclasses import dataclass, field

from sessions.models import Price

TOKENS_PER_PRICE_UNIT = 1_000_000


@dataclass(slots=True)
class UsageTotals:
    request_count: int = 0
    cached_tokens: int = 0
    uncached_tokens: int = 0  # includes cache writes, which are billed as cache misses
    output_tokens: int = 0
    costs: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by currency
    unpriced_models: set[str] = field(default_factory=set)  # the models that `costs` excludes

    def add_usage(
        self,
        model: str,
        price: Price | None,
        is_peak: bool,
        token_counts: tuple[int, int, int, int],
    ) -> None:
        request_count, cached_tokens, uncached_tokens, output_tokens = token_counts
        self.request_count += request_count
        self.cached_tokens += cached_tokens
        self.uncached_tokens += uncached_tokens
        self.output_tokens += output_tokens
        if price is None:
            self.unpriced_models.add(model)
            return
        cost = (
            cached_tokens * price.cache_hit
            + uncached_tokens * price.cache_miss
            + output_tokens * price.output
        )
        price_factor = 0.5 if price.half_off_peak and not is_peak else 1
        self.costs[price.currency] += cost * price_factor / TOKENS_PER_PRICE_UNIT

    def add_totals(self, other: UsageTotals) -> None:
        self.request_count += other.request_count
        self.cached_tokens += other.cached_tokens
        self.uncached_tokens += other.uncached_tokens
        self.output_tokens += other.output_tokens
        self.unpriced_models |= other.unpriced_models
        for currency, cost in other.costs.items():
            self.costs[currency] += cost

    @property
    def token_count(self) -> int:
        return self.cached_tokens + self.uncached_tokens + self.output_tokens

    @property
    def hit_rate(self) -> str:
        input_tokens = self.cached_tokens + self.uncached_tokens
        return f"{self.cached_tokens / input_tokens:.1%}" if input_tokens else "—"

    @property
    def cost(self) -> str:
        """The formatted cost in each currency, with a `*` suffix if a model has no price."""
        amounts = " · ".join(
            format_money(self.costs[code], code) for code in sorted(self.costs)[::-1]
        )
        return f"{amounts}{'*' * bool(self.unpriced_models)}" if amounts else "—"

    def get_metric(self, metric: str) -> float:
        """Return the token count if `metric` is "tokens", else the cost in the currency `metric`."""
        return self.token_count if metric == "tokens" else self.costs.get(metric, 0)


def format_money(amount: float, currency: str) -> str:
    symbol = Price.Currency(currency).label
    if 0 < amount < 0.0001:
        return f"<{symbol}0.0001"
    return f"{symbol}{amount:,.{4 if 0 < amount < 0.1 else 2}f}"
