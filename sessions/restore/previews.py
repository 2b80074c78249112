"""What a preview shows of a file restore."""

from typing import Literal

from pydantic import BaseModel

from config.core.text import sanitize_text
from sessions.checkpoints import store
from sessions.checkpoints.store import FileVersion
from sessions.markdown.diff import DiffLine, compute_line_diff
from sessions.restore.plan import Conflict, FileRestore, Resolution

type Outcome = Literal["restored", "recreated", "deleted", "unchanged"]

MAX_DIFFED_BYTES = 1_000_000
MAX_DIFF_LINES = 2000


class FilePreview(BaseModel):
    id: str  # see `FileRestore.id`
    workspace: str
    path: str
    conflict: Conflict | None
    outcomes: dict[Resolution, Outcome]  # for each choice
    resolution: Resolution | None
    is_from_log: bool

    @property
    def display_path(self) -> str:
        return sanitize_text(self.path)

    @property
    def outcome(self) -> Outcome | None:
        return self.outcomes[self.resolution] if self.resolution else None


def build_file_preview(restore: FileRestore) -> FilePreview:
    return FilePreview(
        id=restore.id,
        workspace=restore.workspace,
        path=restore.path,
        conflict=restore.conflict,
        outcomes={
            choice: get_outcome(restore.current, restore.targets.get(choice, restore.current))
            for choice in restore.choices
        },
        resolution=restore.resolution,
        is_from_log=restore.is_from_log,
    )


def get_outcome(current: FileVersion | None, target: FileVersion | None) -> Outcome:
    if current == target:
        return "unchanged"
    return "deleted" if not target else "restored" if current else "recreated"


def compute_restore_diff(restore: FileRestore, resolution: Resolution) -> list[DiffLine] | None:
    """Return the diff of `resolution`, or None if a side is binary or either limit is exceeded."""
    versions = (restore.current, restore.targets[resolution])
    contents = [store.read_blob(version.blob_id) if version else b"" for version in versions]
    if any(b"\0" in content or len(content) > MAX_DIFFED_BYTES for content in contents):
        return None
    old_text, new_text = (content.decode("utf-8-sig", "replace") for content in contents)
    lines = compute_line_diff(old_text, new_text)
    return lines if len(lines) <= MAX_DIFF_LINES else None
