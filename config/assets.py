"""Serves scripts and stylesheets minified and compressed from memory, with no build step."""

import gzip
import re
import zlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from django.contrib.staticfiles import finders
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.cache import get_conditional_response
lazy import brotli
lazy import rcssmin
lazy import rjsmin

# 5% smaller than quality 5. Each process compresses a file once; quality 11 takes twice as long.
BROTLI_QUALITY = 10
MAX_AGE_SECONDS = 60  # file names have no hash, so a browser must revalidate after an upgrade
MAX_CACHE_ENTRIES = 512
CONTENT_TYPES = frozendict({"js": "text/javascript", "css": "text/css"})

_ASSET_PATH = re.compile(r"/static/((?:js|css|django_htmx)/\w[\w.-]*\.(js|css))", re.ASCII)
_CSS_IMPORT = re.compile(r'^@import "(\w+\.css)";$', re.MULTILINE)

type GetResponse = Callable[[HttpRequest], HttpResponseBase]


def serve_minified_assets(get_response: GetResponse) -> GetResponse:
    """Answer GET requests for scripts and stylesheets. WhiteNoise serves the other static files."""

    def process_request(request: HttpRequest) -> HttpResponseBase:
        match = _ASSET_PATH.fullmatch(request.path_info) if request.method == "GET" else None
        if not match:
            return get_response(request)
        encoding = _select_encoding(request.headers.get("Accept-Encoding", ""))
        body = encode_asset(match[1], encoding)
        if body is None:
            return get_response(request)
        etag = f'"{len(body):x}-{zlib.crc32(body):x}"'
        headers = {
            "Cache-Control": f"max-age={MAX_AGE_SECONDS}, public",
            "Content-Length": str(len(body)),
            "Content-Type": f"{CONTENT_TYPES[match[2]]}; charset=utf-8",
            "ETag": etag,
            "Vary": "Accept-Encoding",
        }
        if encoding:
            headers["Content-Encoding"] = encoding
        response = HttpResponse(body, headers=headers)
        return get_conditional_response(request, etag=etag, response=response) or response

    return process_request


def minify_asset(path: Path) -> str:
    """Return the file at `path` without comments and indentation, and with CSS imports inlined."""
    source = path.read_text(encoding="utf-8")
    if path.suffix == ".css":
        source = _CSS_IMPORT.sub(lambda match: minify_asset(path.with_name(match[1])), source)
        return str(rcssmin.cssmin(source))
    return source if path.name.endswith(".min.js") else str(rjsmin.jsmin(source))


def _select_encoding(accept_encoding: str) -> str:
    """Return "br" or "gzip" if `accept_encoding` lists it without a weight, else ""."""
    accepted_encodings = {name.strip() for name in accept_encoding.split(",")}
    return next((name for name in ("br", "gzip") if name in accepted_encodings), "")


@lru_cache(MAX_CACHE_ENTRIES)
def encode_asset(name: str, encoding: str) -> bytes | None:
    """Return the minified static file `name` in `encoding`, or None if it does not exist."""
    path = finders.find(name)
    if not path:
        return None
    body = minify_asset(Path(path)).encode()
    if encoding == "br":
        return bytes(brotli.compress(body, quality=BROTLI_QUALITY))
    return gzip.compress(body, mtime=0) if encoding else body
