"""Keeps invitation secrets, which are part of a URL, out of Desk's log and the proxy's."""

import logging
import re
from collections.abc import Callable
from typing import override

from django.http import HttpRequest, HttpResponseBase

INVITATION_SECRET = re.compile(r"(?<=/join/)[^/\s]+")


class RedactingFormatter(logging.Formatter):
    """Redacts invitation secrets, because Django logs the path of each rejected request."""

    @override
    def format(self, record: logging.LogRecord) -> str:
        return INVITATION_SECRET.sub("…", super().format(record))


def is_invitation_request(request: HttpRequest) -> bool:
    return request.path_info.startswith("/join/")


def restrict_invitation_referrer(
    get_response: Callable[[HttpRequest], HttpResponseBase],
) -> Callable[[HttpRequest], HttpResponseBase]:
    """Omit the path of an invitation page from the `Referer` header of its subrequests.

    This is a middleware, not a view decorator, because error pages load static files too.
    """

    def process_request(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        if is_invitation_request(request):
            # With `no-referrer`, the form would post `Origin: null` and fail the CSRF check.
            response["Referrer-Policy"] = "strict-origin"
        return response

    return process_request
