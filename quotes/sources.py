"""Reads the workspace files that snapshots were taken from."""

from dataclasses import dataclass
from pathlib import Path

from quotes import comparison, pastes, workspace
from quotes.comparison import Comparison, Verdict
from quotes.origins import Origin
from quotes.snapshot_message import CodeSnippet


@dataclass(frozen=True, slots=True)
class SnapshotStatus:
    comparison: Comparison
    path: str  # relative to the workspace; empty if there is no such file
    is_readable: bool = True
    is_external: bool = False  # the snapshot is known not to come from a file in this workspace

    @property
    def current_snippet(self) -> CodeSnippet:
        result = self.comparison
        paste = pastes.Paste(self.path, result.start, result.end, result.verbatim_code)
        return CodeSnippet(paste.header, paste.code)


class SourceReader:
    """Reads each file of the workspace `root` at most once. An instance serves one request."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._texts: dict[str, str | None] = {}

    def record_origin(self, snippet: CodeSnippet, *, can_be_whole_file: bool = False) -> Origin:
        """Return the origin of `snippet`, which is being taken now."""
        path = self._resolve_header(snippet.header)
        text = self._read_text(path) if path else None
        if text is None:
            return Origin(workspace=str(self._root))
        is_whole_file = can_be_whole_file and text.strip() == snippet.code.strip()
        return Origin(
            workspace=str(self._root),
            path=path,
            is_whole_file=is_whole_file,
            excerpt=None if is_whole_file else comparison.locate_snapshot(snippet, text),
        )

    def get_status(self, snippet: CodeSnippet, origin: Origin | None) -> SnapshotStatus:
        if origin and origin.path:
            path = self._resolve_path(origin.path)
        else:
            path = self._resolve_header(snippet.header)
        text = self._read_text(path) if path else None
        if text is not None:
            return SnapshotStatus(comparison.compare_snapshot(snippet, text, origin), path)
        had_file = bool(origin and origin.path and origin.workspace == str(self._root))
        return SnapshotStatus(
            Comparison(Verdict.DELETED if had_file and not path else Verdict.NOT_FOUND),
            path,
            is_readable=False,
            is_external=bool(origin) and not had_file,
        )

    def _read_text(self, path: str) -> str | None:
        if path not in self._texts:
            file = workspace.resolve_file(self._root, path)
            self._texts[path] = workspace.read_text(file) if file else None
        return self._texts[path]

    def _resolve_header(self, header: str) -> str:
        """Return the file that `header` names by path or, as editors copy it, by unique name."""
        path = pastes.split_header(header)[0]
        if resolved_path := self._resolve_path(path):
            return resolved_path
        is_bare_name = pastes.format_label(path) == path
        return (is_bare_name and workspace.find_by_name(self._root, path)) or ""

    def _resolve_path(self, path: str) -> str:
        file = workspace.resolve_file(self._root, path)
        return file.relative_to(self._root).as_posix() if file else ""
