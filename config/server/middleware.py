"""The middleware and the context processor that all pages share."""

import gc
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.middleware.gzip import GZipMiddleware
from django.utils import timezone

from config import limits

GC_THRESHOLD_BYTES = 4 * limits.MB
# A key of `request.META`: whether the connection came from the trusted proxy.
IS_FROM_PROXY = "desk.from_proxy"
GetResponse = Callable[[HttpRequest], HttpResponseBase]


class SelectiveGZipMiddleware(GZipMiddleware):
    def process_response(self, request: HttpRequest, response: Any) -> Any:
        # Compression would buffer the event stream, and images are already compressed.
        if response.get("Content-Type", "").startswith(("text/event-stream", "image/")):
            return response
        # Over loopback, compressing a page takes longer than sending it.
        if not settings.TEAM_MODE and response.get("Content-Type", "").startswith("text/html"):
            return response
        return super().process_response(request, response)


def free_large_requests(get_response: GetResponse) -> GetResponse:
    """Run the garbage collector once request bodies exceed `GC_THRESHOLD_BYTES` in total.

    A request is part of a reference cycle, and the collector's own thresholds count objects, not
    bytes.
    """
    uncollected_bytes = 0

    def process_request(request: HttpRequest) -> HttpResponseBase:
        nonlocal uncollected_bytes
        if uncollected_bytes > GC_THRESHOLD_BYTES:
            uncollected_bytes = 0
            gc.collect()
        response = get_response(request)
        uncollected_bytes += int(request.META.get("CONTENT_LENGTH") or 0)
        return response

    return process_request


def activate_time_zone(get_response: GetResponse) -> GetResponse:
    def process_request(request: HttpRequest) -> HttpResponseBase:
        time_zone = None
        with suppress(KeyError, ValueError, OSError):
            time_zone = ZoneInfo(request.COOKIES[settings.TIME_ZONE_COOKIE_NAME])
        with timezone.override(time_zone):
            return get_response(request)

    return process_request


def get_page_context(request: HttpRequest) -> dict[str, Any]:
    return {
        "team_mode": settings.TEAM_MODE,
        "csrf_cookie": settings.CSRF_COOKIE_NAME,
        "max_attachment_bytes": limits.MAX_ATTACHMENT_BYTES,
        "max_attachment_mb": limits.MAX_ATTACHMENT_BYTES // limits.MB,
    }
