"""User-facing messages for the errors that Cited returns."""

from citedproxy.schemas import CitedError
from citedproxy.url_validation import (
    redact_credentials,
)
from config.core.errors import gettext_noop

MAX_DETAIL_CHARS = 300

MALFORMED_MESSAGE = gettext_noop(
    "Cited's reply is malformed. Check that CITED_URL points to Cited."
)
RATE_LIMIT_MESSAGE = gettext_noop("Cited's rate limit is reached. Try again in the next hour.")
TOO_LONG_MESSAGE = gettext_noop("That is too long for Cited. Shorten it to 1,000 characters.")
MESSAGES_BY_STATUS = frozendict(
    {
        401: gettext_noop(
            "Cited refused the token (401). Enter the server's CITED_MCP_TOKEN again."
        ),
        403: gettext_noop(
            "Cited forbade the call (403). Check the rules of any proxy in front of it."
        ),
        404: gettext_noop(
            "Cited's endpoint was not found (404). Check CITED_URL, and that CITED_MCP_TOKEN is set "
            "on Cited's server."
        ),
        413: TOO_LONG_MESSAGE,
        429: RATE_LIMIT_MESSAGE,
    }
)
# Cited's tool errors have no codes, so they are matched by the prefix of their text.
MESSAGES_BY_ERROR_PREFIX = frozendict(
    {
        "too many tool calls": RATE_LIMIT_MESSAGE,
        "the query is too long": TOO_LONG_MESSAGE,
        "the question cannot be asked": TOO_LONG_MESSAGE,
        "the AI is not connected yet": gettext_noop(
            "Cited has no model connected. Search instead, or connect one in Cited's panel."
        ),
        "the AI could not answer right now": gettext_noop(
            "Cited's model failed or has spent its daily calls. Search instead, or try again later."
        ),
    }
)


def build_server_error(text: str, token: str) -> CitedError:
    """Return the CitedError for the error message `text` from Cited, with `token` redacted."""
    for prefix, message in MESSAGES_BY_ERROR_PREFIX.items():
        if text.startswith(prefix):
            return CitedError(message)
    return CitedError(
        gettext_noop("Cited reported an error: %(detail)s. If it persists, check Cited's log."),
        detail=sanitize_detail(text, token),
    )


def sanitize_detail(text: str, token: str) -> str:
    """Return `text` as one truncated, printable line, with `token` redacted."""
    line = " ".join(redact_credentials(text, token).split())[:MAX_DETAIL_CHARS].rstrip(".")
    return "".join(char if char.isprintable() else "\ufffd" for char in line)
