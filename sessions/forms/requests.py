"""The parameters of the pages of past requests, reruns and branch comparisons."""

from django import forms
from django.http import QueryDict

from config.forms import ButtonField, ParameterForm, SanitizedTextField
from sessions.forms.fields import LenientIntegerField, PresenceField
from sessions.log.events import Route


class RequestPageForm(ParameterForm):
    start = LenientIntegerField()
    phrase = SanitizedTextField()
    rerun = SanitizedTextField()


class RequestPartForm(ParameterForm):
    item = SanitizedTextField()
    diff = PresenceField()
    plain = PresenceField()


class ReplyRequestForm(ParameterForm):
    item = SanitizedTextField()
    phrase = SanitizedTextField()


class OriginForm(ParameterForm):
    phrase = SanitizedTextField()
    remove = SanitizedTextField()
    keep = SanitizedTextField()
    remove_all = ButtonField()


class RerunForm(ParameterForm):
    model = SanitizedTextField()
    context = forms.ChoiceField(
        choices=[("original", "original"), ("changed", "changed")], required=False
    )

    def build_route(self) -> Route | None:
        provider, _slash, model = self.get_cleaned_data()["model"].partition("/")
        return Route(provider=provider, model=model) if provider or model else None


class RerunActionForm(ParameterForm):
    fork = ButtonField()


class ComparisonForm(ParameterForm):
    start = LenientIntegerField()

    def __init__(self, data: QueryDict) -> None:
        super().__init__(data)
        self.fields["with"] = SanitizedTextField()  # a keyword, so it cannot be an attribute
