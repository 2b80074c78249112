"""A log can be replaced or appended to at any point of a fold."""

import pytest

from sessions.log import fold


def get_labels(outline):
    return [item.label for item in outline.iter_transcript() if item.kind == "user"]


@pytest.mark.parametrize("has_previous_outline", [False, True])
@pytest.mark.parametrize("new_turn_count", [1, 9])
@pytest.mark.parametrize("call_number", [1, 2, 3])
def test_replacement_during_a_fold_is_detected(
    create_log, monkeypatch, has_previous_outline, new_turn_count, call_number
):
    """The file is replaced just before call `call_number` of `compute_fingerprint`."""
    log, replacement = create_log().add_turn("Old", "A"), create_log()
    previous_outline = fold.fold_log(log.path) if has_previous_outline else None
    log.add_turn("Old too", "A")
    for _ in range(new_turn_count):
        replacement.add_turn("New", "A")
    compute_fingerprint, calls = fold.compute_fingerprint, []

    def replace_and_compute(*arguments):
        calls.append(arguments)
        if len(calls) == call_number:
            replacement.path.replace(log.path)
        return compute_fingerprint(*arguments)

    monkeypatch.setattr(fold, "compute_fingerprint", replace_and_compute)
    texts = {}
    outline = fold.fold_log(log.path, previous_outline, texts)
    assert set(get_labels(outline)) == {"New"}

    outline = fold.fold_log(log.path, outline)  # the first stops at the size of the old file
    assert get_labels(outline) == ["New"] * new_turn_count
    assert outline.fingerprint == compute_fingerprint(log.path, outline.end_offset)
    assert not any("Old" in text for text in texts.values())


def test_frames_appended_during_a_fold_are_left_for_the_next(create_log, monkeypatch):
    log, read_frames, start_offsets = create_log().add_turn("U1", "A1"), fold.read_frames, []
    previous_outline = fold.fold_log(log.path)
    log.add_turn("U2", "A2")

    def append_and_read(path, start, size):
        start_offsets.append(start)
        log.add_turn("U3", "A3")
        return read_frames(path, start, size)

    monkeypatch.setattr(fold, "read_frames", append_and_read)
    outline = fold.fold_log(log.path, previous_outline)
    assert get_labels(outline) == ["U1", "U2"]
    assert get_labels(fold.fold_log(log.path, outline)) == ["U1", "U2", "U3"]
    assert start_offsets == [previous_outline.end_offset, outline.end_offset]
