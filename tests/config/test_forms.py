import pytest
from django import forms
from django.http import QueryDict

from citedproxy.forms import QueryForm
from config.accounts.forms import PersonalTokenForm
from config.core.errors import DeskError
from config.forms import ParameterForm


def test_button_with_empty_value_is_pressed_and_text_is_sanitized():
    values = QueryForm(QueryDict("q=+a%0D%0Ab%00&search=")).get_cleaned_data()
    assert values == {"q": " a\nb\ufffd", "search": True, "forget": False}


@pytest.mark.parametrize(
    ("query", "expected_pk"), [("", None), ("revoke=7", 7), ("revoke=", 0), ("revoke=-1", 0)]
)
def test_malformed_token_id_matches_no_row(query, expected_pk):
    assert PersonalTokenForm(QueryDict(query)).get_cleaned_data()["revoke"] == expected_pk


def test_invalid_parameter_error_names_the_field():
    class PageForm(ParameterForm):
        page = forms.IntegerField()

    with pytest.raises(DeskError, match="page: Enter a whole number"):
        PageForm({"page": "x"}).get_cleaned_data()
