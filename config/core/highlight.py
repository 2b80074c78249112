"""Syntax highlighting that preserves every character, so that source offsets stay valid."""

import html
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache

from pygments.token import STANDARD_TYPES, _TokenType
lazy from pygments.lexer import Lexer
lazy from pygments.lexers import get_all_lexers, get_lexer_by_alias

from config import limits

# Lexers backtrack, and a running regex match cannot be interrupted. So line length and chunk size
# are limited, and the timeout is checked between tokens.
_MAX_LINE_CHARS = 1000
_MAX_CHUNK_CHARS = 16_000
_LEXER_TIMEOUT_SECONDS = 1.0

_LONG_LINE = re.compile(rf"^(.{{{_MAX_LINE_CHARS},}}+\n?)", re.MULTILINE)
# An unindented line after a blank one is seldom inside a string or a comment.
_CHUNK_BOUNDARY = re.compile(r".*\n\n(?=\S)|.*\n", re.DOTALL)
_UNSTYLED_CLASSES = frozenset({"w", "n", "err"})
_ALIASES = frozendict({"yml": "yaml", "jsonc": "json", "jsonl": "json", "txt": "text"})


def escape_text(text: str) -> str:
    # A browser would normalize a literal CR LF to one character.
    return html.escape(text, quote=False).replace("\r", "&#13;")


def highlight_parts(parts: tuple[str, ...], language: str) -> tuple[str, ...]:
    """Highlight the concatenation of `parts` as `language`, and return the HTML of each part."""
    name = language.lower()
    name = _ALIASES.get(name, name)
    return _highlight_with_cache(
        parts,
        (name,) if name in _get_language_aliases() else _get_languages_for_filename(f"_.{name}"),
    )


def highlight_lines(code: str, filename: str) -> list[str]:
    """Return the HTML of each item of `code.split("\\n")`."""
    parts = tuple(re.split("(\n)", code))
    return list(
        _highlight_with_cache(parts, _get_languages_for_filename(re.split(r"[/\\]", filename)[-1]))[
            ::2
        ]
    )


def _highlight_with_cache(parts: tuple[str, ...], languages: tuple[str, ...]) -> tuple[str, ...]:
    size = sum(map(len, parts))
    if not languages or size > limits.MAX_HIGHLIGHTED_CHARS:
        return tuple(map(escape_text, parts))
    build_cached_markup = _build_short_markup if size <= _MAX_CHUNK_CHARS else _build_long_markup
    return build_cached_markup(parts, languages)


def _build_markup(parts: tuple[str, ...], languages: tuple[str, ...]) -> tuple[str, ...]:
    code = "".join(parts)
    runs = iter(_compute_styled_runs(code, _get_lexer(languages)))
    html_parts: list[str] = []
    position, run_end, css_class = 0, 0, ""
    for part in parts:
        part_end = position + len(part)
        fragments: list[str] = []
        while position < part_end:
            if position == run_end:
                run_end, css_class = next(runs, (len(code), ""))
            text = escape_text(code[position : min(run_end, part_end)])
            fragments.append(f'<span class="{css_class}">{text}</span>' if css_class else text)
            position = min(run_end, part_end)
        html_parts.append("".join(fragments))
    return tuple(html_parts)


# Long inputs have a separate, smaller cache, which bounds memory use.
_build_short_markup = lru_cache(maxsize=512)(_build_markup)
_build_long_markup = lru_cache(maxsize=8)(_build_markup)


def _compute_styled_runs(code: str, lexer: Lexer) -> list[tuple[int, str]]:
    """Return (end offset, CSS class) for each run in `code`. Text after the last is unstyled."""
    runs: list[tuple[int, str]] = []
    position = 0
    deadline = time.thread_time() + _LEXER_TIMEOUT_SECONDS
    with suppress(Exception):  # if the lexer raises, the rest of `code` is unstyled
        for token_count, (text, css_class) in enumerate(_tokenize_code(code, lexer)):
            if not code.startswith(text, position) or (
                token_count % 8 == 0 and time.thread_time() > deadline
            ):
                break
            position += len(text)
            if runs and runs[-1][1] == css_class:
                runs[-1] = position, css_class
            elif text:
                runs.append((position, css_class))
    return runs


def _tokenize_code(code: str, lexer: Lexer) -> Iterator[tuple[str, str]]:
    for index, section in enumerate(_LONG_LINE.split(code)):
        if index % 2:
            yield section, ""
            continue
        for chunk in _split_chunks(section):
            # get_tokens() would normalise newlines, which moves the offsets. Many lexers need
            # the last line to end, so a newline is appended and then removed.
            remaining_chars = len(chunk)
            for _, token_type, text in lexer.get_tokens_unprocessed(
                chunk.removesuffix("\n") + "\n"
            ):
                yield text[:remaining_chars], "" if text.isspace() else _get_css_class(token_type)
                remaining_chars = max(remaining_chars - len(text), 0)


def _split_chunks(code: str) -> Iterator[str]:
    start = 0
    while start < len(code):
        end = start + _MAX_CHUNK_CHARS
        if end < len(code) and (boundary := _CHUNK_BOUNDARY.match(code, start, end)):
            end = boundary.end()
        yield code[start:end]
        start = end


@cache
def _get_css_class(token_type: _TokenType) -> str:
    while token_type not in STANDARD_TYPES and token_type.parent is not None:
        token_type = token_type.parent
    css_class = STANDARD_TYPES.get(token_type, "")
    return "" if css_class in _UNSTYLED_CLASSES else css_class


@cache
def _get_lexer(languages: tuple[str, ...]) -> Lexer:
    """Return the lexer with the highest Pygments priority among `languages`."""
    lexers: Iterator[Lexer] = map(get_lexer_by_alias, languages)
    return max(lexers, key=lambda lexer: (lexer.priority, type(lexer).__name__))


def _get_languages_for_filename(filename: str) -> tuple[str, ...]:
    patterns = _get_languages_by_pattern()
    extension = filename.rpartition(".")[2].lower() if "." in filename else ""
    return patterns.get(filename) or patterns.get(f"*.{extension}", ())


@cache
def _get_language_aliases() -> frozenset[str]:
    return frozenset(alias for aliases, _ in _list_builtin_lexers() for alias in aliases)


@cache
def _get_languages_by_pattern() -> dict[str, tuple[str, ...]]:
    languages: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for aliases, patterns in _list_builtin_lexers():
        for pattern in patterns:
            languages[pattern] += aliases[:1]
    return dict(languages)


def _list_builtin_lexers() -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Return (aliases, filename patterns) for each built-in lexer.

    Pygments' look-up functions are slow: they try every pattern, then scan installed packages.
    """
    return [(aliases, patterns) for _, aliases, patterns, _ in get_all_lexers(plugins=False)]
