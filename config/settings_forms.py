"""The base class and the rendering function for the forms of the settings page."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django_htmx.http import reselect, reswap, retarget

from config.accounts.middleware import AuthenticatedRequest


class SettingsForm(forms.Form):
    """One of several forms in a section. `result` is shown beside its buttons."""

    def __init__(
        self, data: Mapping[str, Any] | None, *, initial: dict[str, Any], element_id: str
    ) -> None:
        super().__init__(data, initial=initial, auto_id=f"{element_id}-%s", label_suffix="")
        self.element_id = element_id
        self.result = ""
        for field in self.fields.values():
            field.widget.attrs.setdefault("autocomplete", "off")

    @property
    def error_messages(self) -> list[str]:
        """Return each error, prefixed with its field's label if it has a field."""
        return [
            _("%(field)s: %(error)s") % {"field": self[name].label, "error": error}
            if name in self.fields
            else str(error)
            for name, errors in self.errors.items()
            for error in errors
        ]


def build_secret_widget() -> forms.PasswordInput:
    """Return a widget that never renders its value, and that browsers do not autofill."""
    return forms.PasswordInput({"autocomplete": "new-password"})


def render_section(
    request: AuthenticatedRequest,
    template_name: str,
    context: dict[str, Any],
    submitted_form: SettingsForm | None,
) -> HttpResponse:
    """Render a section after `submitted_form` was handled.

    A form that is still bound was not saved. The browser then replaces only its result, so the
    fields keep their input, including a secret, which the response never contains.
    """
    status = 400 if submitted_form and submitted_form.errors else 200
    context = context | {"submitted_form": submitted_form}
    response = render(request, template_name, context, status=status)
    if submitted_form and submitted_form.is_bound:
        selector = f"#{submitted_form.element_id}-result"
        reswap(reselect(retarget(response, selector), selector), "outerHTML")
    return response
