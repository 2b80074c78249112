"""Invariant H: the verdict and the diff of a snapshot are true for random edits of its file."""

import random
import textwrap

from quotes.comparison import Verdict
from quotes.snapshot_message import CodeSnippet
from quotes.sources import SourceReader
from sessions.markdown.diff import compute_line_diff

WORDS = [
    "cart",
    "price",
    "total",
    "rate",
    "折扣",
    "order",
    "item",
    "tax",
    "stock",
    "user",
    "limit",
    "数量",
    "queue",
    "batch",
    "offset",
]
SHAPES = ("lines", "dedented", "unindented_start", "partial", "whole_file")
EDITS = ("insert", "delete", "append_digit", "comment_out", "indent", "rewrite")


def generate_line(generator):
    target, function, *arguments = generator.sample(WORDS, 4)
    number = generator.randrange(10**6)
    return f"        {target}_{number} = {function}({', '.join(arguments)}) * 1.2"


def generate_file(generator):
    """Return methods whose closing lines repeat, as in real code."""
    lines = ["class Cart {"]
    for number in range(generator.randint(2, 8)):
        body = [generate_line(generator) for _ in range(generator.randint(1, 6))]
        header = f"    {generator.choice(WORDS)}{number}() {{"
        lines += [header, *body, "        return result;", "    }", ""]
    return [*lines, "}"]


def edit_lines(generator, lines):
    """Return a list of (original index or None, text) after one to three random edits."""
    entries = list(enumerate(lines))
    editable_indexes = [index for index, line in entries if "_" in line]
    count = min(generator.randint(1, 3), len(editable_indexes))
    for index in sorted(generator.sample(editable_indexes, count), reverse=True):
        line = lines[index]
        match generator.choice(EDITS):
            case "insert":
                position = index + generator.randint(0, 1)
                new_lines = [generate_line(generator) for _ in range(generator.choice((1, 2, 30)))]
                entries[position:position] = [(None, text) for text in new_lines]
            case "delete":
                del entries[index]
            case "append_digit":
                entries[index] = (index, line + "5")
            case "comment_out":
                entries[index] = (index, line.replace("        ", "        // "))
            case "indent":
                entries[index] = (index, "    " + line)
            case "rewrite":
                entries[index] = (index, f"        throw new Error({index});")
    return entries


def check_random_edit(directory, seed):
    generator = random.Random(seed)
    lines, shape = generate_file(generator), SHAPES[seed % len(SHAPES)]
    file, newline = directory / "cart.js", generator.choice(("\n", "\r\n"))
    non_blank_indexes = [index for index, line in enumerate(lines) if line]
    first = generator.choice([index for index, line in enumerate(lines) if len(line) > 25])
    last = generator.choice([index for index in non_blank_indexes if first <= index < first + 12])
    if shape == "whole_file":
        first, last = 0, len(lines) - 1
    code, prefix, suffix = "\n".join(lines[first : last + 1]), "", ""
    if shape == "dedented":
        code = textwrap.dedent(code)
    elif shape == "unindented_start":
        code = code.lstrip()
    elif shape == "partial":
        prefix, suffix = code[:9], " * 1.2" if code.endswith("1.2") else ""
        code = code.removeprefix(prefix).removesuffix(suffix)
    snippet = CodeSnippet(f"cart.js:{first + 1}-{last + 1}", code)
    file.write_text(newline.join(lines) + newline, "utf-8", newline="")
    origin = SourceReader(directory).record_origin(snippet, can_be_whole_file=shape == "whole_file")
    assert SourceReader(directory).get_status(snippet, origin).comparison.verdict == "unchanged"

    entries = edit_lines(generator, lines)
    new_lines = [text for _index, text in entries]
    file.write_text(generator.choice(("\n", "\r\n")).join(new_lines), "utf-8", newline="")
    result = SourceReader(directory).get_status(snippet, origin).comparison

    positions = [
        position
        for position, (index, text) in enumerate(entries)
        if index is not None and first <= index <= last and text
    ]
    if not positions:
        # An insertion beside the removed lines is indistinguishable from a rewrite of them.
        is_replaced = result.verdict == "changed" and entries[result.start - 1][0] is None
        assert result.verdict in ("deleted", "not-found") or is_replaced
        return result.verdict
    expected = entries[positions[0] : positions[-1] + 1]
    expected_code, old_code = "\n".join(t for _, t in expected), "\n".join(lines[first : last + 1])
    is_equal = expected_code == old_code
    if shape == "partial":  # an edit of the omitted text does not change the snapshot
        is_equal = code in expected_code and len(expected) == last - first + 1
        is_equal &= (bool(suffix) or expected_code.endswith(code)) and expected[0][0] == first
    if is_equal:
        assert result.verdict == ("unchanged" if positions[0] == first else "moved")
        assert (result.start, result.end) == (positions[0] + 1, positions[-1] + 1)
        assert result.old_code == result.new_code
        return result.verdict

    if result.verdict == "not-found":
        assert all("throw" in text for _index, text in expected)
        return result.verdict
    assert result.verdict == "changed"
    reported = entries[result.start - 1 : result.end]
    assert result.start <= positions[0] + 1 and positions[-1] < result.end
    assert all(index is None or first <= index <= last for index, _text in reported)
    assert result.new_code in "\n".join(new_lines) and code.split() == result.old_code.split()
    diff = compute_line_diff(result.old_code, result.new_code)
    intact_lines = {text for index, text in reported if index is not None and text == lines[index]}
    assert diff and not [line for line in diff if line.sign in "+-" and line.text in intact_lines]
    if suffix and result.can_update:
        assert not result.new_code.endswith(suffix) or reported[-1][0] != last
    return result.verdict


def test_verdict_and_diff_are_true_for_random_edits(tmp_path):
    """H: for whole, partial and dedented lines, whole files, LF and CRLF."""
    verdicts = {check_random_edit(tmp_path, seed) for seed in range(1000)}
    assert verdicts >= {Verdict.UNCHANGED, Verdict.MOVED, Verdict.CHANGED, Verdict.DELETED}
