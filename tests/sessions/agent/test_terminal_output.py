import random

import pytest

from sessions.agent.terminal_output import MAX_CHARS, MAX_LINES, append_output
from sessions.markdown.ansi import ansi_to_html, ansi_to_text

CASES = [
    ("one\r\ntwo\r\r\nthree", "one\ntwo\nthree"),
    ("start\n10%\r20%\r100%\ndone", "start\n100%\ndone"),
    ("下载 10%\r下载 20%\r", "下载 20%"),
    ("a long line\r\x1b[Kshort", "short"),
    ("old\x1b[2K\x1b[1Gnew\n", "new\n"),
    ("visible\r\x1b[32m\x1b[", "visible"),
    ("kept\r\x1b[0m\nnext", "kept\nnext"),
    ("pull\na 1%\nb 1%\n\x1b[2Aa 9%\nb 9%\n", "pull\na 9%\nb 9%\n"),
    ("first\n\x1b[999Aonly", "only"),
    ("first\nsecond\n\x1b[2J\x1b[Hwatching", "watching"),
    ("wait |\b/\b-", "wait -"),
    ("\x1b]0;window title\x07\x1b[31mred\x1b[0m", "red"),
]


def render_text(tail):
    return ansi_to_text(tail).replace("\r", "")


@pytest.mark.parametrize(("output", "expected_text"), CASES)
def test_output_is_displayed_as_in_a_terminal_wherever_it_is_split(output, expected_text):
    for index in range(len(output) + 1):
        tail = append_output(append_output("", output[:index]), output[index:])
        assert render_text(tail) == expected_text, index


def test_random_splits_give_the_same_display():
    generator = random.Random(19)
    tokens = ["a", "中文", "\r", "\n", "\r\n", "\x1b[31m", "\x1b[0m", "\x1b[K", "\x1b[1A", "\x1b[G"]
    for _ in range(2000):
        output, tail = "".join(generator.choices(tokens, k=12)), ""
        for char in output:
            tail = append_output(tail, char)
        assert render_text(tail) == render_text(append_output("", output)), repr(output)


def test_a_colour_outlives_the_text_that_a_carriage_return_replaces():
    assert ansi_to_html(append_output("\x1b[32m1%", "\r2%")) == '<span class="ansi-2">2%</span>'


@pytest.mark.parametrize("chunk", ["x\n", "y", "\r", "\x1b[1m", "\r\x1b[1m", "z\r", "\b"])
def test_the_tail_is_bounded(chunk):
    tail = ""
    for _ in range(4):
        tail = append_output(tail, chunk * (MAX_CHARS // len(chunk)))
    assert len(tail) <= MAX_CHARS and tail.count("\n") <= MAX_LINES


def test_a_progress_bar_does_not_displace_earlier_lines():
    tail = "Collecting\n"
    for number in range(3000):
        tail = append_output(tail, f"\r\x1b[32m{number} of 3000\x1b[0m")
    assert render_text(tail) == "Collecting\n2999 of 3000" and len(tail) < 100
