"""Compares the snapshots that a session shows with the files in its workspace."""

from collections.abc import Collection
from functools import partial

from config.accounts.models import User
from config.core.errors import ConflictError, gettext_noop
from quotes import snapshot_message, store
from quotes.origins import Origin
from quotes.snapshot_message import CodeSnippet
from quotes.sources import SourceReader
from quotes.views import ResolvedSnapshot
from sessions import permissions
from sessions.catalog.logs import open_log
from sessions.composer import code_quotes
from sessions.log.reader import Log
from sessions.markdown.diff import compute_line_diff
from sessions.models import Session


def resolve_snapshots(
    user: User, session: Session, snapshot_ids: Collection[str]
) -> dict[str, ResolvedSnapshot]:
    """Return those of `snapshot_ids` that exist, with a status if `user` may read the workspace."""
    stored_snapshots = store.read_snapshots(user, snapshot_ids)
    logged_snippets, edited_ids = _read_logged_snapshots(
        open_log(session), set(snapshot_ids) - stored_snapshots.keys()
    )
    root = permissions.get_readable_workspace(user, session)
    reader = SourceReader(root) if root else None
    snapshots = {}
    for snapshot_id in snapshot_ids:
        snippet, origin = stored_snapshots.get(snapshot_id) or (
            logged_snippets.get(snapshot_id) or code_quotes.find_plugin_snapshot(user, snapshot_id),
            None,
        )
        if snippet is None:
            continue
        # A diff of a redacted or edited snapshot would reveal the removed text.
        is_altered = snapshot_id.startswith(store.REDACTED_ID_PREFIX) or snapshot_id in edited_ids
        if reader is None or is_altered:
            snapshots[snapshot_id] = ResolvedSnapshot(snippet)
            continue
        status = reader.get_status(snippet, origin)
        get_diff = partial(
            compute_line_diff, status.comparison.old_code, status.comparison.new_code
        )
        snapshots[snapshot_id] = ResolvedSnapshot(snippet, origin, status, get_diff)
    return snapshots


def read_current_code(user: User, session: Session, snapshot_id: str) -> tuple[CodeSnippet, Origin]:
    """Return what the code of `snapshot_id` has become, or raise ConflictError."""
    snapshot = resolve_snapshots(user, session, [snapshot_id]).get(snapshot_id)
    root = permissions.get_readable_workspace(user, session)
    if not (root and snapshot and snapshot.status and snapshot.status.comparison.can_update):
        raise ConflictError(
            gettext_noop("The workspace has no newer version of %(name)s to update to."),
            name=(snapshot.snippet.header if snapshot else snapshot_id)[
                : code_quotes.MAX_ERROR_NAME_CHARS
            ],
        )
    code = snapshot.status.current_snippet
    is_whole_file = bool(snapshot.origin and snapshot.origin.is_whole_file)
    return code, SourceReader(root).record_origin(code, can_be_whole_file=is_whole_file)


def _read_logged_snapshots(
    log: Log, missing_ids: set[str]
) -> tuple[dict[str, CodeSnippet], set[str]]:
    """Return the last logged code of `missing_ids`, and the ids in edited snapshot messages."""
    snippets: dict[str, CodeSnippet] = {}
    edited_ids: set[str] = set()
    for item in reversed(list(log.outline.iter_transcript())):
        if item.name == snapshot_message.SOURCE_KIND and (missing_ids or item.is_edited):
            message_snippets = snapshot_message.parse_snapshot_message(log.read_text(item))
            snippets = message_snippets | snippets
            missing_ids = missing_ids - message_snippets.keys()
            edited_ids.update(message_snippets if item.is_edited else ())
    return snippets, edited_ids
