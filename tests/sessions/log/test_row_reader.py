"""Read-ahead returns the same rows as single reads, in any order."""

import random

import pytest

from config.core.errors import ConflictError
from config.core.sized_cache import SizedCache
from sessions.log import row_reader
from sessions.log.fold import fold_log
from sessions.log.frames import read_frames
from sessions.log.outline import TextLocation
from sessions.log.reader import Log


@pytest.mark.parametrize("is_plain", [False, True])
def test_rows_are_the_same_in_any_order(create_log, monkeypatch, is_plain):
    log = create_log(plain=is_plain)
    for turn in range(200):
        log.add_turn(f"问题 {turn}", f"A{turn}")
    outline = fold_log(log.path)
    rows = {
        TextLocation(frame.offset, frame.size, index): row
        for frame in read_frames(log.path)
        for index, row in enumerate(frame.rows)
    }
    locations, read_sizes = list(rows), []
    monkeypatch.setattr(row_reader, "MAX_WINDOW_BYTES", 50_000)
    monkeypatch.setattr(
        row_reader,
        "read_frames",
        lambda path, start, size: read_sizes.append(size) or read_frames(path, start, size),
    )
    halves = zip(locations, locations[len(locations) // 2 :], strict=False)
    orders = {
        "sequential": locations,
        "interleaved": [location for pair in halves for location in pair],
        "reversed": locations[::-1],
        "random": random.Random(1).sample(locations, len(locations)),
    }
    for name, order in orders.items():
        read_sizes.clear()
        reader = row_reader.RowReader(log.path, outline.generation + name, outline.end_offset)
        assert list(map(reader.read_row, order)) == list(map(rows.get, order))
        assert sum(read_sizes) < 10 * outline.end_offset, name
        if name in ("sequential", "interleaved"):
            assert len(read_sizes) < 2 * row_reader.MIN_READS_BEFORE_READ_AHEAD


def test_frame_in_use_is_read_once_although_it_exceeds_the_cache(create_log, monkeypatch):
    """DSH writes a fork's inherited events in one frame, and an export alternates with their edits."""
    log = create_log()
    for turn in range(10):
        log.add_turn(f"U{turn}", f"A{turn}")
    reused_location, *other_locations = (
        TextLocation(frame.offset, frame.size, 0) for frame in read_frames(log.path)
    )
    read_offsets = []
    monkeypatch.setattr(row_reader, "_frame_cache", SizedCache(max_size=0))
    monkeypatch.setattr(
        row_reader,
        "read_frames",
        lambda path, start, size: read_offsets.append(start) or read_frames(path, start, size),
    )
    reader = row_reader.RowReader(log.path, "generation", log.path.stat().st_size)
    for location in other_locations:
        reader.read_row(reused_location)
        reader.read_row(location)
    assert len(other_locations) > 2 * row_reader.WINDOW_COUNT
    assert read_offsets.count(reused_location.offset) == 1


def test_truncated_log_raises_a_conflict(create_log):
    log = create_log().add_turn("U1", "A1")
    outline = fold_log(log.path)
    log.path.write_bytes(log.path.read_bytes()[:10])
    with pytest.raises(ConflictError, match="The log changed"):
        Log(log.path, outline).read_text(outline.first_prompt)
