"""Highlighted, numbered lines of code for the template `quotes/code.html#lines`."""

from typing import NamedTuple

from django.utils.safestring import SafeString, mark_safe

from config.core.highlight import highlight_lines


class CodeLine(NamedTuple):
    number: int
    html: SafeString
    offset: int | None = None  # of the line, in the quotable text


def build_code_lines(code: str, filename: str, first_line_number: int = 1) -> list[CodeLine]:
    return [
        CodeLine(number, mark_safe(line))
        for number, line in enumerate(highlight_lines(code, filename), first_line_number)
    ]
