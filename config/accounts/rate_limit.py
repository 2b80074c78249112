"""Limits the request rate of each client of a team instance."""

import math

from django.http import HttpRequest, HttpResponseBase
from django.utils.translation import gettext as _

from config import limits
from config.accounts.middleware import HAS_BEARER_TOKEN
from config.server.counters import Counters
from config.server.errors import render_error
from config.server.middleware import GetResponse

WINDOW_SECONDS = 60


def limit_rate(get_response: GetResponse) -> GetResponse:
    counters = Counters()

    def process_request(request: HttpRequest) -> HttpResponseBase:
        count, remaining_seconds = counters.count_request(_get_client_key(request), WINDOW_SECONDS)
        if count <= limits.MAX_REQUESTS_PER_MINUTE:
            return get_response(request)
        retry_seconds = max(1, math.ceil(remaining_seconds))
        message = _(
            "The limit of %(limit)s requests a minute is reached. Wait %(seconds)s seconds."
        )
        values = {"limit": limits.MAX_REQUESTS_PER_MINUTE, "seconds": retry_seconds}
        response = render_error(request, message % values, 429)
        response["Retry-After"] = retry_seconds
        return response

    return process_request


def _get_client_key(request: HttpRequest) -> str:
    """Identify the user, or the IP address if the request is not authenticated.

    Requests with a token are counted separately. So a push does not block its user's browser, and
    invalid tokens do not block the sign-in page for others at the same address.
    """
    client = f"user {request.user.pk}" if request.user.pk else request.META["REMOTE_ADDR"]
    return f"{client} token" if HAS_BEARER_TOKEN in request.META else client
