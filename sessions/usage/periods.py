"""An inclusive date range in the viewer's time zone, and its division into chart buckets."""

from calendar import monthrange
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple, Self

DAY = timedelta(days=1)
MAX_DAILY_BARS = 92
MAX_MONTHLY_DAYS = 5 * 366


class Period(NamedTuple):
    first_day: date
    last_day: date

    @classmethod
    def from_last_day(cls, last_day: date, day_count: int) -> Self:
        return cls(last_day - (day_count - 1) * DAY, last_day)

    @property
    def day_count(self) -> int:
        return (self.last_day - self.first_day).days + 1

    @property
    def unit(self) -> str:
        if self.day_count <= MAX_DAILY_BARS:
            return "day"
        return "month" if self.day_count <= MAX_MONTHLY_DAYS else "year"

    def get_datetime_range(self, time_zone: tzinfo) -> tuple[datetime, datetime]:
        """Return the period's start and exclusive end as datetimes in `time_zone`."""
        midnight = time(tzinfo=time_zone)
        return datetime.combine(self.first_day, midnight), datetime.combine(
            self.last_day + DAY, midnight
        )

    def iterate_buckets(self) -> Iterator[tuple[str, Period]]:
        """Yield the label and period of each day, month or year, according to `unit`."""
        first_day, unit = self.first_day, self.unit
        while first_day <= self.last_day:
            if unit == "day":
                label, last_day = first_day.isoformat(), first_day
            elif unit == "month":
                label = first_day.isoformat()[:7]
                last_day = first_day.replace(day=monthrange(first_day.year, first_day.month)[1])
            else:
                label, last_day = str(first_day.year), date(first_day.year, 12, 31)
            yield label, Period(first_day, min(last_day, self.last_day))
            first_day = last_day + DAY
