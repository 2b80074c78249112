"""The result type of every detection rule."""

from typing import NamedTuple

PASSWORD = "Password"
SECRET = "Secret"
TOKEN = "Token"
KEY = "Key"
PRIVATE_KEY = "Private Key"
BASIC_AUTH = "Basic Auth Credentials"


class Finding(NamedTuple):
    """A likely secret at `text[start:end]`.

    `value` is the decoded secret. It differs from the slice if the text is escaped or encoded.
    """

    kind: str
    start: int
    end: int
    value: str
