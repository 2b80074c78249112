"""Form fields that never fail validation: a missing or invalid value gets a default."""

from os.path import expanduser, normpath
from typing import Any, override

from django import forms

from config.core.text import sanitize_text

MAX_INTEGER_DIGITS = 15


def normalize_directory(raw_input: str) -> str:
    """Return `raw_input` as a normalized path, with `~` expanded and surrounding quotes removed.

    Windows' "Copy as path" adds the quotes.
    """
    text = raw_input.strip().strip("\"'")
    return normpath(expanduser(text)) if text else ""  # noqa: PTH111 (Path's raises on ~nobody)


class LenientForm(forms.Form):
    """A form that is always valid, since none of its fields can fail validation."""

    def get_cleaned_data(self) -> dict[str, Any]:
        self.full_clean()
        return self.cleaned_data


class LenientField(forms.Field):
    def __init__(self) -> None:
        super().__init__(required=False)


class RawTextField(LenientField):
    """The value exactly as submitted, or "" if it is missing."""

    @override
    def to_python(self, value: str | None) -> str:
        return value or ""


class DirectoryField(LenientField):
    @override
    def to_python(self, value: str | None) -> str:
        return sanitize_text(normalize_directory(value or ""))


class TextSetField(LenientField):
    """The set of all values of a repeated parameter."""

    widget = forms.MultipleHiddenInput

    @override
    def to_python(self, value: list[str] | None) -> set[str]:
        return set(value or ())


class PresenceField(LenientField):
    """True if the parameter is present, even with an empty value."""

    @override
    def to_python(self, value: str | None) -> bool:
        return value is not None


class LenientIntegerField(LenientField):
    """A non-negative integer, clamped to `max_value`. A missing or invalid one gives `default`."""

    def __init__(self, *, default: int | None = 0, max_value: int | None = None) -> None:
        super().__init__()
        self.default, self.max_value = default, max_value

    @override
    def to_python(self, value: str | None) -> int | None:
        text = (value or "").strip()
        if not text.isdecimal() or len(text) > MAX_INTEGER_DIGITS:
            return self.default
        return int(text) if self.max_value is None else min(int(text), self.max_value)
