"""Sends `access_revoked`, because an event stream is authorized only when it connects."""

from django.http import HttpRequest, HttpResponseBase

from config.accounts.middleware import HAS_USER_CHANGED
from config.accounts.signals import access_revoked
from config.server.middleware import GetResponse

REVOKING_URL_NAMES = ("sign-out", "password", "join", "tokens")


def end_streams(get_response: GetResponse) -> GetResponse:
    """Send `access_revoked` after a view that may have reduced access has committed.

    Its receivers close the event streams, and browsers reconnect immediately.
    """

    def process_request(request: HttpRequest) -> HttpResponseBase:
        response, match = get_response(request), request.resolver_match
        is_change = request.method == "POST" and response.status_code < 400
        affects_access = match and (
            match.url_name in REVOKING_URL_NAMES or match.app_name == "admin"
        )
        if (is_change and affects_access) or HAS_USER_CHANGED in request.META:
            access_revoked.send(None)
        return response

    return process_request
