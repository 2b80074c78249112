import pytest
from django.http import QueryDict

from sessions.forms.lists import SessionListForm, UpdateSessionForm
from sessions.forms.search import SearchForm
from sessions.forms.transcript import RowsForm
from sessions.transcript.session_list import MAX_PAGE_SIZE, PAGE_SIZE


@pytest.mark.parametrize(
    ("query_string", "expected_limit"),
    [
        ("", PAGE_SIZE),
        ("limit=+7+", 7),
        ("limit=0", 0),
        ("limit=-1", PAGE_SIZE),
        ("limit=x", PAGE_SIZE),
        ("limit=999999", MAX_PAGE_SIZE),
        ("limit=" + "9" * 16, PAGE_SIZE),
    ],
)
def test_list_limit_is_clamped_or_defaults_when_invalid(query_string, expected_limit):
    assert SessionListForm(QueryDict(query_string)).get_query().limit == expected_limit


@pytest.mark.parametrize(
    ("query_string", "expected"),
    [("from=3", {"before": None, "from": 3}), ("before=x", {"before": 0, "from": 0})],
)
def test_rows_form_distinguishes_missing_from_invalid_before(query_string, expected):
    assert RowsForm(QueryDict(query_string)).get_cleaned_data() == expected


def test_update_form_returns_none_for_missing_fields():
    form = UpdateSessionForm(QueryDict("name=+a%0A+b+&pinned=0"))
    assert form.get_cleaned_data() == {"name": "a b", "pinned": False, "archived": None}


def test_search_range_includes_until_date_and_ignores_invalid_date():
    filters = SearchForm(QueryDict("since=x&until=2027-01-31")).get_query().filters
    assert filters.since is None
    assert filters.until.date().isoformat() == "2027-02-01"
