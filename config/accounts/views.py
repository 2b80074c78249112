"""Team mode's pages: signing in, invitations and personal tokens."""

from collections.abc import Callable

from django.conf import settings
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from config.accounts import invitations, personal_tokens
from config.accounts.decorators import administrator_required, team_mode_required
from config.accounts.forms import PersonalTokenForm, SubmittedUsernameForm, UsernameForm
from config.accounts.middleware import AuthenticatedRequest, sign_in
from config.accounts.models import User, record_audit_entry
from config.core.errors import DeskError, gettext_noop
from config.server.errors import render_error


class SignInView(auth_views.LoginView):
    template_name = "accounts/sign_in.html"

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        record_audit_entry(form.get_user(), "signed in", "password")
        return super().form_valid(form)

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        # An unknown username is not recorded: it may be a password entered in the wrong field.
        username = SubmittedUsernameForm(form.data).get_cleaned_data()["username"]
        user = User.objects.filter(username=username).first()
        record_audit_entry(
            user or "?", "failed to sign in", self.request.META.get("REMOTE_ADDR", "")
        )
        return super().form_invalid(form)


class PasswordChangeView(auth_views.PasswordChangeView):
    template_name = "accounts/password.html"
    success_url = reverse_lazy("settings")

    def form_valid(self, form: PasswordChangeForm) -> HttpResponse:
        with transaction.atomic():
            record_audit_entry(form.user, "set a password", form.user)
            return super().form_valid(form)


def handle_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Respond with 403, or display the sign-in form again if that was the form submitted.

    Signing in rotates the CSRF token, which invalidates the forms in other tabs.
    """
    message = _("The form has expired, or cookies are blocked. Reload the page and try again.")
    match = request.resolver_match
    if not (settings.TEAM_MODE and match and match.url_name == "sign-in"):
        return render_error(request, message, 403)
    username = SubmittedUsernameForm(request.POST).get_cleaned_data()["username"]
    view = SignInView()
    view.setup(request)
    if request.user.is_authenticated and request.user.get_username() == username:
        return redirect(view.get_success_url())
    context = {
        "form": AuthenticationForm(request, initial={"username": username}),
        "next": view.get_redirect_url(),
        "error": _("The form has expired, or cookies are blocked. Enter the password again."),
    }
    return render(request, "accounts/sign_in.html", context, status=403)


@team_mode_required
@require_POST
@administrator_required
def invite_user(request: AuthenticatedRequest) -> HttpResponse:
    return _render_link(request, invitations.invite_user, is_reset=False)


@team_mode_required
@require_POST
@administrator_required
def reset_password(request: AuthenticatedRequest) -> HttpResponse:
    return _render_link(request, invitations.create_reset_link, is_reset=True)


def _render_link(
    request: AuthenticatedRequest, create_link: Callable[[User, str], str], *, is_reset: bool
) -> HttpResponse:
    form, template = UsernameForm(request.POST), "accounts/settings.html#invitation"
    try:
        if not form.is_valid():
            raise DeskError(gettext_noop("A user name has only letters, digits and @ . + - _"))
        username = form.cleaned_data["username"]
        link = create_link(request.user, username)
    except DeskError as error:
        return render(request, template, {"error": error}, status=error.status)
    return render(request, template, {"link": link, "invited": username, "is_reset": is_reset})


@team_mode_required
@login_not_required
@never_cache
def accept_invitation(request: HttpRequest, secret: str) -> HttpResponse:
    user = invitations.get_invitation(secret).user
    form = SetPasswordForm(user, request.POST or None)
    if not form.is_valid():
        return render(request, "accounts/join.html", {"form": form, "invited": user})
    user = invitations.accept_invitation(secret, form.cleaned_data["new_password1"])
    sign_in(request, user, "invitation")
    return redirect("sessions")


@team_mode_required
def manage_tokens(request: AuthenticatedRequest) -> HttpResponse:
    user, secret = request.user, ""
    if request.method == "POST":
        values = PersonalTokenForm(request.POST).get_cleaned_data()
        if values["revoke"] is None:
            secret = personal_tokens.create_token(user, values["name"])
        else:
            tokens = personal_tokens.list_tokens(user)
            get_object_or_404(tokens, pk=values["revoke"]).delete_and_audit(user)
    context = {"tokens": personal_tokens.list_tokens(user), "secret": secret}
    return render(request, "accounts/settings.html#tokens", context)
