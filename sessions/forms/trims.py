"""The parameters of a trim."""

import re
from typing import Any

from django import forms
from django.utils.translation import gettext as _

TOKEN_COUNT = re.compile(r"(\d{1,10}(?:\.\d{1,6})?)([km千万]?)")
MULTIPLIERS = frozendict({"": 1, "k": 1000, "千": 1000, "万": 10_000, "m": 1_000_000})


class TokenCountField(forms.CharField):
    """A number of tokens, such as 50000, 50,000, 50k or 5万."""

    def to_python(self, value: Any) -> Any:
        raw_input = super().to_python(value)
        if not raw_input:
            return None
        match = TOKEN_COUNT.fullmatch(re.sub(r"[\s,_]", "", raw_input.lower()))
        if not match or ("." in match[1] and not match[2]):
            raise forms.ValidationError(
                _("“%(value)s” is not a number of tokens. Enter one such as 50000 or 50k."),
                params={"value": raw_input[:40]},
            )
        return round(float(match[1]) * MULTIPLIERS[match[2]])


class BudgetForm(forms.Form):
    max_tokens = TokenCountField(required=False)


class TrimForm(forms.Form):
    max_tokens = TokenCountField()
    digest = forms.CharField()
    line = forms.Field(required=False, widget=forms.MultipleHiddenInput)
