"""The query parameters of the search page and the Find pane."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import override

from django.utils import timezone

from config.forms import SanitizedTextField
from sessions.forms.fields import LenientField, LenientForm, LenientIntegerField, RawTextField
from sessions.models import Session
from sessions.models.sessions import normalize_drive_letter
from sessions.search.queries import SearchFilters
from sessions.transcript.search_results import MAX_HIT_COUNT, PAGE_HIT_COUNT, SearchQuery


class MidnightField(LenientField):
    """Local midnight `day_offset` days after an ISO date, or None if it is missing or invalid."""

    def __init__(self, *, day_offset: int = 0) -> None:
        super().__init__()
        self.day_offset = day_offset

    @override
    def to_python(self, value: str | None) -> datetime | None:
        with suppress(ValueError, OverflowError):
            day = date.fromisoformat(value or "") + timedelta(self.day_offset)
            return datetime.combine(day, time(), timezone.get_current_timezone())
        return None


class SearchForm(LenientForm):
    q = RawTextField()
    limit = LenientIntegerField(default=PAGE_HIT_COUNT, max_value=MAX_HIT_COUNT)
    workspace = SanitizedTextField()
    kind = SanitizedTextField()
    model = SanitizedTextField()
    tool = SanitizedTextField()
    since = MidnightField()
    until = MidnightField(day_offset=1)  # the range includes the given date

    def get_query(self, session: Session | None = None) -> SearchQuery:
        """Return the query, restricted to `session` unless that is None."""
        fields = dict(self.get_cleaned_data())
        text, limit = fields.pop("q"), fields.pop("limit")
        fields["workspace"] = normalize_drive_letter(fields["workspace"])
        return SearchQuery(text=text, limit=limit, filters=SearchFilters(session, **fields))
