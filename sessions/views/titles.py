"""Views that regenerate a session's title, and that switch automatic titles on or off."""

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods

from config.accounts.middleware import AuthenticatedRequest
from sessions.delivery import titling
from sessions.forms.titles import TitleSettingsForm
from sessions.models import Session
from sessions.views.decorators import add_notification, session_view


@session_view("POST")
def regenerate_title(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    titling.regenerate_title(request.user, session)
    return add_notification(HttpResponse(status=204), _("Renamed."))


@require_http_methods(["GET", "POST"])
def edit_title_settings(request: AuthenticatedRequest) -> HttpResponse:
    if is_saved := request.method == "POST":
        fields = TitleSettingsForm(request.POST).get_cleaned_data()
        titling.set_automatic_titles(request.user, is_enabled=fields["enabled"])
    context = {"is_available": settings.ENVIRONMENT.desk_model_titles, "is_saved": is_saved}
    return render(request, "sessions/title_settings.html", context)
