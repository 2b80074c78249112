"""The forms for a query to Cited and for its settings. They do not save."""

from collections.abc import Mapping
from copy import copy
from typing import Any, Self, override

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from citedproxy import connection, url_validation
from citedproxy.models import CitedSettings
from citedproxy.schemas import CitedError
from config.core.text import normalize_form_text
from config.forms import ButtonField, ParameterForm, SanitizedTextField
from config.settings_forms import SettingsForm, build_secret_widget


class QueryForm(ParameterForm):
    """Asks the question `q`, unless the button `search` or `forget` was pressed."""

    q = SanitizedTextField()
    search = ButtonField()
    forget = ButtonField()

    def clean_q(self) -> str:
        return normalize_form_text(self.cleaned_data["q"])


class SettingsActionForm(ParameterForm):
    """The button that submitted CitedSettingsForm. If none is set, the action is to save."""

    test = ButtonField()
    adopt = ButtonField()
    remove = ButtonField()


class RedactedURLInput(forms.TextInput):
    """Renders a mistyped URL without its credentials or the stored token."""

    stored_token = ""

    @override
    def format_value(self, value: Any) -> str | None:
        return url_validation.redact_credentials(str(value), self.stored_token) if value else None


class CitedSettingsForm(SettingsForm):
    enabled = forms.BooleanField(
        label=_("Give the agent cited_search and cited_ask"), required=False
    )
    url = forms.CharField(
        label="URL",
        required=False,
        widget=RedactedURLInput({"placeholder": "https://cited.example.com"}),
    )
    token = forms.CharField(label=_("Token"), required=False, widget=build_secret_widget())
    timeout_ms = forms.IntegerField(
        label=_("Timeout in milliseconds"), min_value=1, max_value=600_000
    )
    plain_http_hosts = forms.CharField(
        label=_("Hosts that may be reached over plain HTTP, besides this machine"), required=False
    )

    def __init__(self, data: Mapping[str, Any] | None, stored_settings: CitedSettings) -> None:
        initial = {
            "enabled": stored_settings.enabled or not stored_settings.url,
            "url": stored_settings.url,
            "timeout_ms": stored_settings.timeout_ms,
            "plain_http_hosts": stored_settings.plain_http_hosts,
        }
        super().__init__(data, initial=initial, element_id="cited-form")
        self._stored_settings = stored_settings
        if stored_settings.token:
            self.fields["token"].widget.attrs["placeholder"] = _("Stored. Leave empty to keep it.")
            if self.is_bound:
                self.fields["url"].widget.stored_token = stored_settings.token

    @classmethod
    def from_plugin_settings(
        cls, data: Mapping[str, Any], stored_settings: CitedSettings, plugin_values: dict[str, Any]
    ) -> Self:
        """Return a form bound to `plugin_values`. Only `plain_http_hosts` is read from `data`."""
        default_values = {
            "enabled": True,
            "timeout_ms": stored_settings.timeout_ms,
            "plain_http_hosts": data.get("plain_http_hosts", stored_settings.plain_http_hosts),
        }
        form = cls(default_values | plugin_values, stored_settings)
        if stored_settings.url:
            form.add_error(None, gettext("Cited has been set up meanwhile. Reload the page."))
        return form

    def clean(self) -> dict[str, Any]:
        values, stored_settings = self.cleaned_data, self._stored_settings
        if self.has_error("url") or self.has_error("token"):
            return values
        if stored_settings.url and not values["url"]:
            raise forms.ValidationError(_("Enter Cited's URL. To disconnect it, choose Remove."))
        is_url_required = values["token"] or not connection.is_set_by_environment()
        try:
            if values["url"] or is_url_required:
                values["url"] = url_validation.build_endpoint_url(values["url"])
            values["token"] = values["token"] and url_validation.validate_token(values["token"])
        except CitedError as error:
            raise forms.ValidationError(error.translate_message(gettext)) from None
        if stored_settings.token and not values["token"] and values["url"] != stored_settings.url:
            raise forms.ValidationError(_("The URL has changed, so enter the token again."))
        return values

    def build_settings(self) -> CitedSettings:
        """Return an unsaved copy of the stored settings with the validated input applied."""
        cited_settings = copy(self._stored_settings)
        for name, value in self.cleaned_data.items():
            if value or name != "token":
                setattr(cited_settings, name, value)
        return cited_settings
