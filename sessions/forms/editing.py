"""Forms for the requests that stage, apply and undo changes."""

from typing import Any

from django import forms
from django.http import QueryDict

from config.core.errors import DeskError, gettext_noop
from config.core.text import normalize_form_text

MODES = ("context", "display", "fork")
ITEM_ACTIONS = ("trim", "delete", "restore", "revert", "delete-step", "delete-turn", "restore-turn")
SELECTION_ACTIONS = ("trim-selected", "delete-selected")
MAX_INTEGER = 2**31 - 1


class TextField(forms.Field):
    """Text with its whitespace intact. None if the request lacks the field."""

    def __init__(self) -> None:
        super().__init__(required=False)

    def to_python(self, value: str | None) -> str | None:
        return None if value is None else normalize_form_text(value)


class FlagField(forms.Field):
    """True if the request has the field at all: a button's value may be empty."""

    def __init__(self) -> None:
        super().__init__(required=False)

    def to_python(self, value: str | None) -> bool:
        return value is not None


class TextSetField(forms.Field):
    widget = forms.MultipleHiddenInput

    def to_python(self, value: list[str] | None) -> set[str]:
        return set(value or ())


def build_number_field() -> forms.IntegerField:
    return forms.IntegerField(required=False, min_value=0, max_value=MAX_INTEGER)


class ApplyForm(forms.Form):
    revision = TextField()  # the preview's digest


class ApplyInPlaceForm(ApplyForm):
    keep_draft = FlagField()  # set by "Apply and send", which sends the draft next


class StageForm(ApplyForm):
    action = forms.ChoiceField(
        required=False,
        choices=[
            (name, name)
            for name in (*ITEM_ACTIONS, "rewrite", "turns", "leftovers", *SELECTION_ACTIONS)
        ],
    )
    item = TextField()
    text = TextField()
    base = TextField()
    first = build_number_field()
    last = build_number_field()
    match = TextSetField(required=False)
    secret = TextField()
    discard = TextField()  # an item's id, or empty for everything
    discard_change = build_number_field()
    discard_removal = build_number_field()


class UndoForm(forms.Form):
    edit = TextField()
    redo = FlagField()


class DisplayForm(forms.Form):
    item = TextField()
    text = TextField()
    hidden = FlagField()
    collapsed = FlagField()
    reset = FlagField()


class ForkForm(ApplyForm):
    turn = build_number_field()
    item = TextField()
    text = TextField()
    retry = FlagField()
    resend = FlagField()
    staged = FlagField()
    secret = TextField()
    undo = TextField()


def validate_form(form_class: type[forms.Form], data: QueryDict) -> dict[str, Any]:
    """Return the cleaned data, or raise a DeskError that names the first invalid field."""
    form = form_class(data)
    if not form.is_valid():
        field, errors = next(iter(form.errors.items()))
        raise DeskError(
            gettext_noop("Invalid %(field)s: %(reason)s"), field=field, reason=errors[0]
        )
    return form.cleaned_data
