"""Splits a log file into frames of rows. Reading can start at the offset of any frame."""

import codecs
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import zstandard

from config import limits
from config.core.errors import DeskError, gettext_noop

# Input size of one decompress() call. It expands at most 32,768 times before the limits are
# checked.
SLICE_BYTES = 4096
FINGERPRINT_BYTES = 4096


class UnreadableLogError(DeskError):
    """The log is corrupt, inaccessible or over a size limit from some offset on."""


class Frame(NamedTuple):
    """One zstd frame, or one line of an uncompressed log."""

    offset: int
    size: int
    rows: list[bytes]


def read_frames(path: Path, start: int = 0, size: int = -1) -> Iterator[Frame]:
    """Iterate over the complete frames in `size` bytes from offset `start` (-1: to the end).

    A truncated last frame ends the iteration without an error.
    """
    if path.stat().st_size > limits.MAX_LOG_BYTES:
        raise _build_size_error()
    with path.open("rb") as file:
        file.seek(start)
        data = file.read(size)
    return (
        _iter_zstd_frames(data, start) if path.suffix == ".zstd" else _iter_line_frames(data, start)
    )


def compute_fingerprint(path: Path, end: int) -> int:
    """Return a CRC-32 of the bytes before offset `end`, to detect that a log was replaced."""
    with path.open("rb") as file:
        file.seek(max(0, end - FINGERPRINT_BYTES))
        return zlib.crc32(file.read(min(end, FINGERPRINT_BYTES)))


def _iter_line_frames(data: bytes, start: int) -> Iterator[Frame]:
    position = 0
    while end := data.find(b"\n", position) + 1:
        row = data[position:end].removeprefix(codecs.BOM_UTF8).strip()
        yield Frame(start + position, end - position, [row] if row else [])
        position = end


def _iter_zstd_frames(data: bytes, start: int) -> Iterator[Frame]:
    view, position, total_size = memoryview(data), 0, 0
    # Shared by all frames: creating a context costs more than decompressing a frame.
    # `compression.zstd` needs one per frame, which makes this function a third slower.
    context = zstandard.ZstdDecompressor()
    while position < len(data):
        decompressor, chunks, end, size = context.decompressobj(), [], position, 0
        while not decompressor.eof:
            if end >= len(data):
                return
            try:
                chunks.append(decompressor.decompress(view[end : end + SLICE_BYTES]))
            except zstandard.ZstdError:
                raise _build_corruption_error(start + position) from None
            end, size = end + SLICE_BYTES, size + len(chunks[-1])
            if size > limits.MAX_FRAME_BYTES or total_size + size > limits.MAX_LOG_BYTES:
                raise _build_size_error()
        end, total_size = min(end, len(data)) - len(decompressor.unused_data), total_size + size
        chunks = [b"".join(chunks)]  # frees the chunks before split() copies the data again
        # Not splitlines(): only the byte \n ends a row.
        yield Frame(start + position, end - position, chunks.pop().split(b"\n")[:-1])
        position = end


def _build_corruption_error(offset: int) -> UnreadableLogError:
    return UnreadableLogError(
        gettext_noop("The log is damaged at byte %(offset)s, and stops there."), offset=offset
    )


def _build_size_error() -> UnreadableLogError:
    return UnreadableLogError(
        gettext_noop("The log is over the limit of %(log)s MB, or %(frame)s MB in one write."),
        log=limits.MAX_LOG_BYTES // limits.MB,
        frame=limits.MAX_FRAME_BYTES // limits.MB,
    )
