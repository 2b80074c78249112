"""The parameters of the title settings."""

from django import forms

from config.forms import ParameterForm


class TitleSettingsForm(ParameterForm):
    enabled = forms.BooleanField(required=False)
