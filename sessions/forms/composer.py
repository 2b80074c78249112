"""Forms for saving and sending a draft."""

from typing import Any, override

from django import forms
from pydantic import TypeAdapter, ValidationError

from config.core.text import normalize_form_text
from config.forms import ParameterForm
from sessions.composer.chips import Chip, DraftMessage, InvalidChipError
from sessions.forms.fields import DirectoryField, PresenceField

MAX_REVISION = 2**31 - 1
_CHIP_ADAPTER = TypeAdapter[Chip](Chip)
_MESSAGES_ADAPTER = TypeAdapter(list[DraftMessage])


class VerbatimField(forms.Field):
    """Text with line breaks normalized to LF, and surrounding whitespace preserved."""

    @override
    def to_python(self, value: Any) -> str:
        return normalize_form_text(value or "")


class ChipsField(forms.Field):
    widget = forms.MultipleHiddenInput

    @override
    def to_python(self, value: Any) -> tuple[Chip, ...]:
        try:
            return tuple(map(_CHIP_ADAPTER.validate_json, value or ()))
        except ValidationError:
            raise InvalidChipError from None


class MessageForm(ParameterForm):
    text = VerbatimField(required=False)
    chip = ChipsField(required=False)
    revision = forms.IntegerField(required=False, min_value=0, max_value=MAX_REVISION)

    def get_message(self) -> DraftMessage:
        return DraftMessage(text=self.cleaned_data["text"], chips=self.cleaned_data["chip"])


class DraftForm(MessageForm):
    keep = forms.ChoiceField(required=False, choices=[("both", "both"), ("mine", "mine")])
    bases = forms.CharField(required=False)
    is_new = forms.BooleanField(required=False)
    resolve = PresenceField()

    def clean_resolve(self) -> bool:
        """Require `revision` if the request has `resolve`."""
        is_present: bool = self.cleaned_data["resolve"]
        if is_present and self.cleaned_data.get("revision") is None:
            self.add_error("revision", self.fields["revision"].error_messages["required"])
        return is_present

    def clean_bases(self) -> list[DraftMessage]:
        try:
            return _MESSAGES_ADAPTER.validate_json(self.cleaned_data["bases"] or "[]")
        except ValidationError as error:
            raise forms.ValidationError(error.errors()[0]["msg"]) from None


class SendForm(MessageForm):
    steer = forms.BooleanField(required=False)
    as_message = forms.BooleanField(required=False)
    way = forms.ChoiceField(
        required=False, choices=[(name, name) for name in ("fork", "images", "provider")]
    )
    cwd = DirectoryField()

    def clean_cwd(self) -> str | None:
        """Return None if the request has no `cwd`, which differs from an empty one."""
        return self.cleaned_data["cwd"] if "cwd" in self.data else None


class WritabilityForm(ParameterForm):
    error_digest = VerbatimField(required=False)
