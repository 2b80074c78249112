"""The forms for DeepSeek's key and for OpenAI-compatible endpoints. None of them saves."""

import re
from collections.abc import Collection
from copy import copy
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from django import forms
from django.core.validators import RegexValidator
from django.http import QueryDict
from django.utils.http import urlsafe_base64_encode
from django.utils.translation import gettext_lazy as _

from config.forms import ButtonField, ParameterForm, SanitizedTextField
from config.settings_forms import SettingsForm, build_secret_widget
from sessions.agent import probe
from sessions.agent.providers import OFFICIAL_PROVIDER
from sessions.models import Endpoint

INVALID_URL_MESSAGE = _("Give a base URL such as http://127.0.0.1:11434/v1.")
STORED_KEY_PLACEHOLDER = _("Stored. Leave empty to keep it.")
validate_key = RegexValidator(
    r"^[!-~]+\Z", _("The key has a space or a character that no key has.")
)


def validate_base_url(url: str) -> None:
    """Accept HTTP(S) with a host and a valid port, and with no credentials, query or fragment."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"[\s@?#]", url):
        raise forms.ValidationError(INVALID_URL_MESSAGE)


class EndpointAction(NamedTuple):
    kind: Literal["save", "test", "remove"]
    endpoint_name: str
    is_new: bool  # whether `AddEndpointForm` was submitted


class EndpointActionForm(ParameterForm):
    """Determines which form of the section was submitted, and with which button."""

    name = SanitizedTextField()
    remove = SanitizedTextField()  # the name of the endpoint to delete
    test = ButtonField()

    def build_action(self) -> EndpointAction:
        values = self.get_cleaned_data()
        if "remove" in self.data:
            return EndpointAction("remove", values["remove"], is_new=False)
        is_deepseek_form = values["name"] == OFFICIAL_PROVIDER and "model_names" not in self.data
        is_new = not is_deepseek_form and "is_edit" not in self.data
        return EndpointAction("test" if values["test"] else "save", values["name"], is_new)


class BaseEndpointForm(SettingsForm):
    def __init__(self, data: QueryDict | None, endpoint: Endpoint, element_id: str = "") -> None:
        initial = {
            "name": endpoint.name,
            "url": endpoint.url,
            "model_names": ", ".join(endpoint.model_names),
            "image_model_names": endpoint.image_model_names,
            "context_window": endpoint.context_window,
        }
        element_id = element_id or f"endpoint-{urlsafe_base64_encode(endpoint.name.encode())}"
        super().__init__(data, initial=initial, element_id=element_id)
        self._endpoint = endpoint
        self.endpoint_name, self.is_stored = endpoint.name, endpoint.pk is not None
        if endpoint.key:
            self.set_key_placeholder(str(STORED_KEY_PLACEHOLDER))

    def set_key_placeholder(self, placeholder: str) -> None:
        self.fields["key"].widget.attrs["placeholder"] = placeholder

    def clean_url(self) -> str:
        return str(self.cleaned_data["url"]).rstrip("/").removesuffix("/chat/completions")

    def clean(self) -> dict[str, Any]:
        """Reject a changed `url` with an empty `key`: it would receive Desk's or DSH's stored key."""
        values, endpoint = self.cleaned_data, self._endpoint
        has_stored_key = endpoint.key or endpoint.name == OFFICIAL_PROVIDER
        is_url_changed = values.get("url", endpoint.url) != endpoint.url
        if has_stored_key and is_url_changed and values.get("key") == "":
            raise forms.ValidationError(_("The URL has changed, so enter the key again."))
        return values

    def build_endpoint(self) -> Endpoint:
        """Return an unsaved copy of the endpoint with the validated input applied."""
        endpoint, values = copy(self._endpoint), self.cleaned_data
        endpoint.url, endpoint.key = values["url"], values["key"] or endpoint.key
        return endpoint


class DeepSeekForm(BaseEndpointForm):
    name = forms.CharField(widget=forms.HiddenInput)
    key = forms.CharField(
        label=_("API key"), required=False, validators=[validate_key], widget=build_secret_widget()
    )
    url = forms.CharField(
        label=_("Base URL, if not DeepSeek's own"), required=False, validators=[validate_base_url]
    )


class CompatibleEndpointForm(BaseEndpointForm):
    name = forms.CharField(widget=forms.HiddenInput)
    url = forms.CharField(
        label=_("Base URL"),
        validators=[validate_base_url],
        widget=forms.TextInput({"placeholder": "http://127.0.0.1:11434/v1"}),
    )
    key = forms.CharField(
        label=_("API key, if it needs one"),
        required=False,
        validators=[validate_key],
        widget=build_secret_widget(),
    )
    model_names = forms.CharField(
        label=_("Models; leave empty to ask the endpoint"), required=False
    )
    context_window = forms.IntegerField(
        label=_("Context window in tokens"), min_value=1024, max_value=10**8, required=False
    )

    def clean_model_names(self) -> list[str]:
        names = re.findall(r"[^\s,，、]+", self.cleaned_data["model_names"])
        return list(dict.fromkeys(names))  # the runtime rejects duplicates

    def build_endpoint(self) -> Endpoint:
        """If `model_names` is empty, request them from the endpoint, which may raise DeskError."""
        endpoint, values = super().build_endpoint(), self.cleaned_data
        endpoint.name = values["name"]
        endpoint.context_window = values["context_window"] or endpoint.context_window
        endpoint.model_names = values["model_names"] or probe.list_models(endpoint)
        endpoint.image_model_names = [
            name
            for name in endpoint.model_names
            if values.get("accepts_images") or name in values.get("image_model_names", ())
        ]
        return endpoint


class ModelChoicesField(forms.MultipleChoiceField):
    def valid_value(self, value: str) -> bool:
        """Accept a model that another tab has removed. `build_endpoint` ignores it."""
        return True


class EditEndpointForm(CompatibleEndpointForm):
    is_edit = forms.BooleanField(widget=forms.HiddenInput, initial=True)
    image_model_names = ModelChoicesField(
        label=_("Models that accept images"), required=False, widget=forms.CheckboxSelectMultiple
    )

    def __init__(self, data: QueryDict | None, endpoint: Endpoint) -> None:
        super().__init__(data, endpoint)
        field = self.fields["image_model_names"]
        assert isinstance(field, ModelChoicesField)
        field.choices = [(name, name) for name in endpoint.model_names]

    def clean(self) -> dict[str, Any]:
        if not self.is_stored:
            raise forms.ValidationError(
                _("The endpoint “%(name)s” has been removed. Reload the page, and add it again."),
                params={"name": self.endpoint_name},
            )
        return super().clean()


class AddEndpointForm(CompatibleEndpointForm):
    name = forms.RegexField(
        r"^[a-z][a-z0-9-]*\Z",
        label=_("Name"),
        max_length=50,
        strip=True,
        error_messages={"invalid": _("Give it a name of small letters, digits and dashes.")},
        widget=forms.TextInput({"placeholder": "ollama"}),
    )
    accepts_images = forms.BooleanField(label=_("These models accept images"), required=False)

    def __init__(self, data: QueryDict | None, used_names: Collection[str] = ()) -> None:
        super().__init__(data, Endpoint(), "add-endpoint")
        self._used_names = used_names

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if name in self._used_names:
            raise forms.ValidationError(
                _("A provider named “%(name)s” already exists. Choose another name."),
                params={"name": name},
            )
        return name
