"""Build the read-only view of a workspace file, as a window of highlighted lines."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from django.utils.safestring import SafeString, mark_safe

from quotes import workspace
from quotes.listings import CodeLine, build_code_lines
from sessions.composer import code_quotes
from sessions.markdown.file_references import LineRange

CONTEXT_LINE_COUNT = 150  # before and after the target lines, and for each further request
MAX_WINDOW_LINE_COUNT = 2000
# Up to this size the lexer reads the whole file, since a window may start inside a string.
_MAX_LEXED_FILE_CHARS = 64_000


@dataclass(frozen=True, slots=True)
class FileView:
    path: str  # relative to the workspace, with "/"
    lines: list[CodeLine]
    line_count: int  # of the whole file
    target: LineRange | None  # the lines to highlight

    @property
    def query_string(self) -> str:
        return build_query_string(self.path, self.target)

    @property
    def is_target_missing(self) -> bool:
        return self.target is not None and self.target.first > self.line_count

    @property
    def previous_window(self) -> LineRange | None:
        last = self.lines[0].number - 1 if self.lines else 0
        return LineRange(max(last - CONTEXT_LINE_COUNT + 1, 1), last) if last else None

    @property
    def next_window(self) -> LineRange | None:
        last = self.lines[-1].number if self.lines else self.line_count
        return LineRange(last + 1, last + CONTEXT_LINE_COUNT) if last < self.line_count else None

    def render_lines(self) -> SafeString:
        """Return the markup of `lines`. A template loop would take most of the request's time."""
        first, last = self.target or (0, 0)
        return mark_safe(
            "".join(
                f'<span class="line{" highlighted" * (first <= number <= last)}"'
                f' data-number="{number}" id="L{number}">{markup}\n</span>'
                for number, markup, _ in self.lines
            )
        )


def build_query_string(path: str, target: LineRange | None) -> str:
    return urlencode({"path": path} | ({"lines": str(target)} if target else {}))


def build_file_view(root: Path, path: str, target: LineRange | None) -> FileView:
    """Return a view of all lines of `path`."""
    relative_path, lines = _read_lines(root, path)
    code_lines = build_code_lines("\n".join(lines), relative_path) if lines else []
    return FileView(relative_path, code_lines, len(lines), target)


def build_window_view(
    root: Path, path: str, target: LineRange | None, window: LineRange | None
) -> FileView:
    """Return a view of the lines of `path` in `window`, which defaults to those around `target`."""
    relative_path, lines = _read_lines(root, path)
    if window is None:
        first, last = target or (1, 1)
        window = LineRange(
            max(min(first, len(lines)) - CONTEXT_LINE_COUNT, 1), last + CONTEXT_LINE_COUNT
        )
    start = window.first - 1
    end = min(window.last, start + MAX_WINDOW_LINE_COUNT, len(lines))
    if start >= end:
        code_lines = []
    elif sum(map(len, lines)) <= _MAX_LEXED_FILE_CHARS:
        code_lines = build_code_lines("\n".join(lines), relative_path)[start:end]
    else:
        code_lines = build_code_lines("\n".join(lines[start:end]), relative_path, window.first)
    return FileView(relative_path, code_lines, len(lines), target)


def _read_lines(root: Path, path: str) -> tuple[str, list[str]]:
    """Return `path` relative to `root`, and its lines. Raise DeskError if it cannot be read."""
    file = workspace.resolve_file(root, path)
    text = workspace.read_text(file) if file else None
    if file is None or text is None:
        raise code_quotes.build_read_error(file, path)
    lines = text.removesuffix("\n").split("\n") if text else []
    return file.relative_to(root.resolve()).as_posix(), lines
