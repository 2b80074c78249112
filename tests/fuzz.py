"""Coverage-guided fuzzing of Desk's own parsers. Not part of the test suite.

uv run --with atheris python -m tests.fuzz TARGET -max_total_time=60 -timeout=5
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["sessions", "quotes"]):
    from config.core.errors import DeskError
    from quotes import blockquotes, citations, pastes, snapshot_message, tokens
    from sessions.log.fold import fold_log
    from sessions.log.reader import Log
    from sessions.markdown import render
    from sessions.search import tokenizer

SAMPLE_LOG = (Path(__file__).parents[1] / "sessions" / "samples" / "sample-en.jsonl").read_bytes()
TEMPORARY_DIRECTORY = Path(tempfile.mkdtemp(prefix="desk-fuzz-"))
PASSAGE = citations.Passage(1, 1, 0, 1, "a", "s", "x")


def fuzz_log(data):
    """Overwrite part of a valid log. `data` is the offset (2 bytes), length (1) and new content."""
    offset, length = int.from_bytes(data[:2]) % len(SAMPLE_LOG), int.from_bytes(data[2:3])
    file = TEMPORARY_DIRECTORY / "session.v4.jsonl"
    file.write_bytes(SAMPLE_LOG[:offset] + data[3:] + SAMPLE_LOG[offset + length :])
    with contextlib.suppress(DeskError):
        outline = fold_log(file)
        for item in (*outline.iter_transcript(), *outline.iter_context()):
            Log(file, outline).read_text(item, item.context_location)


def fuzz_citation(text):
    blockquotes.split_blockquotes(citations.parse_message(text).body)
    passage = citations.Passage(1, 1, 0, len(text), "a", "s", text)
    assert citations.parse_message(citations.encode_message([passage], "", "en")).passages == (
        passage,
    )


def fuzz_token(text):
    assert all(text[token.start] in "@⟦" for token in tokens.find_tokens(text))
    (parsed_token,) = tokens.find_tokens(tokens.format_token("q1234567", "a.py:1"))
    code = snapshot_message.CodeSnippet("a.py:1", text)
    message = snapshot_message.format_snapshot_message(
        [parsed_token], {parsed_token.id: code}, "zh"
    )
    assert snapshot_message.parse_snapshot_message(message) == {parsed_token.id: code}


def fuzz_paste(text):
    paste = pastes.parse_paste(text)
    assert paste is None or 1 <= paste.start <= paste.end


def fuzz_markdown(text):
    assert "<script" not in render.render_markdown(text)
    plain_text, offsets = render.map_plain_text(text)
    assert len(plain_text) == len(offsets) and all(0 <= offset <= len(text) for offset in offsets)
    start, end = render.expand_selection(text, len(text) // 3, len(text) // 2)
    assert 0 <= start <= end <= len(text)


def fuzz_query(text):
    tokenizer.tokenize_phrase(text)
    tokenizer.split_camel_case(text)
    assert tokenizer.SEPARATOR in text or tokenizer.rejoin_cjk(tokenizer.separate_cjk(text)) == text


SEEDS = {
    fuzz_citation: citations.encode_message([PASSAGE], "> quote\n\nbody", "zh"),
    fuzz_token: "@⟦代码引用#q1234567⟧a.py:1-2 ⟦代码引用#q1234567|a:1⟧\n```\n\n---\n\n",
    fuzz_paste: "```py src/cart.py:7-8\ndef total(items):\n    return 0\n```",
    fuzz_markdown: "# 这是**“重点”**内容 [a](https://b) $x$ \\(y\\) [1]\n\n- `c`\n\n|a|\n|-|\n```py\nx\n```",
    fuzz_query: 'getUserName "用Redis做" 排，期',
    fuzz_log: "\0\xff\x05null",
}

if __name__ == "__main__":
    target = next(function for function in SEEDS if function.__name__ == f"fuzz_{sys.argv[1]}")
    (TEMPORARY_DIRECTORY / "corpus").mkdir()
    (TEMPORARY_DIRECTORY / "corpus" / "seed").write_text(SEEDS[target], encoding="utf-8")
    arguments = [
        sys.argv[0],
        str(TEMPORARY_DIRECTORY / "corpus"),
        f"-artifact_prefix={TEMPORARY_DIRECTORY}/",
        *sys.argv[2:],
    ]
    atheris.Setup(
        arguments,
        fuzz_log if target is fuzz_log else lambda data: target(data.decode(errors="replace")),
    )
    atheris.Fuzz()
