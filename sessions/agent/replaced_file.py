"""The file that a `write` call would overwrite, for the diff that the user approves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sessions.agent import tool_policy
from sessions.log.events import DshModel

MAX_BYTES = 2_000_000


class ReplacedFile(DshModel):
    size: int
    text: str | None = None  # None if it is over MAX_BYTES, unreadable, or not UTF-8


def read_replaced_file(args: Any, cwd: Path, secret_paths: Sequence[Path]) -> ReplacedFile | None:
    """Return None unless `args["file_path"]` names an existing regular file."""
    file_path = args.get("file_path") if isinstance(args, dict) else None
    # Opening a UNC path would contact its host before the user has approved anything.
    if not isinstance(file_path, str) or file_path.replace("\\", "/").startswith("//"):
        return None
    try:
        path = (cwd / file_path).resolve()
        if not path.is_file() or tool_policy.is_secret(path, secret_paths):
            return None
        size = path.stat().st_size
    except OSError, ValueError:
        return None
    try:
        text = path.read_bytes().decode("utf-8-sig") if size <= MAX_BYTES else None
    except OSError, UnicodeDecodeError:
        text = None
    return ReplacedFile(size=size, text=text)
