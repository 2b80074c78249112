"""Model prices per million tokens, each effective from a point in time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from config.accounts.models import User, record_audit_entry
from sessions.models import Price
from sessions.usage.built_in_prices import BUILT_IN_PRICES

_BUILT_IN_FIELDS = ("effective_from", "cache_hit", "cache_miss", "output", "half_off_peak")


def get_price_histories() -> dict[str, list[Price]]:
    """Return each model's prices, oldest first. Built-in ones apply until the first stored one."""
    stored_histories: dict[str, list[Price]] = defaultdict(list)
    for price in Price.objects.order_by("model", F("effective_from").asc(nulls_first=True)):
        stored_histories[price.model].append(price)
    histories = {
        model: [Price(model=model, **dict(zip(_BUILT_IN_FIELDS, row, strict=True))) for row in rows]
        for model, rows in BUILT_IN_PRICES.items()
    }
    for model, stored_prices in stored_histories.items():
        start = stored_prices[0].effective_from
        earlier_prices = [
            price
            for price in histories.get(model, ())
            if start and (not price.effective_from or price.effective_from < start)
        ]
        histories[model] = earlier_prices + stored_prices
    return histories


def find_effective_price(history: Sequence[Price], time: datetime) -> Price | None:
    prices = (p for p in reversed(history) if not p.effective_from or p.effective_from <= time)
    return next(prices, None)


def get_price(model: str) -> Price | None:
    """Return the price of `model` that is effective now."""
    return find_effective_price(get_price_histories().get(model, ()), timezone.now())


@transaction.atomic
def save_price(user: User, fields: Mapping[str, Any], price_id: int | None = None) -> Price:
    """Update the price `price_id`, or else create or update the one with this model and date."""
    is_stored = Price.objects.filter(pk=price_id or 0, model=fields["model"]).exists()
    lookup = {"pk": price_id} if is_stored else {"effective_from": fields["effective_from"]}
    price, is_created = Price.objects.update_or_create(
        model=fields["model"], defaults=fields, **lookup
    )
    record_audit_entry(user, "added a price" if is_created else "changed a price", price.model)
    return price


@transaction.atomic
def delete_price(user: User, model: str, price_id: int | None = None) -> None:
    """Delete the stored price `price_id` of `model`, or all of them if `price_id` is None."""
    prices = Price.objects.filter(model=model)
    if (prices.filter(pk=price_id) if price_id else prices).delete()[0]:
        record_audit_entry(user, "removed a price", model)
