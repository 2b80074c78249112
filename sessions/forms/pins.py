"""Forms for context pins and for handing off to a new session."""

from django import forms

from config.forms import ParameterForm, SanitizedTextField
from sessions.forms.composer import VerbatimField
from sessions.forms.fields import (
    DirectoryField,
    LenientForm,
    LenientIntegerField,
    PresenceField,
    RawTextField,
    TextSetField,
)
from sessions.projection.handoff import HandoffOptions

PIN_ACTIONS = ("item", "rows", "selection", "note", "change", "remove")


class PinForm(ParameterForm):
    """`QuoteForm` has the further fields of "selection", and `SelectionForm` those of "rows"."""

    action = forms.ChoiceField(choices=[(action, action) for action in PIN_ACTIONS])
    item = SanitizedTextField()
    pin = SanitizedTextField()
    text = VerbatimField(required=False)


class HandoffForm(LenientForm):
    title = SanitizedTextField()
    cwd = DirectoryField()
    pin = TextSetField()
    item = TextSetField()
    summary = VerbatimField(required=False)
    instructions = VerbatimField(required=False)
    call = RawTextField()  # set instead of `summary` while the model writes that
    before = LenientIntegerField(default=None)  # lists only the messages before this index

    def get_options(self) -> HandoffOptions:
        fields = self.get_cleaned_data()
        return HandoffOptions(
            title=fields["title"],
            cwd=fields["cwd"],
            pin_ids=fields["pin"],
            item_ids=fields["item"],
            summary=fields["summary"],
        )


class HandoffSummaryForm(LenientForm):
    call = RawTextField()  # the id of the running model call
    stop = PresenceField()
    instructions = VerbatimField(required=False)
    summary = VerbatimField(required=False)  # kept if the call fails or is stopped
