"""Keeps the end of a command's output as a terminal would display it. Colour codes are retained."""

import re

MAX_CHARS, MAX_LINES = 16_000, 200
_CURSOR_CONTROL = re.compile(
    r"(?P<return>\r++(?!\n|\Z)|\x1b\[[01]?G)"  # a final \r may be the start of a CRLF
    r"|\x1b\[(?P<up>[0-9]{0,4})[AF]"
    r"|(?P<clear>\x1b\[[23]J|\x1bc)"
    r"|(?P<backspace>\x08)"
    r"|(?P<newline>\r*+\n)"
    r"|\r++"
)
_STYLE_CODE = re.compile(r"\x1b\[[0-9;:]*+m")
# Matches a line that displays nothing, and may end in an incomplete escape sequence.
_INVISIBLE_TEXT = re.compile(r"(?:\x1b(?:\[[0-?]*+[@-~]?|\Z)|\r)*+")


def append_output(tail: str, text: str) -> str:
    """Return `tail`, which is "" or an earlier result, followed by `text`.

    Text after a carriage return replaces its line. Moving the cursor up removes the lines below it.
    The result does not depend on where the output was split into `text` arguments, within the limits.
    """
    *lines, line = tail.split("\n")
    text, line, offset = line + text, "", 0
    replaced_line = ""  # is displayed until the text after its carriage return is visible
    for match in _CURSOR_CONTROL.finditer(text):
        line += text[offset : match.start()]
        offset = match.end()
        if replaced_line and not _INVISIBLE_TEXT.fullmatch(line):
            line, replaced_line = _get_last_style(replaced_line) + line, ""
        if match["return"]:
            replaced_line, line = replaced_line + line, ""
        elif match["newline"]:
            lines.append(replaced_line + line)
            replaced_line = line = ""
        elif match["backspace"]:
            line = line if _STYLE_CODE.search(line[-8:]) and line.endswith("m") else line[:-1]
        elif match["clear"] or match["up"] is not None:
            line_count = len(lines) if match["clear"] else int(match["up"] or 1) or 1
            del lines[max(0, len(lines) - line_count) :]
            replaced_line = line = ""
        else:
            line += "\r"
    line += text[offset:]
    if replaced_line:
        is_invisible = _INVISIBLE_TEXT.fullmatch(line)
        line = f"{replaced_line}\r{line}" if is_invisible else _get_last_style(replaced_line) + line
    return _truncate_start("\n".join([*lines[-MAX_LINES:], line]))


def drop_first_line(text: str) -> str:
    """Remove the start of a truncated `text`, which may be inside a line or an escape sequence."""
    return text.partition("\n")[2] or text.lstrip("\ufffd")


def _get_last_style(line: str) -> str:
    return "".join(_STYLE_CODE.findall(line)[-1:])


def _truncate_start(text: str) -> str:
    return text if len(text) <= MAX_CHARS else drop_first_line(text[-MAX_CHARS:])
