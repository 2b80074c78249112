"""Read the text of an attached file, for the secret finder."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

from config import limits

# Compressed data seldom contains this many consecutive printable bytes.
_PRINTABLE_RUN = re.compile(rb"(?<![ -~\t\r\n])[ -~\t\r\n]{16,}+")


def read_file_text(path: Path) -> str:
    """Return the decoded content of `path`, or the ASCII strings in it if it is binary."""
    if path.stat().st_size > limits.MAX_ATTACHMENT_BYTES:
        return ""
    content = path.read_bytes()
    # Windows PowerShell writes UTF-16, and cmd writes GBK on a Chinese system.
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if is_utf16 else ("utf-8-sig", "gb18030"):
        with suppress(UnicodeDecodeError):
            return content.decode(encoding)
    return b"\n".join(_PRINTABLE_RUN.findall(content)).decode()
