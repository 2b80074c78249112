"""The parameters of the controls for plan mode and the goal."""

from django import forms

from config.core.errors import DeskError, gettext_noop
from config.core.text import normalize_form_text
from config.forms import ParameterForm, SanitizedTextField


class PlanModeForm(ParameterForm):
    mode = forms.ChoiceField(choices=[(mode, mode) for mode in ("on", "off")])

    def build_command_line(self) -> str:
        return "/plan" if self.get_cleaned_data()["mode"] == "on" else "/plan off"


class GoalForm(ParameterForm):
    action = forms.ChoiceField(
        choices=[(action, action) for action in ("pause", "resume", "edit", "clear")]
    )
    objective = SanitizedTextField()

    def build_command_line(self) -> str:
        values = self.get_cleaned_data()
        if values["action"] != "edit":
            return f"/goal {values['action']}"
        if objective := normalize_form_text(values["objective"]).strip():
            return f"/goal edit {objective}"
        raise DeskError(gettext_noop("The objective is empty."))
