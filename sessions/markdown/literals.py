"""Mask characters that CommonMark would consume, although their author meant them literally.

A mask is one noncharacter, which the parser treats as a letter, so offsets do not change.
"""

import re
from itertools import pairwise

_LITERALS, MASKS = "\\_*~|", "\ufdd3\ufdd4\ufdd5\ufdd6\ufdd7"
BACKSLASH_MASK, BAR_MASK = MASKS[0], MASKS[-1]
_MASK_TABLE = str.maketrans(_LITERALS, MASKS)
_UNMASK_TABLE = str.maketrans(MASKS, _LITERALS)

# A doubled backslash after the root means that the author escaped the path.
WINDOWS_ROOT_PATTERN = (
    r"(?:(?<![A-Za-z])[A-Za-z]:"
    r"|(?<![A-Za-z0-9\\:])\\\\[\w?.][\w.$-]*+"
    r"|(?<![A-Za-z0-9.\\~])(?:\.\.?|~)"
    r"|%\w++%)\\(?!\\)"
)
_WORD_DELIMITERS = r"\s|`\"\u3001\u3002\uff0c\uff1a\uff1b"
_SEGMENT = rf"(?:(?!\]\()[^\\{_WORD_DELIMITERS}])*+"
# A word with backslashes. It continues over the spaces in `Program Files (x86)\` and `my project\`,
# but not over `](`.
_BACKSLASH_WORD = re.compile(
    rf"(?:(?<![^{_WORD_DELIMITERS}])|(?<=\]\()){_SEGMENT}"
    r"(?:\\[^\W_][\w-]*+ [\w-]++(?=\\)"
    rf"|\\{_SEGMENT}(?:(?: (?=[A-Z0-9(][^:]){_SEGMENT}){{1,3}}(?=\\))?)++"
)
_COMMON_DIRECTORY_NAMES = "src|lib|docs|tests|pages|routes|scripts|styles|templates|components"
# A root, or a backslash that is not a plausible escape: `src\a`, `src\.env`, `src\__init__.py`.
_PATH_EVIDENCE = re.compile(
    rf"{WINDOWS_ROOT_PATTERN}|(?<=[\w\])])\\[^\W_]|(?<!\\)\\(?:\.[A-Za-z]|__)"
    # `a\_b.py` alone may be an escape. It is not beside an unescaped underscore, as in `a\_b_c.py`.
    r"|[^\W_]\\_[^\W_]++_[^\W_]|[^\W_]_[^\W_]++\\_"
    rf"|(?<![A-Za-z0-9_])(?:{_COMMON_DIRECTORY_NAMES})\\[_*\[][\w\]-]*+\.[A-Za-z]"
)
_PATH_LITERAL = re.compile(
    r"\\(?:\*{1,2}(?=\\|\.\w)|\*(?=\w))?"  # a separator, and a wildcard after it
    r"|(?<=\w)\*(?=\.\w)|~(?=[0-9])|_"
)
_DUNDER_NAME = re.compile(r"(?<!\w)__[a-z]++__(?=\.[a-z]|/\w)")

_DELIMITER_ROW = re.compile(r"[ \t>]*+\|?(?:[ \t]*+:?-++:?[ \t]*+(?:\||\r?\Z))++[ \t\r]*+")
_BAR = re.compile(r"(?<!\\)\|")
_CODE_SPAN = re.compile(r"(?<![`\\])(`{1,3})(?!`).+?(?<!`)\1(?!`)")


def can_have_literals(text: str) -> bool:
    """Return False if `mask_literals` cannot change `text`."""
    return "\\" in text or "__" in text or "|" in text


def mask_literals(text: str) -> str:
    """Mask the markup characters in file paths, and the bars that do not separate table cells."""
    if "\\" in text:
        text = _BACKSLASH_WORD.sub(_mask_windows_path, text)
    if "__" in text:
        text = _DUNDER_NAME.sub(_mask_match, text)
    return _mask_table_bars(text) if "|" in text else text


def unmask_literals(text: str) -> str:
    return text.translate(_UNMASK_TABLE)


def _mask_match(match: re.Match[str]) -> str:
    return match[0].translate(_MASK_TABLE)


def _mask_windows_path(match: re.Match[str]) -> str:
    word = match[0]
    if not _PATH_EVIDENCE.search(word):
        return word
    # Underscores at either end may be emphasis around the path, and `\|` is an escaped bar.
    start = len(word) - len(word.lstrip("_*(["))
    end = len(word.rstrip("_*)].,:;!?"))
    if match.string.startswith("\\|", match.end() - 1):
        end -= 1
    return word[:start] + _PATH_LITERAL.sub(_mask_match, word[start:end]) + word[end:]


def _mask_table_bars(text: str) -> str:
    """Mask surplus bars in each table row, since the parser drops cells after the last column."""
    lines: list[str] = []
    column_count = 0
    for line, next_line in pairwise([*text.split("\n"), ""]):
        if "|" in next_line and _DELIMITER_ROW.fullmatch(next_line):
            column_count = len(_find_separators(next_line)) + 1
            lines.append(_mask_code_bars(line, column_count))
        elif column_count and line.strip(" \t\r>"):
            lines.append(_mask_surplus_bars(_mask_code_bars(line, column_count), column_count))
        else:
            column_count = 0
            lines.append(line)
    return "\n".join(lines)


def _find_separators(row: str) -> list[int]:
    """Return the offsets of the bars between the cells of `row`, without the two outer bars."""
    start = len(row) - len(row.lstrip(" \t>")) + 1
    return [bar.start() for bar in _BAR.finditer(row, start, len(row.rstrip()) - 1)]


def _mask_code_bars(row: str, column_count: int) -> str:
    if len(_find_separators(row)) < column_count:
        return row
    return _CODE_SPAN.sub(lambda code_span: _BAR.sub(BAR_MASK, code_span[0]), row)


def _mask_surplus_bars(row: str, column_count: int) -> str:
    """Merge the cells after column `column_count` into that column, unless they are empty."""
    characters = list(row)
    content_end = len(row.rstrip(" \t\r|"))
    for offset in _find_separators(row)[column_count - 1 :]:
        if offset < content_end:
            characters[offset] = BAR_MASK
    return "".join(characters)
