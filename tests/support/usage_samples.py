"""Sample values for the usage tests."""

from datetime import UTC, datetime

PEAK_TIME = datetime(2025, 3, 3, 2, tzinfo=UTC)  # a Monday, 10:00 in Beijing


OFF_PEAK_TIME = datetime(2025, 3, 3, 20, tzinfo=UTC)


MILLION_TOKEN_USAGE = {"inputTokens": 10**6, "outputTokens": 10**6, "cacheReadTokens": 3 * 10**6}
