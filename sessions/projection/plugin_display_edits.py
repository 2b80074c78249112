"""Reads the display edits in dsh-chat-editor-plus's chat-edits.json."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError, field_validator

from config.accounts.models import User
from config.core.text import sanitize_text
from sessions import permissions
from sessions.log.events import DshModel
from sessions.log.outline import Item
from sessions.log.reader import Log
from sessions.models import DisplayEdit, Session

PLUGIN_TEXT_CHARS = 10_000  # the plugin truncates at 20,000 UTF-16 units: at least this many
ITEM_KIND_BY_ROLE = {
    "user": "user",
    "assistant": "assistant",
    "context": "context",
    "tool": "tool_result",
    "checkpoint": "summary",
}


class _PluginEntry(DshModel):
    original: str
    role: str = ""
    text: str = ""
    hidden: bool = False
    collapsed: bool = False
    base_edit_seq: int = -1
    message_id: str = ""

    @field_validator("role")
    @classmethod
    def _validate_role(cls, role: str) -> str:
        if role and role.lower() not in ITEM_KIND_BY_ROLE:
            raise ValueError(f"expected one of {', '.join(ITEM_KIND_BY_ROLE)}")
        return role.lower()


class _PluginFile(DshModel):
    sessions: dict[str, dict[str, Any]] = {}


class _PluginEdits(NamedTuple):
    entries: dict[str, _PluginEntry]
    error_message: str = ""


def read_plugin_edits(user: User, session: Session, log: Log) -> dict[str, DisplayEdit]:
    """Return unsaved display edits, by item id."""
    edits = {}
    for seq, entry in _load_plugin_edits(user, session).entries.items():
        if item := _find_item(log, seq, entry):
            edits[item.id] = edit = DisplayEdit(item=item.id, collapsed=entry.collapsed)
            if _get_last_edit_seq(log, item) in (-1, entry.base_edit_seq):
                edit.text, edit.hidden = sanitize_text(entry.text), entry.hidden
    return edits


def get_plugin_error(user: User, session: Session) -> str:
    """Return why entries of chat-edits.json are invalid for `session`, or ""."""
    return _load_plugin_edits(user, session).error_message


def _load_plugin_edits(user: User, session: Session) -> _PluginEdits:
    path = session.home.directory / "chat-edits.json"
    if not permissions.is_owner(user, session) or not path.exists():
        return _PluginEdits({})
    try:
        raw_entries = _parse_plugin_file(path, path.stat().st_mtime_ns).sessions.get(
            session.dsh_id, {}
        )
    except (OSError, ValueError, RecursionError) as error:
        return _PluginEdits({}, _format_error(error))
    entries, error_message = {}, ""
    for seq, raw_entry in raw_entries.items():
        try:
            entries[seq] = _PluginEntry.model_validate(raw_entry)
        except ValidationError as error:
            error_message = _format_error(error, seq)
    return _PluginEdits(entries, error_message)


@lru_cache(maxsize=2)
def _parse_plugin_file(path: Path, mtime_ns: int) -> _PluginFile:
    return _PluginFile.model_validate(json.loads(path.read_bytes()))


def _format_error(error: Exception, *key_path: str) -> str:
    if isinstance(error, ValidationError):
        first_error = error.errors()[0]
        return sanitize_text(
            " ".join([*key_path, *map(str, first_error["loc"]), f"({first_error['msg']})"])
        )
    return str(error)


def _find_item(log: Log, seq: str, entry: _PluginEntry) -> Item | None:
    """Return the item that `entry` refers to, or None.

    A format migration renumbers events, so `seq` alone could identify another message.
    """
    kinds = [ITEM_KIND_BY_ROLE[entry.role]] if entry.role else ITEM_KIND_BY_ROLE.values()
    candidates = [item for item in log.outline.iter_transcript() if item.kind in kinds]
    if entry.message_id and (
        id_matches := [i for i in candidates if i.id.startswith(f"{entry.message_id}.")]
    ):
        return id_matches[0]

    def has_original_text(item: Item) -> bool:
        text = log.read_text(item, item.original_location).replace("\r\n", "\n")
        return text[:PLUGIN_TEXT_CHARS] == entry.original[:PLUGIN_TEXT_CHARS]

    if seq_matches := [
        item for item in candidates if str(item.seq) == seq and has_original_text(item)
    ]:
        return seq_matches[0]
    text_matches = list(filter(has_original_text, candidates))
    return text_matches[0] if len(text_matches) == 1 else None


def _get_last_edit_seq(log: Log, item: Item) -> int:
    """Return the seq of the last context edit of `item`'s message: -1 if none, -2 if Desk's."""
    item_ids = {sibling.id for sibling in log.outline.get_message_items(item)}
    for edit in reversed(log.outline.edits):
        if item_ids & edit.before.keys():
            return int(edit.id.removeprefix("seq-")) if edit.id.startswith("seq-") else -2
    return -1
