"""Error responses. A navigation gets a page that leads back, and a script gets one line of text."""

import logging
import sys
from http import HTTPStatus

from django.conf import settings
from django.core.exceptions import DisallowedHost, RequestDataTooBig, SuspiciousOperation
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotAllowed
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.text import Truncator
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from config import limits
from config.core.errors import DeskError
from config.database import find_corruption_error

MAX_VALUE_CHARS = 200
HEADINGS_BY_STATUS = frozendict(
    {
        HTTPStatus.BAD_REQUEST.value: gettext_lazy("Invalid request"),
        HTTPStatus.UNAUTHORIZED.value: gettext_lazy("Not signed in"),
        HTTPStatus.FORBIDDEN.value: gettext_lazy("Access denied"),
        HTTPStatus.NOT_FOUND.value: gettext_lazy("Page not found"),
        HTTPStatus.METHOD_NOT_ALLOWED.value: gettext_lazy("Invalid request"),
        HTTPStatus.CONTENT_TOO_LARGE.value: gettext_lazy("Request too large"),
        HTTPStatus.TOO_MANY_REQUESTS.value: gettext_lazy("Too many requests"),
        HTTPStatus.INTERNAL_SERVER_ERROR.value: gettext_lazy("Internal error"),
        HTTPStatus.SERVICE_UNAVAILABLE.value: gettext_lazy("Service unavailable"),
    }
)
logger = logging.getLogger(__name__)


class ErrorResponseMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return build_error_response(request, error)

    def process_response(
        self, request: HttpRequest, response: HttpResponseBase
    ) -> HttpResponseBase:
        """Replace Django's 405 response, which has no body."""
        if not isinstance(response, HttpResponseNotAllowed):
            return response
        message = _("Invalid method %(method)s for this URL: expected %(allowed)s.")
        values = {"method": request.method, "allowed": response["Allow"]}
        error_response = render_error(request, message % values, response.status_code)
        error_response["Allow"] = response["Allow"]
        return error_response


def build_error_response(request: HttpRequest, error: BaseException | None) -> HttpResponse | None:
    """Return the response for `error`, or None if it is unexpected and must propagate."""
    if corruption_error := find_corruption_error(error):
        logger.error("%s failed: %s", request.path, corruption_error)
        if settings.TEAM_MODE:  # the path and the remedy are for the operator
            message = _("The database is damaged. The server's log names the file and the remedy.")
            return render_error(request, message, corruption_error.status)
        error = corruption_error
    if isinstance(error, DeskError):
        return render_error(request, error.translate_message(_), error.status)
    if isinstance(error, OSError | OperationalError):  # usually a full or read-only disk
        logger.error("%s failed: %s", request.path, error)
        message = _("Desk cannot read or write its files: %(reason)s")
        reason = getattr(error, "strerror", None) or error
        return render_error(request, message % {"reason": reason}, 503)
    return None


def handle_bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, RequestDataTooBig):
        message = _("The text is over the limit of %(limit)s MB for a form.")
        return render_error(request, message % {"limit": limits.MAX_FORM_BYTES // limits.MB}, 413)
    if isinstance(exception, DisallowedHost):
        message = _("Invalid host “%(host)s”: DSH Desk is at %(url)s.")
        base_url = settings.PUBLIC_URL or f"http://127.0.0.1:{request.get_port()}"
        values = {"host": _truncate_value(request.headers.get("Host", "")), "url": base_url}
        return render_error(request, message % values, 400, home_url=f"{base_url}/")
    # The message of a SuspiciousOperation may contain a path on the server.
    reason = type(exception).__name__ if isinstance(exception, SuspiciousOperation) else exception
    message = _("The request cannot be processed: %(reason)s") % {"reason": reason}
    # Django reports a failed write of the session as a bad request.
    return build_error_response(request, exception) or render_error(request, message, 400)


def handle_permission_denied(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = str(exception) or _("Your account has no permission for this page or action.")
    return render_error(request, message, 403)


def handle_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = _("Nothing was found at this URL. It is mistyped, or its content was removed.")
    return render_error(request, message, 404)


def handle_server_error(request: HttpRequest) -> HttpResponse:
    """Respond to the exception being handled, which includes any that a middleware raised."""
    error = sys.exception()
    message = _("Unexpected %(error)s in DSH Desk. Its terminal or log has the traceback.")
    return build_error_response(request, error) or render_error(
        request, message % {"error": type(error).__name__}, 500
    )


def handle_lockout(request: HttpRequest, *_axes_arguments: object) -> HttpResponse:
    message = _(
        "Too many wrong passwords for this name from this address. "
        "Try again in %(minutes)s minutes."
    )
    return render_error(request, message % {"minutes": limits.SIGN_IN_COOL_OFF_MINUTES}, 429)


def render_error(
    request: HttpRequest, message: str, status: int, *, back_url: str = "", home_url: str = ""
) -> HttpResponse:
    """Render `message` as an HTML page for a navigation, else as one line of plain text.

    The page links to `back_url`, by default the referring page, and to `home_url`, by default the
    session list. It makes no database query.
    """
    if "text/html" not in request.headers.get("Accept", ""):
        return HttpResponse(message, status=status, content_type="text/plain; charset=utf-8")
    context = {
        "heading": HEADINGS_BY_STATUS.get(status) or _("Request failed"),
        "message": message,
        "back_url": "" if home_url else back_url or _get_referrer_url(request),
        "home_url": home_url,
        "can_retry": request.method == "GET" and (status == 429 or status >= 500),
    }
    return render(request, "error.html", context, status=status)


def _get_referrer_url(request: HttpRequest) -> str:
    """Return the `Referer` header if it is a URL on this host, else an empty string."""
    url = request.headers.get("Referer", "")
    return url if url_has_allowed_host_and_scheme(url, request.headers.get("Host")) else ""


def _truncate_value(value: str) -> str:
    return Truncator(value).chars(MAX_VALUE_CHARS)
