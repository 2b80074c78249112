"""DeepSeek's list prices and off-peak holidays. docs/usage.md gives the sources."""

from datetime import UTC, datetime, timedelta, timezone

BEIJING_TIMEZONE = timezone(timedelta(hours=8))

_PEAK_PRICING_START = datetime(2026, 8, 16, 16, tzinfo=UTC)
_FLASH_4_1_START = datetime(2026, 9, 10, 4, tzinfo=UTC)

# Each row is the effective time; the dollars for a million cache hit, cache miss and output tokens
# at peak hours; and whether off-peak hours cost half.
BUILT_IN_PRICES = frozendict(
    {
        "deepseek-flash": ((None, 0.006, 0.30, 1.20, True),),
        "deepseek-v4-flash": (
            (None, 0.0028, 0.14, 0.28, False),
            (_PEAK_PRICING_START, 0.014, 0.44, 1.32, True),
            (_FLASH_4_1_START, 0.006, 0.30, 1.20, True),
        ),
        "deepseek-v4-pro": (
            (None, 0.003625, 0.435, 0.87, False),
            (_PEAK_PRICING_START, 0.044, 1.32, 3.96, True),
        ),
    }
)

# The start and exclusive end of each Chinese public holiday since peak pricing began.
HOLIDAYS = tuple(
    (start := datetime(*first_day, tzinfo=BEIJING_TIMEZONE), start + timedelta(days=day_count))
    for first_day, day_count in (
        ((2026, 9, 25), 3),
        ((2026, 10, 1), 7),
        ((2027, 1, 1), 3),
        ((2027, 2, 5), 9),
        ((2027, 4, 3), 3),
        ((2027, 5, 1), 5),
        ((2027, 6, 9), 1),
        ((2027, 9, 15), 1),
        ((2027, 10, 1), 7),
    )
)
