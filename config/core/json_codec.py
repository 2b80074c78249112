"""Encodes and decodes large JSON values with msgspec, which is several times faster than `json`.

Only `json` accepts a lone surrogate, which JavaScript writes when it truncates an emoji, and
a subclass of `str`.
"""

import json
from typing import Any

import msgspec


def decode_json(content: bytes) -> Any:
    try:
        return msgspec.json.decode(content)
    except msgspec.DecodeError, UnicodeDecodeError:
        return json.loads(content)


def encode_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError, TypeError:
        return json.dumps(value, default=msgspec.to_builtins).encode()
