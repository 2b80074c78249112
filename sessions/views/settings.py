"""The settings page, which loads a section from each app, and its section for models."""

from pathlib import Path
from typing import Any

from django.conf import settings
from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_GET, require_http_methods

from config.accounts.decorators import administrator_required
from config.accounts.middleware import AuthenticatedRequest
from config.accounts.models import User
from config.core.errors import DeskError
from config.settings_forms import render_section
from sessions.agent import probe
from sessions.agent.dsh_config import read_dsh_config
from sessions.agent.endpoints import delete_endpoint, get_endpoint, save_endpoint
from sessions.agent.providers import ACCOUNT_PROVIDER, OFFICIAL_PROVIDER, read_provider_config
from sessions.forms.endpoints import (
    AddEndpointForm,
    BaseEndpointForm,
    DeepSeekForm,
    EditEndpointForm,
    EndpointAction,
    EndpointActionForm,
)
from sessions.models import Endpoint


@require_GET
def show_settings(request: AuthenticatedRequest) -> HttpResponse:
    return render(request, "settings.html")


@require_http_methods(["GET", "POST"])
@administrator_required
def edit_model_settings(request: AuthenticatedRequest) -> HttpResponse:
    submitted_form = None
    action = EndpointActionForm(request.POST).build_action()
    if action.kind == "remove":
        submitted_form = _remove_endpoint(request.user, action.endpoint_name)
    elif request.method == "POST":
        submitted_form = _submit_endpoint(request.user, request.POST, action)

    endpoints = [
        get_endpoint(OFFICIAL_PROVIDER),
        *Endpoint.objects.exclude(name=OFFICIAL_PROVIDER).order_by("pk"),
    ]
    forms = [*map(_build_edit_form, endpoints), AddEndpointForm(None)]
    forms_by_id = {form.element_id: form for form in forms}
    if submitted_form:
        forms_by_id[submitted_form.element_id] = submitted_form
    add_form = forms_by_id.pop("add-endpoint")
    deepseek_form, *edit_forms = forms_by_id.values()
    providers = read_provider_config().providers
    environment = settings.ENVIRONMENT
    is_gateway = endpoints[0].url and not environment.deepseek_base_url
    if environment.deepseek_api_key.get_secret_value() and not is_gateway:
        deepseek_form.set_key_placeholder(_("DEEPSEEK_API_KEY is in force."))
    elif not endpoints[0].key:
        has_dsh_key = OFFICIAL_PROVIDER in providers
        placeholder = _("The key of your DSH is in use.") if has_dsh_key else "sk-…"
        deepseek_form.set_key_placeholder(placeholder)
    context = {
        "providers": providers,
        "deepseek_form": deepseek_form,
        "edit_forms": edit_forms,
        "add_form": add_form,
        "is_add_request": action.is_new,
    }
    return render_section(request, "sessions/model_settings.html", context, submitted_form)


def _build_edit_form(endpoint: Endpoint, data: QueryDict | None = None) -> BaseEndpointForm:
    form_class = DeepSeekForm if endpoint.name == OFFICIAL_PROVIDER else EditEndpointForm
    return form_class(data, endpoint)


def _submit_endpoint(user: User, data: QueryDict, action: EndpointAction) -> BaseEndpointForm:
    """Test or save the posted endpoint. Return the form to show, which is unbound if saved."""
    form: BaseEndpointForm
    if action.is_new:
        used_names = {OFFICIAL_PROVIDER, ACCOUNT_PROVIDER, *read_provider_config().providers}
        form = AddEndpointForm(data, used_names)
    else:
        form = _build_edit_form(get_endpoint(action.endpoint_name), data)
    if not form.is_valid():
        return form
    try:
        endpoint = form.build_endpoint()
        if action.kind == "test":
            # With no new key, DeepSeek's URL is unchanged too, so the stored settings are tested.
            is_unchanged = endpoint.name == OFFICIAL_PROVIDER and not form.cleaned_data["key"]
            candidate = None if is_unchanged else endpoint
            model = probe.ping_model(endpoint.name, candidate=candidate)
            form.result = _("Connected: %(model)s answered.") % {"model": model}
            if form.has_changed():
                form.result += " " + _("Not saved yet.")
            return form
        save_endpoint(user, endpoint)
    except DeskError as error:
        form.add_error(None, error.translate_message(_))
        return form
    form = _build_edit_form(endpoint)
    form.result = _("Saved.")
    return form


def _remove_endpoint(user: User, name: str) -> BaseEndpointForm | None:
    """Delete the endpoint `name`. Return its form if that stays on the page, as DeepSeek's does."""
    delete_endpoint(user, name)
    if name != OFFICIAL_PROVIDER:
        return None
    form = _build_edit_form(Endpoint(name=name))
    form.result = _("Removed.")
    return form


def read_cited_plugin_settings() -> dict[str, Any]:
    """Return the dsh-cited plugin's settings from the user's DSH, keyed by Desk's field names."""
    dsh_config = read_dsh_config(Path(settings.DSH_HOME))
    for row in (*dsh_config.overrides.values(), *dsh_config.inserted_rows):
        config = row.get("config")
        if "cited" in f"{row.get('id')} {row.get('name')}" and isinstance(config, dict):
            field_names_by_key = {"url": "url", "token": "token", "timeoutMs": "timeout_ms"}
            # A `!!js` expression is a subclass of str, and only DSH can evaluate it.
            literal_values = {
                field_name: config[key]
                for key, field_name in field_names_by_key.items()
                if type(config.get(key)) in (str, int)
            }
            if "url" in literal_values:
                return literal_values
    return {}
