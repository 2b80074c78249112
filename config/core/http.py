"""The HTTP client for a URL that a user configured."""

from typing import Any

lazy import httpx

from config.core.errors import DeskError, gettext_noop
from config.core.network import is_loopback_host


def create_http_client(host: str | None, **options: Any) -> httpx.Client:
    """Return a client that uses the environment's proxy, unless `host` is a loopback address.

    A proxy could read the credentials of a plain HTTP request to a loopback address.
    """
    try:
        return httpx.Client(trust_env=not is_loopback_host(host), **options)
    except ValueError, httpx.InvalidURL:
        # The value is omitted, because a proxy's URL may contain a password.
        raise DeskError(
            gettext_noop(
                "Invalid proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY: "
                "expected a URL that starts with http://, https:// or socks5://."
            )
        ) from None
