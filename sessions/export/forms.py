from django import forms

from config.forms import ParameterForm, SanitizedTextField
from sessions.export.exporting import ExportOptions
from sessions.export.formats import DEFAULT_FORMAT


class ExportForm(ParameterForm):
    """The query parameters of an export. `export_session` validates `format` and `turns`."""

    format = forms.Field(required=False)
    turns = SanitizedTextField()
    keep_secrets = forms.Field(required=False)
    unmask = forms.Field(required=False, widget=forms.MultipleHiddenInput)

    def get_options(self) -> ExportOptions:
        fields = self.get_cleaned_data()
        return ExportOptions(
            format_name=DEFAULT_FORMAT if fields["format"] is None else fields["format"],
            raw_turn_range=fields["turns"],
            keep_secrets=fields["keep_secrets"] == "1",
            unmasked_ids=frozenset(fields["unmask"]),
        )
