import json

import pytest

from sessions.log import events as ev

REPLY = b'{"type":"assistant/message","seq":1,"data":{"message":{"content":[]},"stream":["%s"]}}'


def test_reply_omits_its_stream_and_tolerates_a_lone_surrogate_in_it():
    assert ev.parse_event(REPLY % "中".encode()).data == {"message": {"content": []}}
    assert ev.parse_event(REPLY % rb"\ud83d").data["message"] == {"content": []}


@pytest.mark.parametrize("damage", [b"\xff", b"\x01", rb"\x", b'"'])
def test_damage_in_a_skipped_field_invalidates_the_row(damage):
    """An edit copies the whole row with `json`, which would fail."""
    for row in (REPLY % damage, b'{"type":"step/end","unknown":"%s"}' % damage):
        with pytest.raises(ValueError):
            ev.parse_event(row)


def test_old_spellings_are_converted():
    for operation in ({"startSeq": 2, "endSeq": 3}, {"start": "2", "end": 3.0}):
        row = json.dumps({"type": "user/message", "seq": "4", "surfaceOp": operation})
        event = ev.parse_event(row.encode())
        assert (event.seq, event.surface_op.start, event.surface_op.end) == (4, 2, 3)


@pytest.mark.parametrize(
    "fields", [{"seq": -1}, {"time": float("nan")}, {"time": 1e15}, {"surfaceOp": {"start": 1}}]
)
def test_invalid_values_are_rejected(fields):
    with pytest.raises(ValueError):
        ev.parse_event(json.dumps({"type": "step/end"} | fields).encode())
