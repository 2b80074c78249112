"""Build the URLs of the workspace files that a transcript refers to."""

import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from config.accounts.models import User
from quotes import workspace
from sessions import permissions
from sessions.log.outline import Outline
from sessions.markdown.file_references import FileReference
from sessions.models import Session
from sessions.transcript.file_view import build_query_string

MAX_RESOLVED_PATHS = 300  # per request; each costs a few `lstat` calls
FILE_TOOLS = frozenset({"read", "edit", "write"})


class FileLinker:
    """Links `user` to files in the workspace of `session`. Caches lookups for one request."""

    def __init__(self, user: User, session: Session, outline: Outline) -> None:
        self._user, self._session, self._outline = user, session, outline
        self._resolved_paths: dict[str, str | None] = {}

    def get_url(self, reference: FileReference) -> str | None:
        """Return the URL of `reference`, or None if the user may not read the workspace.

        A reference with lines may be ordinary text, so its path must also resolve to a file.
        """
        if not reference.path or self._root is None:
            return None
        if reference.lines is None:
            return f"{self._view_url}?{build_query_string(reference.path, None)}"
        path = self._resolve_path(reference.path) or self._resolve_suffix(reference.path)
        if path is None:
            return None
        query = build_query_string(path, reference.lines)
        return f"{self._view_url}?{query}#L{reference.lines.first}"

    @cached_property
    def _root(self) -> Path | None:
        root = permissions.get_readable_workspace(self._user, self._session)
        return root and root.resolve()

    @cached_property
    def _view_url(self) -> str:
        return self._session.get_url("file")

    @cached_property
    def _tool_paths_by_name(self) -> dict[str, set[str]]:
        """The paths of the files that the session's tools read or changed, by file name."""
        paths_by_name: dict[str, set[str]] = defaultdict(set)
        for item in self._outline.items.values():
            if item.name in FILE_TOOLS and item.kind == "tool_call":
                path = item.label.replace("\\", "/")
                paths_by_name[path.rpartition("/")[2]].add(path)
        return paths_by_name

    def _resolve_path(self, path: str) -> str | None:
        """Return `path` relative to the workspace, or None unless it is a file inside it."""
        if path not in self._resolved_paths and len(self._resolved_paths) < MAX_RESOLVED_PATHS:
            assert self._root
            file = workspace.resolve_file(self._root, path) if self._is_under_root(path) else None
            self._resolved_paths[path] = file.relative_to(self._root).as_posix() if file else None
        return self._resolved_paths.get(path)

    def _is_under_root(self, path: str) -> bool:
        """Compare `path` as text, because accessing one outside may contact a network drive."""
        assert self._root
        absolute_path = Path(os.path.normpath(self._root / path.replace("\\", "/")))
        return any(map(absolute_path.is_relative_to, (self._root, Path(self._session.cwd))))

    def _resolve_suffix(self, partial_path: str) -> str | None:
        """Return the only file used by the session's tools whose path ends in `partial_path`."""
        suffix = "/" + partial_path.replace("\\", "/")
        tool_paths = self._tool_paths_by_name.get(suffix.rpartition("/")[2], ())
        matches = {self._resolve_path(path) for path in tool_paths if path.endswith(suffix)}
        return matches.pop() if len(matches) == 1 else None
