"""Decode JSON escapes and remove ANSI escapes, and map offsets back to the source."""

import re
from array import array
from bisect import bisect_right

from config.core.text import ANSI_ESCAPE

_ESCAPE = re.compile(rf"""\\(?:u[0-9a-fA-F]{{4}}|[nrt"'/\\])|{ANSI_ESCAPE.pattern}""")
_ESCAPED_LINE_HINT = re.compile(r"""\\[nrt"'/u]|\x1b""")
_CONTROL_CHARACTERS = frozendict(n="\n", r="\r", t="\t")


class DecodedText:
    """The lines of `source` that contain escapes, decoded by one level."""

    def __init__(self, source: str) -> None:
        self._parts: list[str] = []
        self._length = 0
        self._decoded_offsets, self._source_offsets = array("q"), array("q")
        end = 0
        while hint := _ESCAPED_LINE_HINT.search(source, end):
            offset = source.rfind("\n", 0, hint.start()) + 1
            separator = "\0\n" if offset > end else ""
            self._append_part(separator, offset)
            end = source.find("\n", hint.start()) + 1 or len(source)
            for escape in _ESCAPE.finditer(source, offset, end):
                self._append_part(source[offset : escape.start()], offset)
                self._append_part(_decode_escape(escape[0]), escape.start())
                offset = escape.end()
            self._append_part(source[offset:end], offset)
        self.text = "".join(self._parts)
        self._parts.clear()
        self._decoded_offsets.append(self._length)
        self._source_offsets.append(end)

    def get_source_offset(self, offset: int) -> int:
        index = bisect_right(self._decoded_offsets, offset) - 1
        return self._source_offsets[index] + offset - self._decoded_offsets[index]

    def _append_part(self, part: str, source_offset: int) -> None:
        if part:
            self._parts.append(part)
            self._decoded_offsets.append(self._length)
            self._source_offsets.append(source_offset)
            self._length += len(part)


def _decode_escape(escape: str) -> str:
    if escape[0] == "\x1b":
        return ""
    if escape[1] == "u":
        return chr(int(escape[2:], 16))
    return _CONTROL_CHARACTERS.get(escape[1], escape[1])
