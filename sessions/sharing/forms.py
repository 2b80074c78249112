from typing import Any

from django import forms

MAX_INTEGER = 10**15 - 1  # fits a 64-bit database column


def _build_integer_field() -> forms.IntegerField:
    return forms.IntegerField(min_value=0, max_value=MAX_INTEGER)


class GrantShareForm(forms.Form):
    """`with` is a user's primary key, or "team". `right` is "edit"; any other value means read."""

    right = forms.Field(required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.is_for_team = self.data.get("with") == "team"
        if not self.is_for_team:
            self.fields["with"] = _build_integer_field()  # a Python keyword, so not declarable


class RevokeShareForm(forms.Form):
    revoke = _build_integer_field()  # the share's primary key


class UploadPartForm(forms.Form):
    offset = _build_integer_field()

    def get_offset(self) -> int:
        """Return `offset`, or 0 if it is missing or invalid."""
        return int(self.cleaned_data["offset"]) if self.is_valid() else 0
