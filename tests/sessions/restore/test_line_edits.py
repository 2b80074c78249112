import random

import pytest

from sessions.restore.line_edits import merge_contents, reverse_fragment, reverse_hunk

BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize(
    ("content", "old_text", "new_text", "expected"),
    [
        (b"a\nB\nc\n", "a\nb\nc", "a\nB\nc", b"a\nb\nc\n"),
        (BOM + b"A\r\nb\r\n", "a\nx\nb", "A\nb", BOM + b"a\r\nx\r\nb\r\n"),
        (b"a\nB\nc\r\nd\r\n", "a\nb\nc", "a\nB\nc", b"a\nb\nc\r\nd\r\n"),
        (b"a\nB", "a\nb\nc", "a\nB", b"a\nb\nc"),
        (b"a\nb", "a", "a\nb", b"a"),
        (b"", "a", "", b"a\n"),
        ("甲\n".encode(), "乙", "甲", "乙\n".encode()),
        (b"\xff\nB\n", "b", "B", b"\xff\nb\n"),
        (b"B\nx\nB\n", "b", "B", None),
        (b"B\nB\nB\n", "b", "B\nB", None),
        (b"RATE = 250\n", "RATE = 21", "RATE = 25", None),
        (b"new text\n", "a", "", None),
    ],
)
def test_hunk_is_reversed_only_if_its_lines_match_once(content, old_text, new_text, expected):
    assert reverse_hunk(content, old_text, new_text) == expected


@pytest.mark.parametrize(
    ("content", "old_text", "new_text", "expected"),
    [
        (b"x = 2;\n", "1", "2", b"x = 1;\n"),
        (BOM + b"x = 2;\r\n", "1\n+ 0", "2", BOM + b"x = 1\r\n+ 0;\r\n"),
        (b"2 + 2\n", "1", "2", None),
        (b"text\n", "removed", "", None),
    ],
)
def test_fragment_is_reversed_only_if_it_matches_once(content, old_text, new_text, expected):
    assert reverse_fragment(content, old_text, new_text) == expected


def test_merge_keeps_both_sides_or_fails():
    generator = random.Random(18)
    lines = [b"line %d\r\n" % number for number in range(12)]
    for _ in range(300):
        first_index, second_index = generator.sample(range(12), 2)
        first = {first_index: generator.choice([b"", b"first\n", b"one\ntwo\n"])}
        second = {second_index: generator.choice([b"", b"second\n"])}
        base, first_side, second_side, merged = (
            b"".join(edits.get(index, line) for index, line in enumerate(lines))
            for edits in ({}, first, second, first | second)
        )
        expected = merged if abs(first_index - second_index) > 1 else None
        assert merge_contents(base, first_side, second_side) == expected
    assert merge_contents(b"a\n\0\nb\n", b"A\n\0\nb\n", b"a\n\0\nB\n") is None
