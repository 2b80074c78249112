"""Convert terminal output to HTML. Colours are classes, since the CSP forbids style attributes."""

import html
import re

_ESCAPE_SEQUENCE = re.compile(
    r"\x1b(?:\[(?P<style>[0-9;:]*+)m"
    r"|\[[0-?]*+[ -/]*+[@-~]?"  # moves the cursor, erases, sets a mode
    r"|[\]PX^_][^\x07\x1b\n]*+(?:\x07|\x1b\\)?"  # sets the title, or a hyperlink's URL
    r"|[ -/]*+[0-~]?)"
)
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f]")
_COLOURS = frozendict({str(30 + n): n for n in range(8)} | {str(90 + n): 8 + n for n in range(8)})
_EXTENDED_COLOURS = ("38", "48", "58")  # text, background, underline
_ARGUMENT_COUNTS = frozendict({"5": 1, "2": 3})  # by colour mode: 5 is a palette index, 2 is RGB


def ansi_to_html(text: str) -> str:
    fragments: list[str] = []
    is_bold, colour = False, None
    position = 0
    for sequence in _ESCAPE_SEQUENCE.finditer(text):
        fragments.append(_render_styled_text(text[position : sequence.start()], is_bold, colour))
        position = sequence.end()
        if sequence["style"] is not None:
            is_bold, colour = _apply_style_codes(sequence["style"], is_bold, colour)
    fragments.append(_render_styled_text(text[position:], is_bold, colour))
    return "".join(fragments)


def ansi_to_text(text: str) -> str:
    """Return the text content of `ansi_to_html(text)`."""
    return _CONTROL.sub("", _ESCAPE_SEQUENCE.sub("", text) if "\x1b" in text else text)


def _apply_style_codes(
    parameters: str, is_bold: bool, colour: int | None
) -> tuple[bool, int | None]:
    codes = (code.lstrip("0") for code in parameters.split(";"))
    for code in codes:
        if not code:
            is_bold, colour = False, None
        elif code in ("1", "22"):
            is_bold = code == "1"
        elif code in _COLOURS:
            colour = _COLOURS[code]
        elif code in ("38", "39") or code.startswith("38:"):
            colour = None
        if code in _EXTENDED_COLOURS:
            for _ in range(_ARGUMENT_COUNTS.get(next(codes, ""), 0)):
                next(codes, None)
    return is_bold, colour


def _render_styled_text(text: str, is_bold: bool, colour: int | None) -> str:
    escaped_text = html.escape(_CONTROL.sub("", text), quote=False)
    classes = ["ansi-bold"] if is_bold else []
    if colour is not None:
        classes.append(f"ansi-{colour}")
    return (
        f'<span class="{" ".join(classes)}">{escaped_text}</span>'
        if escaped_text and classes
        else escaped_text
    )
