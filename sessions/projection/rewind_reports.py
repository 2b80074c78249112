"""Describes the files of a rewind for the commands."""

from collections.abc import Iterable

from django.utils.translation import gettext as _

from config.core.text import sanitize_text
from sessions.checkpoints.changes import TurnChanges
from sessions.log.outline import Edit
from sessions.models import Session
from sessions.restore.plan import FileRestore
from sessions.restore.previews import Outcome, build_file_preview, get_outcome
from sessions.restore.records import load_files


def describe_restores(restores: Iterable[FileRestore]) -> list[str]:
    return [
        _describe_file(restore.path, build_file_preview(restore).outcome)
        for restore in restores
        if restore.conflict or restore.current != restore.target
    ]


def describe_restored_files(session: Session, edit: Edit) -> list[str]:
    """Return a line for each file that `edit` has replaced."""
    return [
        _describe_file(file.path, get_outcome(file.before, file.after))
        for rewind in session.rewinds.filter(record_id=edit.id)
        for file in load_files(rewind)
        if file.before != file.after
    ]


def describe_unknown_changes(turns: Iterable[TurnChanges]) -> list[str]:
    return [
        _("Turn %(turn)s has no complete checkpoint: its shell changes are unknown.")
        % {"turn": turn.turn}
        for turn in turns
        if turn.has_unknown_changes
    ]


def _describe_file(path: str, outcome: Outcome | None) -> str:
    match outcome:
        case None:
            template = _("Conflict in file %(path)s")
        case "unchanged":
            template = _("Kept file %(path)s")
        case "deleted":
            template = _("Deleted file %(path)s")
        case "restored" | "recreated":
            template = _("Restored file %(path)s")
    return template % {"path": sanitize_text(path)}
