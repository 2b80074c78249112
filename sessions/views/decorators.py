"""The `session_view` decorator, and response helpers for views."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from config.accounts.middleware import AuthenticatedRequest
from sessions.catalog import discovery
from sessions.log.layout import decode_id

SessionView = Callable[..., HttpResponseBase]


def session_view(*methods: str) -> Callable[[SessionView], SessionView]:
    """Allow only `methods`, and pass the URL's session to the view. A non-visible one gives 404."""

    def decorate_view(view: SessionView) -> SessionView:
        @require_http_methods([*methods, "HEAD"] if "GET" in methods else list(methods))
        @wraps(view)
        def call_with_session(
            request: AuthenticatedRequest, directory: str, home: int | None = None, **kwargs: Any
        ) -> HttpResponseBase:
            return view(
                request,
                discovery.get_visible_session(request.user, decode_id(directory), home),
                **kwargs,
            )

        return call_with_session

    return decorate_view


def build_redirect(request: AuthenticatedRequest, url: str) -> HttpResponse:
    return HttpResponseClientRedirect(url) if request.htmx else redirect(url)


def add_notification(response: HttpResponse, text: str) -> HttpResponse:
    return trigger_client_event(response, "desk:toast", {"text": text})
