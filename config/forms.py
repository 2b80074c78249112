"""Form fields and a base form that the apps share."""

from collections.abc import Mapping
from typing import Any, override

from django import forms

from config.core.errors import DeskError, gettext_noop
from config.core.text import sanitize_text


class SanitizedTextField(forms.Field):
    """Optional text, not stripped. Unlike CharField, it replaces NUL instead of rejecting it."""

    def __init__(self) -> None:
        super().__init__(required=False)

    @override
    def to_python(self, value: Any) -> str:
        return sanitize_text(value or "")


class _ButtonWidget(forms.HiddenInput):
    @override
    def value_from_datadict(self, data: Mapping[str, Any], files: Any, name: str) -> bool:
        return name in data


class ButtonField(forms.BooleanField):
    """True if the submit button with this field's name was pressed, even if its value is empty."""

    widget = _ButtonWidget

    def __init__(self) -> None:
        super().__init__(required=False)


class ParameterForm(forms.Form):
    """Parses request parameters. It is never rendered."""

    def get_cleaned_data(self) -> dict[str, Any]:
        """Return `cleaned_data`, or raise DeskError with the first invalid field and its error."""
        for name, errors in self.errors.items():
            raise DeskError(
                gettext_noop("Invalid field %(name)s: %(reason)s"), name=name, reason=errors[0]
            )
        return self.cleaned_data
