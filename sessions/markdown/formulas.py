"""Convert LaTeX formulas to MathML, within size and depth limits."""

import re
from functools import lru_cache

from math_core import LatexError, LatexToMathML

_CONVERTER = LatexToMathML(fancy_error=False)
_BLOCKQUOTE_PREFIX = re.compile(r"\n[ \t>]*")

# math-core recurses without a limit, and a deep formula would crash the whole process.
_MAX_FORMULA_CHARS = 8000
_MAX_FORMULA_DEPTH = 150
_LATEX_TOKEN = re.compile(r"\\(?:[A-Za-z]+|.)|%[^\n]*|\S", re.DOTALL)
_LATEX_MACRO = re.compile(r"\\(?:[a-z]*command|[gex]?def|(?:future)?let|Declare\w+)(?![A-Za-z])")


def convert_to_mathml(source: str) -> str | None:
    return _convert_cached(source) if len(source) <= _MAX_FORMULA_CHARS else None


@lru_cache(maxsize=1024)
def _convert_cached(source: str) -> str | None:
    delimiter_length = 2 if source.startswith(("$$", "\\")) else 1
    latex = _BLOCKQUOTE_PREFIX.sub("\n", source[delimiter_length:-delimiter_length])
    if _LATEX_MACRO.search(latex) or _can_exceed_depth_limit(latex):
        return None
    try:
        is_block = source.startswith(("$$", "\\["))
        return _CONVERTER.convert_with_local_state(latex, displaystyle=is_block)
    except LatexError:
        return None


def _can_exceed_depth_limit(latex: str) -> bool:
    """Return whether an upper bound of the depth of `latex` exceeds `_MAX_FORMULA_DEPTH`.

    Every command counts as one level, since it may take the rest of its row as an argument.
    """
    group_depths: list[int] = []
    depth = 0
    for token in _LATEX_TOKEN.findall(latex):
        if token in ("{", "\\left", "\\begin"):
            depth += 1
            group_depths.append(depth)
        elif token in ("}", "\\right", "\\end"):
            depth = group_depths.pop() - 1 if group_depths else depth
        elif token in ("\\\\", "&"):
            depth = group_depths[-1] if group_depths else 0
        elif token[0] in "\\^_":
            depth += 1
        if depth > _MAX_FORMULA_DEPTH:
            return True
    return False
