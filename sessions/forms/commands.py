"""The parameters of the `/` menu, the prompt history and the settings section for saved prompts."""

from django import forms

from config.forms import ParameterForm, SanitizedTextField
from sessions.forms.composer import VerbatimField
from sessions.forms.fields import LenientIntegerField


class CommandMenuForm(ParameterForm):
    skills = forms.BooleanField(required=False)


class RecallForm(ParameterForm):
    before = SanitizedTextField()


class SavedPromptForm(ParameterForm):
    """Deletes the prompt `remove`, or else replaces `prompt`, or else creates one."""

    remove = LenientIntegerField(default=None)
    prompt = LenientIntegerField(default=None)
    prompt_name = SanitizedTextField()
    prompt_text = VerbatimField(required=False)
