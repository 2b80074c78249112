"""Read the snapshots that dsh-code-quote keeps in its `snapshots.json`."""

import json
import re
from pathlib import Path

from quotes.pastes import normalize_newlines
from quotes.snapshot_message import CodeSnippet

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def read_snapshots(path: Path) -> dict[str, CodeSnippet]:
    """Return the snapshots in `path` by id.

    An invalid or missing file counts as empty, as it does for the plugin.
    """
    try:
        document = json.loads(path.read_text("utf-8-sig")) if path.is_file() else None
    except OSError, ValueError, RecursionError:
        return {}
    entries = document.get("entries") if isinstance(document, dict) else None
    if not isinstance(entries, dict):
        return {}
    snapshots: dict[str, CodeSnippet] = {}
    for snapshot_id, entry in entries.items():
        match entry:
            case {"header": str(header), "code": str(code)}:
                snapshots[snapshot_id] = CodeSnippet(
                    _replace_surrogates(header), normalize_newlines(_replace_surrogates(code))
                )
    return snapshots


def _replace_surrogates(text: str) -> str:
    # The plugin truncates long code in UTF-16 units, which can split a surrogate pair.
    return _LONE_SURROGATE.sub("\ufffd", text)
