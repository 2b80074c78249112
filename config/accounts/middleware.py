"""Authentication. Every view requires a user, unless it is marked `login_not_required`."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import AnonymousUser
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import escape_leading_slashes
from django.utils.translation import gettext as _
from django_htmx.middleware import HtmxDetails

from config.accounts.cached_users import find_cookie_user, find_token_user
from config.accounts.models import Token, User, record_audit_entry
from config.accounts.redaction import is_invitation_request
from config.server.errors import render_error
from config.server.middleware import IS_FROM_PROXY

AUTH_BACKEND = "django.contrib.auth.backends.ModelBackend"
# Keys of `request.META`.
# Set if the proxy's user header names a different user than the session cookie.
HAS_USER_CHANGED = "desk.user_changed"
# Set on a request with an `Authorization: Bearer` header, whether or not its token is valid.
HAS_BEARER_TOKEN = "desk.has_bearer_token"


class AuthenticatedRequest(HttpRequest):
    user: User
    htmx: HtmxDetails


def sign_in(request: HttpRequest, user: User, method: str) -> None:
    auth.login(request, user, AUTH_BACKEND)
    record_audit_entry(user, "signed in", method)


class SignInMiddleware(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        scheme, _separator, secret = request.headers.get("Authorization", "").partition(" ")
        kind = Token.Kind.PERSONAL if settings.TEAM_MODE else Token.Kind.LOCAL
        if scheme.lower() == "bearer":
            # `process_view` rejects an invalid token, after the rate limiter has counted it.
            request.user = find_token_user(secret.strip(), kind) or AnonymousUser()
            request.META[HAS_BEARER_TOKEN] = True
            # Browsers never add this header automatically, so CSRF does not apply.
            request._dont_enforce_csrf_checks = True  # type: ignore[attr-defined]
        elif "token" in request.GET and not settings.TEAM_MODE:
            if token := Token.objects.filter_by_secret(request.GET["token"], kind).first():
                sign_in(request, token.user, "link")
            if request.user.is_authenticated:
                return _redirect_without_token(request)
        elif settings.TEAM_MODE and settings.ENVIRONMENT.desk_user_header:
            _apply_single_sign_on(request)
        elif user := find_cookie_user(request):
            request.user = user
        return None

    def process_view(
        self, request: HttpRequest, view: Callable[..., Any], *_args: Any
    ) -> HttpResponse | None:
        if HAS_BEARER_TOKEN in request.META and not request.user.is_authenticated:
            return render_error(request, _("That token is not valid."), 401)
        is_admin = request.resolver_match and request.resolver_match.app_name == "admin"
        # The admin site's login view also requires a user, so there is only one sign-in page.
        if request.user.is_authenticated or not (getattr(view, "login_required", True) or is_admin):
            return None
        if not settings.TEAM_MODE:
            message = _(
                "Open the sign-in link that dsh-desk printed, or run dsh-desk for a new one."
            )
            return render_error(request, message, 401)
        if request.method == "GET" and "text/html" in request.headers.get("Accept", ""):
            return redirect_to_login(request.get_full_path())
        return render_error(request, _("You are signed out. Sign in again to go on."), 401)


def _redirect_without_token(request: HttpRequest) -> HttpResponse:
    query = request.GET.copy()
    del query["token"]
    path = escape_leading_slashes(request.get_full_path().partition("?")[0])
    return HttpResponseRedirect(f"{path}?{query.urlencode()}" if query else path)


def _apply_single_sign_on(request: HttpRequest) -> None:
    """Sign in the user that the trusted proxy's header names. It never creates an account."""
    if is_invitation_request(request):
        return  # django-axes stores the path of each sign-in
    header = request.headers.get(settings.ENVIRONMENT.desk_user_header, "")
    username = header.encode("latin-1").decode(errors="replace").strip()  # WSGI reads it as Latin-1
    if (
        not username
        or not request.META.get(IS_FROM_PROXY)
        or request.user.get_username() == username
    ):
        return
    if request.user.is_authenticated:
        request.META[HAS_USER_CHANGED] = True
    if user := User.objects.filter(username=username, is_active=True).first():
        sign_in(request, user, "proxy")
    else:
        auth.logout(request)
