"""Validates Cited's URL and token, and redacts credentials from text."""

import ipaddress
import json
import re
from contextlib import suppress
from urllib.parse import quote, quote_plus, urlsplit

from citedproxy.schemas import CitedError
from config.core.errors import gettext_noop
from config.core.network import is_loopback_host

MCP_PATH = "/api/mcp"
DEFAULT_PORTS = frozendict(http=80, https=443)
MAX_URL_CHARS = 2048
MAX_TOKEN_CHARS = 4096
PATH_PUNCTUATION = "/%:@!$&'()*+,;="
HOST_NAME = re.compile(r"[a-z0-9_.-]+")
URL_CREDENTIALS = re.compile(r"://[^/?#\s]*@")
PERCENT_ESCAPE = re.compile(r"%[0-9A-F]{2}")


def build_endpoint_url(url: str) -> str:
    """Return the URL of Cited's MCP route under `url`, without credentials, query or fragment."""
    url = url.strip()
    if not url:
        raise CitedError(gettext_noop("CITED_URL is not set. Enter Cited's URL in its settings."))
    if not url.lower().startswith(("http://", "https://")):
        raise CitedError(gettext_noop("Start CITED_URL with http:// or https://."))
    if len(url) <= MAX_URL_CHARS and url.isprintable():
        # Not chained: the parser's errors quote the URL, password included.
        with suppress(ValueError):
            return _normalize_url(url)
    raise CitedError(gettext_noop("CITED_URL is not a valid URL. Check its host and port."))


def _normalize_url(url: str) -> str:
    parts = urlsplit(url)
    host = parts.hostname or ""
    if ":" in host:
        host = f"[{ipaddress.IPv6Address(host)}]"
    elif not HOST_NAME.fullmatch(host.encode("idna").decode()):
        raise ValueError("host")
    if parts.port == 0:
        raise ValueError("port")
    port = "" if parts.port in (None, DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
    prefix = quote(parts.path, safe=PATH_PUNCTUATION).rstrip("/").removesuffix(MCP_PATH)
    return f"{parts.scheme}://{host}{port}{prefix}{MCP_PATH}"


def is_loopback_url(url: str) -> bool:
    """Return whether the host of `url` is loopback, without resolving it in DNS."""
    try:
        return is_loopback_host(urlsplit(build_endpoint_url(url)).hostname)
    except CitedError, ValueError:
        return False


def validate_token(token: str) -> str:
    """Return `token` stripped. Raise CitedError if it is empty or invalid in an HTTP header."""
    token = token.strip()
    if not token:
        raise CitedError(
            gettext_noop("CITED_MCP_TOKEN is not set. Enter Cited's token in its settings.")
        )
    if len(token) > MAX_TOKEN_CHARS or not (token.isascii() and token.isprintable()):
        raise CitedError(
            gettext_noop(
                "CITED_MCP_TOKEN must be one line of at most %(limit)s ASCII characters. "
                "Copy it again."
            ),
            limit=MAX_TOKEN_CHARS,
        )
    return token


def redact_credentials(text: str, token: str) -> str:
    """Remove `token` and URL credentials from `text`. Call this before truncating `text`."""
    for encoded_token in _list_encodings(token.strip()):
        text = text.replace(encoded_token, "<token>")
    return URL_CREDENTIALS.sub("://", text)


def _list_encodings(token: str) -> list[str]:
    """Return `token` in each URL and JSON encoding, longest first, as one may contain another."""
    token_bytes = token.encode(errors="replace")
    url_encodings = {quote(token_bytes, safe=safe) for safe in ("", "/", "!*'()")} | {
        quote_plus(token_bytes)
    }
    url_encodings |= {
        PERCENT_ESCAPE.sub(lambda match: match[0].lower(), encoded) for encoded in url_encodings
    }
    json_encodings = {token, json.dumps(token)[1:-1]}
    json_encodings |= {encoded.replace("/", "\\/") for encoded in json_encodings}
    return sorted(
        (url_encodings | json_encodings) - {""}, key=lambda encoded: (-len(encoded), encoded)
    )


def build_document_url(endpoint_url: str, document: str, position: int | None) -> str:
    """Return the URL of Cited's page for `document`, which requires its owner's password."""
    name = quote(document, safe="", errors="replace")
    highlight = "" if position is None else f"?highlight={position}"
    return f"{endpoint_url.removesuffix(MCP_PATH)}/admin/information/{name}{highlight}"
