"""The parameters for requesting a summary, editing a staged one, and undoing a compaction."""

from django import forms

from config.core.text import normalize_form_text
from config.forms import ButtonField, ParameterForm, SanitizedTextField

MAX_NUMBER = 10**15


class SummaryForm(ParameterForm):
    """With `selection`, the range is that of the rows selected in the Context pane."""

    first = forms.IntegerField(required=False, min_value=0, max_value=MAX_NUMBER)
    last = forms.IntegerField(required=False, min_value=0, max_value=MAX_NUMBER)
    instructions = SanitizedTextField()
    model = SanitizedTextField()
    selection = ButtonField()

    def clean_instructions(self) -> str:
        return normalize_form_text(self.cleaned_data["instructions"])


class SummaryTextForm(ParameterForm):
    change = forms.IntegerField(min_value=0, max_value=MAX_NUMBER)
    text = SanitizedTextField()
    revision = SanitizedTextField()

    def clean_text(self) -> str:
        return normalize_form_text(self.cleaned_data["text"])


class UncompactionForm(ParameterForm):
    summary = SanitizedTextField()
