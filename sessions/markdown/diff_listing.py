"""Render a line diff as HTML, with line numbers and syntax highlighting."""

from collections.abc import Sequence

from config.core.highlight import highlight_lines
from sessions.markdown.diff import DiffLine

_CSS_CLASS_BY_SIGN = frozendict({"+": "line added", "-": "line removed"})


class _SafeHtml(str):
    """Markup that templates do not escape. This package cannot import Django's `SafeString`."""

    __slots__ = ()

    def __html__(self) -> str:
        return self

    def __str__(self) -> str:
        return self


def render_diff_listing(lines: Sequence[DiffLine], filename: str) -> str:
    """Return `lines` as a `<pre>` element, highlighted in the language of `filename`.

    Signs and line numbers are attributes, so a selection contains only the text of the lines.
    """
    # Each side is highlighted separately, because their interleaved lines are not valid source.
    old_markup = iter(_highlight_side(lines, "+", filename))
    new_markup = iter(_highlight_side(lines, "-", filename))
    numbers = (number or 0 for line in lines for number in (line.old_number, line.new_number))
    max_number = max(numbers, default=0)
    width = len(str(max_number)) if max_number else 0
    spans = []
    for line in lines:
        old_html = "" if line.sign == "+" else next(old_markup)
        line_html = old_html if line.sign == "-" else next(new_markup)
        gutter = f"{line.old_number or '':>{width}} {line.new_number or '':>{width}}" * bool(width)
        spans.append(
            f'<span class="{_CSS_CLASS_BY_SIGN.get(line.sign, "line")}" data-number="{line.sign}"'
            f' data-gutter="{gutter} {line.sign}">{line_html}\n</span>'
        )
    return _SafeHtml(f'<pre class="listing diff numbered" tabindex="0">{"".join(spans)}</pre>')


def count_changed_lines(lines: Sequence[DiffLine]) -> tuple[int, int]:
    """Return the numbers of added and removed lines."""
    return sum(line.sign == "+" for line in lines), sum(line.sign == "-" for line in lines)


def _highlight_side(lines: Sequence[DiffLine], excluded_sign: str, filename: str) -> list[str]:
    code = "\n".join([line.text for line in lines if line.sign != excluded_sign])
    return highlight_lines(code, filename)
