"""Reads code from pastes and `@` mentions, and looks up snapshots by id."""

import os
import re
from pathlib import Path

from django.conf import settings

from config import limits
from config.accounts.models import User
from config.core.errors import DeskError, TooLargeError, gettext_noop
from quotes import pastes, snapshot_message, store, workspace
from quotes.snapshot_message import CodeSnippet
from sessions import permissions
from sessions.log.reader import Log
from sessions.models import Session

MAX_ERROR_NAME_CHARS = 300
MENTION_PATTERN = re.compile(r"(?P<path>.+?)(?:[:：](?P<start>\d{1,9})(?:-(?P<end>\d{1,9}))?)?")


def parse_pasted_code(user: User, session: Session, text: str) -> CodeSnippet | None:
    """Return the code in `text` if it has a path header or matches a workspace file."""
    environment = settings.ENVIRONMENT
    workspace_root = permissions.get_readable_workspace(user, session)
    thresholds = pastes.PasteThresholds(
        environment.dsh_code_quote_min_inserted, environment.dsh_code_quote_min_single_line_chars
    )
    paste = pastes.parse_paste(
        text,
        thresholds,
        lambda path: bool(workspace_root and workspace.resolve_file(workspace_root, path)),
    )
    cleaned_text = pastes.normalize_paste(text)
    is_searchable = (
        len(cleaned_text) >= thresholds.min_inserted_chars
        and "\n" in cleaned_text
        and "⟦" not in cleaned_text
    )
    if (
        not paste
        and workspace_root
        and is_searchable
        and pastes.has_enough_code(cleaned_text, thresholds)
    ):
        paste = workspace.locate_paste(workspace_root, text)
    return CodeSnippet(paste.header, paste.code) if paste else None


def read_mentioned_code(user: User, session: Session, mention: str) -> CodeSnippet:
    """Read the workspace lines that `mention` names: `src/cart.py` or `src/cart.py:7-9`."""
    workspace_root = permissions.get_readable_workspace(user, session)
    match = MENTION_PATTERN.fullmatch(mention)
    if not workspace_root or not match:
        raise build_read_error(None, mention)
    start_line = int(match["start"]) if match["start"] else None
    end_line = int(match["end"]) if match["end"] else None
    if paste := workspace.read_lines(workspace_root, match["path"], start_line, end_line):
        return CodeSnippet(paste.header, paste.code)
    file_path = workspace.resolve_file(workspace_root, match["path"])
    text = workspace.read_text(file_path) if file_path else None
    if text is None:
        raise build_read_error(file_path, mention)
    if not text:
        raise DeskError(gettext_noop("%(name)s is empty."), name=mention[:MAX_ERROR_NAME_CHARS])
    raise DeskError(
        gettext_noop("Invalid line range in %(name)s: the file has lines 1-%(count)s."),
        name=mention[:MAX_ERROR_NAME_CHARS],
        count=text.removesuffix("\n").count("\n") + 1,
    )


def is_whole_file_mention(mention: str) -> bool:
    match = MENTION_PATTERN.fullmatch(mention)
    return bool(match and not match["start"])


def resolve_mention(user: User, session: Session, mention: str) -> str:
    """Return `mention` with the path of the file that it names exactly, or "" if it names none.

    A hidden or ignored file needs line numbers: "never read @.env" must not attach it.
    """
    workspace_root = permissions.get_readable_workspace(user, session)
    match = MENTION_PATTERN.fullmatch(mention)
    if not workspace_root or not match:
        return ""
    if file_path := workspace.resolve_file(workspace_root, match["path"]):
        return mention if match["start"] or workspace.is_listed(workspace_root, file_path) else ""
    if not pastes.is_file_name(match["path"]):
        return ""
    path = workspace.find_by_name(workspace_root, match["path"])
    return path + mention[match.end("path") :] if path else ""


def build_read_error(file_path: Path | None, name: str) -> DeskError:
    """Return the error that explains why `file_path`, requested as `name`, cannot be read."""
    if file_path and file_path.stat().st_size > limits.MAX_WORKSPACE_FILE_BYTES:
        return TooLargeError(
            gettext_noop("%(name)s is over the limit of %(limit)s MB for a workspace file."),
            name=name[:MAX_ERROR_NAME_CHARS],
            limit=limits.MAX_WORKSPACE_FILE_BYTES // limits.MB,
        )
    if file_path and os.access(file_path, os.R_OK) and workspace.read_text(file_path) is None:
        return DeskError(
            gettext_noop("%(name)s is not UTF-8 text. If it is text, save it as UTF-8 first."),
            name=name[:MAX_ERROR_NAME_CHARS],
        )
    return DeskError(
        gettext_noop("The workspace has no such text: %(name)s"), name=name[:MAX_ERROR_NAME_CHARS]
    )


def find_snapshot(user: User, log: Log, snapshot_id: str) -> CodeSnippet | None:
    """Look up `snapshot_id` in Desk's store, then in `log`, then in the plugin's file."""
    return (
        store.load_snapshot(user, snapshot_id)
        or find_logged_snapshot(log, snapshot_id)
        or find_plugin_snapshot(user, snapshot_id)
    )


def find_logged_snapshot(log: Log, snapshot_id: str) -> CodeSnippet | None:
    """Return the code of `snapshot_id` from the last snapshot message in `log` that has it."""
    for item in map(log.outline.items.__getitem__, reversed(log.outline.transcript_ids)):
        is_snapshot_message = item.name == snapshot_message.SOURCE_KIND
        if is_snapshot_message and (
            code := snapshot_message.parse_snapshot_message(log.read_text(item)).get(snapshot_id)
        ):
            return code
    return None


def find_plugin_snapshot(user: User, snapshot_id: str) -> CodeSnippet | None:
    if not permissions.can_read_plugin_snapshots(user):
        return None
    return store.read_plugin_snapshot(snapshot_id)
