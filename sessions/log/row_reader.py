"""Reads the rows at the locations in an outline, with a frame cache and read-ahead."""

from collections import deque
from pathlib import Path
from typing import NamedTuple

from config.core.sized_cache import SizedCache
from config.limits import KB, MB
from sessions.log.frames import read_frames
from sessions.log.outline import TextLocation

MAX_CACHED_BYTES = 4 * MB
MAX_READ_AHEAD_BYTES = 128 * KB  # as stored
MAX_WINDOW_BYTES = 2 * MB  # decompressed; only a window's last frame can exceed it
MAX_GAP_BYTES = 16 * KB  # a read that skips more than this is not sequential
WINDOW_COUNT = 3  # a caller may alternate between original messages and their copies
MIN_READS_BEFORE_READ_AHEAD = 64  # a page reads fewer frames

# Spans requests, because DSH writes all inherited events of a fork in one frame.
_frame_cache = SizedCache[tuple[Path, str, int], list[bytes]](MAX_CACHED_BYTES)


class _Window(NamedTuple):
    """The adjacent frames from offset `start` to `end`."""

    start: int
    end: int
    rows_by_offset: dict[int, list[bytes]]


class RowReader:
    """Reads the log at `path`, which `generation` identifies, up to `end_offset`."""

    def __init__(self, path: Path, generation: str, end_offset: int) -> None:
        self._path, self._generation, self._end_offset = path, generation, end_offset
        self._windows: deque[_Window] = deque(maxlen=WINDOW_COUNT)  # last used first
        self._read_count = 0

    def read_row(self, location: TextLocation) -> bytes:
        """Raise OSError or LookupError if the log no longer has a row at `location`."""
        for window in self._windows:
            if rows := window.rows_by_offset.get(location.offset):
                if window is not self._windows[0]:
                    self._windows.remove(window)
                    self._windows.appendleft(window)
                return rows[location.row]
        window = self._load_window(location)
        self._windows.appendleft(window)
        return window.rows_by_offset[location.offset][location.row]

    def _load_window(self, location: TextLocation) -> _Window:
        offset = location.offset
        key = self._path, self._generation, offset
        if rows := _frame_cache.get_value(key):
            return _Window(offset, offset + location.size, {offset: rows})
        self._read_count += 1
        if self._read_count > MIN_READS_BEFORE_READ_AHEAD:
            for previous in self._windows:
                if 0 <= offset - previous.end <= MAX_GAP_BYTES:
                    self._windows.remove(previous)
                    size = min(
                        2 * (previous.end - previous.start),
                        MAX_READ_AHEAD_BYTES,
                        self._end_offset - offset,
                    )
                    return self._read_window(offset, max(size, location.size))
        window = self._read_window(offset, location.size)
        rows = window.rows_by_offset[offset]
        _frame_cache.put_value(key, rows, sum(map(len, rows)))
        return window

    def _read_window(self, start: int, size: int) -> _Window:
        rows_by_offset, end, byte_count = {}, start, 0
        for frame in read_frames(self._path, start, size):
            rows_by_offset[frame.offset], end = frame.rows, frame.offset + frame.size
            byte_count += sum(map(len, frame.rows))
            if byte_count > MAX_WINDOW_BYTES:
                break
        return _Window(start, end, rows_by_offset)
