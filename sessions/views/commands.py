"""Views for the composer's `/` menu and prompt history, and for saved prompts in the settings."""

from contextlib import suppress

from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.translation import gettext
from django.views.decorators.http import require_http_methods

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import DeskError
from sessions.composer import prompt_history, saved_prompts, skills
from sessions.forms.commands import CommandMenuForm, RecallForm, SavedPromptForm
from sessions.models import Session
from sessions.transcript.command_menu import build_menu_entries
from sessions.transcript.composer_context import render_chips
from sessions.views.decorators import add_notification, session_view


@session_view("GET")
def list_commands(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Render the menu's options. Only a request with `skills` needs a runtime."""
    catalog = None
    if CommandMenuForm(request.GET).get_cleaned_data()["skills"]:
        with suppress(DeskError):  # the composer reports an unusable runtime when sending
            catalog = skills.read_command_catalog(request.user, session)
    context = {"entries": build_menu_entries(request.user, catalog)}
    return render(request, "sessions/command_menu.html", context)


@session_view("POST")
def recall_prompt(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Return an earlier prompt, or {} if there is none. It stores the prompt's attachments again."""
    before_id = RecallForm(request.POST).get_cleaned_data()["before"]
    prompt = prompt_history.recall_prompt(request.user, session, before_id)
    if prompt is None:
        return JsonResponse({})
    chips = render_chips(request, session, prompt.message.chips)
    return JsonResponse({"id": prompt.item_id, "text": prompt.message.text, "chips": chips})


@require_http_methods(["GET", "POST"])
def edit_saved_prompts(request: AuthenticatedRequest) -> HttpResponse:
    user, fields = request.user, SavedPromptForm(request.POST).get_cleaned_data()
    name, text, pk = fields["prompt_name"], fields["prompt_text"], fields["prompt"]
    save_error, is_save = None, request.method == "POST" and fields["remove"] is None
    if fields["remove"] is not None:
        saved_prompts.delete_prompt(user, fields["remove"])
    elif is_save:
        try:
            saved_prompts.save_prompt(user, name, text, pk)
        except DeskError as error:
            save_error = error
    prompts = saved_prompts.list_prompts(user)
    context = {
        "prompts": prompts,
        "fields": {"name": name, "text": text},
        "error": save_error,
        "submitted_pk": pk,
        # Another tab may have deleted the prompt `pk`.
        "is_new_submitted": is_save and all(prompt.pk != pk for prompt in prompts),
    }
    response = render(request, "sessions/saved_prompts.html", context)
    return add_notification(response, gettext("Saved.")) if is_save and not save_error else response
