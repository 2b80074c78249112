"""The HTTP client that `push` and `pull` use to call a team instance."""

import json
import sys
import time
from getpass import getpass
from typing import Any, Self

import httpx
from django.conf import settings
from django.utils.translation import gettext as _
from pydantic import BaseModel
from socksio import SOCKSError  # httpx does not wrap it

from config import limits
from config.core.errors import DeskError, TooLargeError, gettext_noop
from config.core.http import create_http_client
from config.core.network import is_loopback_host
from config.core.text import replace_control_characters

TIMEOUT = httpx.Timeout(300, connect=15)
MAX_REASON_CHARS = 300
MAX_RETRY_DELAY_SECONDS = 60


class ServerUnreachableError(DeskError):
    """A transport error or a 5xx status. A retry may succeed."""


class RequestRejectedError(DeskError):
    """The server rejected one request with a 4xx status. Other requests may succeed."""


class RemoteClient:
    def __init__(self, url: str) -> None:
        self.url = _parse_base_url(url)
        self._client = create_http_client(
            self.url.host,
            headers={"Authorization": f"Bearer {_read_token()}"},
            timeout=TIMEOUT,
            verify=httpx.create_ssl_context(),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._client.close()

    def build_url(self, path: str) -> str:
        return replace_control_characters(f"{self.url.scheme}://{self.url.netloc.decode()}{path}")

    def send_request[Response: BaseModel](
        self, method: str, path: str, response_type: type[Response], **request_options: Any
    ) -> Response:
        response, body = self._fetch_response(method, path, request_options)
        # A first push of thousands of sessions can reach the server's rate limit.
        if (
            response.status_code == 429
            and (retry_after := response.headers.get("Retry-After", "")).isdecimal()
        ):
            time.sleep(min(int(retry_after), MAX_RETRY_DELAY_SECONDS))
            response, body = self._fetch_response(method, path, request_options)
        if response.status_code != 200:
            raise self._build_status_error(response, body)
        try:
            return response_type.model_validate(json.loads(body))  # `json` accepts lone surrogates
        except ValueError, RecursionError:
            raise DeskError(
                gettext_noop("The response from %(url)s is not a valid DSH Desk response."),
                url=self.url,
            ) from None

    def _fetch_response(
        self, method: str, path: str, request_options: dict[str, Any]
    ) -> tuple[httpx.Response, bytes]:
        try:
            with self._client.stream(method, self.url.join(path), **request_options) as response:
                return response, _read_body(response)
        except (httpx.HTTPError, SOCKSError) as error:
            raise ServerUnreachableError(
                gettext_noop("%(url)s cannot be reached: %(reason)s"), url=self.url, reason=error
            ) from error

    def _build_status_error(self, response: httpx.Response, body: bytes) -> DeskError:
        status = response.status_code
        if 300 <= status < 400:
            return DeskError(
                gettext_noop("%(url)s redirects, and the token is not sent on. Check the address."),
                url=self.url,
            )
        if status == 401:
            return DeskError(
                gettext_noop("The server refused the token. Make a personal one in its settings.")
            )
        if response.headers.get("Content-Type", "").startswith("text/plain") and status < 500:
            reason = replace_control_characters(body.decode(errors="replace")[:MAX_REASON_CHARS])
            return RequestRejectedError(gettext_noop("The server says: %(reason)s"), reason=reason)
        return (ServerUnreachableError if status >= 500 else DeskError)(
            gettext_noop("%(url)s answered with status %(status)s."), url=self.url, status=status
        )


def _parse_base_url(raw_url: str) -> httpx.URL:
    try:
        url = httpx.URL(raw_url.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    is_safe = url.scheme == "https" or (url.scheme == "http" and is_loopback_host(url.host))
    if not is_safe or not url.host or url.userinfo:
        raise DeskError(
            gettext_noop("Invalid URL: expected an https:// URL with no username or password.")
        )
    return url.copy_with(
        raw_path=url.raw_path.partition(b"?")[0].rstrip(b"/") + b"/", fragment=None
    )


def _read_token() -> str:
    token: str = settings.ENVIRONMENT.desk_token.get_secret_value().strip()
    if not token and sys.stdin.isatty():
        token = getpass(_("Personal token: ")).strip()
    if not token or not token.isascii() or not token.isprintable():
        raise DeskError(
            gettext_noop("Set DESK_TOKEN to a personal token from the server's settings page.")
        )
    return token


def _read_body(response: httpx.Response) -> bytes:
    body = bytearray()
    for block in response.iter_bytes():
        body += block
        if len(body) > limits.MAX_PULL_BYTES:
            raise TooLargeError(
                gettext_noop("The server's response is over the limit of %(limit)s MB."),
                limit=limits.MAX_PULL_BYTES // limits.MB,
            )
    return bytes(body)
