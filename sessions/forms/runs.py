"""The parameters of the agent's controls. An unknown choice is ignored instead of rejected."""

from collections.abc import Sequence

from django import forms
from django.http import QueryDict

from config import limits
from config.core.text import normalize_form_text
from config.forms import ButtonField, ParameterForm, SanitizedTextField
from sessions.agent.agent_requests import Answer, Question
from sessions.agent.bridge_schemas import ModelInfo
from sessions.log.events import Json, Route

PERMISSION_MODES = ("read-only", "workspace-write", "no-sandbox")
MAX_ID_DIGITS = 15


class RequestIdForm(ParameterForm):
    """Identifies the pending request, whose questions determine the fields of `AnswerForm`."""

    request = SanitizedTextField()


class AnswerForm(ParameterForm):
    verdict = SanitizedTextField()
    reason = SanitizedTextField()

    def __init__(self, data: QueryDict, questions: Sequence[Question]) -> None:
        super().__init__(data)
        self._questions = questions
        for index in range(len(questions)):
            self.fields[f"selected-{index}"] = forms.Field(
                required=False, widget=forms.MultipleHiddenInput
            )
            self.fields[f"custom-{index}"] = SanitizedTextField()

    def build_answer(self) -> Answer:
        """Return the submitted answer. An approval with an unknown `verdict` is denied."""
        values = self.get_cleaned_data()
        if self._questions and values["verdict"] != "deny":
            return Answer(answers=list(map(self._build_selection, range(len(self._questions)))))
        if values["verdict"] in ("once", "session"):
            return Answer(values["verdict"])
        return Answer("deny", normalize_form_text(values["reason"]).strip())

    def _build_selection(self, index: int) -> Json:
        values = self.cleaned_data
        selection = {"id": self._questions[index].id, "selected": values[f"selected-{index}"]}
        custom_text = normalize_form_text(values[f"custom-{index}"]).strip()
        return selection | {"custom": custom_text} if custom_text else selection


class WaitingMessageForm(ParameterForm):
    message = forms.IntegerField(min_value=0, max_value=10**MAX_ID_DIGITS - 1)
    now = ButtonField()


class RunOptionsForm(ParameterForm):
    model = SanitizedTextField()
    effort = SanitizedTextField()
    permission = SanitizedTextField()
    distrust = ButtonField()

    def __init__(self, data: QueryDict, models: Sequence[ModelInfo]) -> None:
        super().__init__(data)
        self._models = models

    def clean_permission(self) -> str:
        permission: str = self.cleaned_data["permission"]
        return permission if permission in PERMISSION_MODES else ""

    def build_route(self) -> Route | None:
        """Return the route for `model` and `effort`, or None if `model` is not available."""
        values = self.get_cleaned_data()
        for model in self._models:
            if model.qualified_name == values["model"]:
                effort = values["effort"] if values["effort"] in model.effort_ids else None
                return Route(provider=model.provider, model=model.id, reasoning_effort=effort)
        return None


class ReadinessForm(ParameterForm):
    images = SanitizedTextField()

    def clean_images(self) -> list[int] | None:
        """Return the valid upload ids in the comma-separated `images`, or None if it is absent."""
        if "images" not in self.data:
            return None
        raw_ids = self.cleaned_data["images"].split(",")[: limits.MAX_ATTACHMENTS_PER_MESSAGE]
        return [
            int(raw_id) for raw_id in raw_ids if raw_id.isdecimal() and len(raw_id) <= MAX_ID_DIGITS
        ]
