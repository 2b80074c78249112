"""Views that search Cited, ask it questions, and edit its settings."""

from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.module_loading import import_string
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods, require_POST
from django.views.decorators.vary import vary_on_headers

from citedproxy import connection, conversations, url_validation
from citedproxy.forms import CitedSettingsForm, QueryForm, SettingsActionForm
from citedproxy.models import CitedSettings
from citedproxy.schemas import CitedError
from config.accounts.decorators import administrator_required
from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import DeskError
from config.settings_forms import render_section
lazy from citedproxy import client  # httpx is slow to import

MAX_DISPLAYED_EXCHANGES = 30


@vary_on_headers("HX-Request")
def show_conversation(request: AuthenticatedRequest) -> HttpResponse:
    context = {
        "is_enabled": connection.is_enabled(),
        "exchanges": conversations.list_exchanges(request.user, MAX_DISPLAYED_EXCHANGES),
    }
    partial_suffix = "#conversation" if request.htmx else ""
    return render(request, f"citedproxy/page.html{partial_suffix}", context)


@require_POST
def submit_query(request: AuthenticatedRequest) -> HttpResponse:
    values = QueryForm(request.POST).get_cleaned_data()
    question, status = values["q"], 200
    context = {"question": question, "reply": None, "passages": None}
    try:
        if values["forget"]:
            conversations.delete_thread(request.user)
        elif values["search"]:
            context["passages"] = conversations.search_passages(question)
        else:
            context["reply"] = conversations.ask_question(request.user, question)
    except CitedError as error:
        context["error"], status = error.translate_message(_), error.status
    return render(request, "citedproxy/page.html#query-response", context, status=status)


@require_http_methods(["GET", "POST"])
@administrator_required
def edit_settings(request: AuthenticatedRequest) -> HttpResponse:
    plugin_values = _read_plugin_settings()
    submitted_form = _submit_settings(request, plugin_values) if request.method == "POST" else None
    stored_settings = connection.get_stored_settings()
    plugin_url = url_validation.redact_credentials(str(plugin_values.get("url", "")), "")
    context = {
        "form": submitted_form or CitedSettingsForm(None, stored_settings),
        "is_stored": bool(stored_settings.url or stored_settings.token),
        "is_set_by_environment": connection.is_set_by_environment(),
        "plugin_url": "" if stored_settings.url else plugin_url.partition("?")[0],
    }
    return render_section(request, "citedproxy/settings.html", context, submitted_form)


def _read_plugin_settings() -> dict[str, Any]:
    """Return the dsh-cited plugin's settings in DSH_HOME, or `{}` if they cannot be read."""
    try:
        return dict(import_string(settings.CITED_PLUGIN_SETTINGS_READER)())
    except DeskError:
        return {}


def _submit_settings(
    request: AuthenticatedRequest, plugin_values: dict[str, Any]
) -> CitedSettingsForm:
    """Remove, test or save the settings. Return the form to render, which is unbound if saved."""
    actions = SettingsActionForm(request.POST).get_cleaned_data()
    if actions["remove"]:
        connection.delete_settings(request.user)
        form = CitedSettingsForm(None, CitedSettings())
        form.result = _("Removed.")
        return form
    stored_settings = connection.get_stored_settings()
    if actions["adopt"]:
        form = CitedSettingsForm.from_plugin_settings(request.POST, stored_settings, plugin_values)
    else:
        form = CitedSettingsForm(request.POST, stored_settings)
    if not form.is_valid():
        return form
    new_settings = form.build_settings()
    if actions["test"]:
        _test_connection(form, new_settings)
    else:
        connection.save_settings(request.user, new_settings)
        form = CitedSettingsForm(None, new_settings)
        form.result = _("Saved.")
    if not new_settings.enabled and not connection.is_set_by_environment():
        form.result += " " + _("Cited is switched off, so the agent does not get its tools.")
    return form


def _test_connection(form: CitedSettingsForm, new_settings: CitedSettings) -> None:
    """Report on `form` whether Cited responds. A submitted token overrides the environment."""
    try:
        use_environment = not form.cleaned_data["token"]
        client.check_connection(
            connection.get_connection_config(new_settings, use_environment=use_environment)
        )
    except CitedError as error:
        form.add_error(None, error.translate_message(_))
        return
    form.result = _("Connected: Cited offers both tools.")
    if form.has_changed():
        form.result += " " + _("Not saved yet.")
