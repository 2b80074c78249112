"""The citation block that encodes quoted passages in a message, as dsh-citation defines it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from config.core.errors import DeskError, gettext_noop
from quotes import anchors

MAX_QUOTES = 5
MAX_PASSAGE_CHARS = 20_000

_NUMBER = "[0-9]{1,15}"  # int() raises ValueError on thousands of digits
# What a header calls its passages, in Chinese and English. Only the first pair is the plugin's.
_REPLY_SOURCE = ("回复内容", " from earlier replies")
_DIFF_SOURCE = ("差异内容", " from diffs")
_MIXED_SOURCE = ("内容", "")
_SOURCE_BY_KIND: frozendict[anchors.SourceKind, tuple[str, str]] = frozendict(
    {
        "reply": _REPLY_SOURCE,
        "prompt": ("我之前的消息内容", " from my earlier messages"),
        "result": ("工具结果内容", " from tool results"),
        "call_diff": _DIFF_SOURCE,
        "edit_diff": _DIFF_SOURCE,
        "file_diff": _DIFF_SOURCE,
        "file": ("文件内容", " from workspace files"),
        "document": ("文档内容", " from source documents"),
        "session_summary": ("其他会话的摘要", " from summaries of other sessions"),
    }
)
_CHINESE_SOURCES, _ENGLISH_SOURCES = (
    "|".join(dict.fromkeys(names))
    for names in zip(*_SOURCE_BY_KIND.values(), _MIXED_SOURCE, strict=True)
)
_HEADER = re.compile(
    rf"(?:我引用了以下 [0-9]+ 条(?:{_CHINESE_SOURCES})"
    r"|I quoted (?:the following )?[0-9]+ passage(?:s|\(s\))?"
    rf"(?: from the earlier replies|{_ENGLISH_SOURCES}))[:：]"
)
_CITATION = re.compile(
    rf'\r?\n<citation turn="(?P<turn>{_NUMBER})" step="(?:(?P<step>{_NUMBER})|[^"\r\n]*+)"'
    rf' range="(?P<start>{_NUMBER}):(?P<end>{_NUMBER})"'
    r' anchor="(?P<anchor>[^"\r\n]*+)" session="(?P<session>[^"\r\n]*+)">'
    r"\r?\n<quote>(?P<text>[^<]*+)</quote>\r?\n</citation>"
)
_TRAILING_WHITESPACE = re.compile(r" *[\r\n]*")
_ESCAPE = re.compile(r"\\(\\|u003c|u003e)")
_ESCAPED_CHARACTERS = frozendict({"\\": "\\", "u003c": "<", "u003e": ">"})
_ATTRIBUTE_DELETIONS = str.maketrans("", "", '"\r\n')


@dataclass(frozen=True, slots=True)
class Passage:
    turn: int
    step: int
    start: int
    end: int
    anchor: str
    session: str
    text: str


@dataclass(frozen=True, slots=True)
class ParsedMessage:
    passages: tuple[Passage, ...]
    body: str


def build_anchor(log_turn: int, step: int) -> str:
    """Return DSH's key for the transcript row of the reply at `log_turn` and `step`."""
    return str(anchors.Anchor("reply", log_turn, step))


def encode_message(
    passages: Iterable[Passage], body: str, language: str, max_chars: int = MAX_PASSAGE_CHARS
) -> str:
    unique_passages = list(dict.fromkeys(passages))
    if not unique_passages:
        return body
    if len(unique_passages) > MAX_QUOTES:
        raise DeskError(
            gettext_noop("A message can hold at most %(limit)s quotes."), limit=MAX_QUOTES
        )
    citations = (format_citation(passage, language, max_chars) for passage in unique_passages)
    block = "\n".join([_format_header(unique_passages, language), *citations])
    return f"{block}\n\n{body}" if body else block


def parse_message(message: str) -> ParsedMessage:
    """Split `message` into its quoted passages and the remaining text.

    Blocks can occur anywhere, because the plugin writes one for each chip at the caret's position.
    """
    passages: list[Passage] = []
    body_parts: list[str] = []
    body_offset = position = 0
    while header := _HEADER.search(message, position):
        position = header.end()
        while citation := _CITATION.match(message, position):
            passages.append(_parse_passage(citation))
            position = citation.end()
        if position > header.end() and (spacing := _TRAILING_WHITESPACE.match(message, position)):
            body_parts.append(message[body_offset : header.start()])
            body_offset = position = spacing.end()
    if not passages:
        return ParsedMessage((), message)
    return ParsedMessage(tuple(passages), "".join([*body_parts, message[body_offset:]]).rstrip())


def _format_header(passages: list[Passage], language: str) -> str:
    """Return a header that names the source of `passages`, if they all have the same one."""
    parsed_anchors = (anchors.parse_anchor(passage.anchor) for passage in passages)
    sources = {_SOURCE_BY_KIND[anchor.kind if anchor else "reply"] for anchor in parsed_anchors}
    chinese_source, english_source = sources.pop() if len(sources) == 1 else _MIXED_SOURCE
    if language == "zh":
        return f"我引用了以下 {len(passages)} 条{chinese_source}："
    noun = "passage" if len(passages) == 1 else "passages"
    return f"I quoted the following {len(passages)} {noun}{english_source}:"


def format_citation(passage: Passage, language: str, max_chars: int = MAX_PASSAGE_CHARS) -> str:
    text = (
        _truncate_middle(passage.text, language, max_chars)
        .replace("\\", "\\\\")
        .replace("<", "\\u003c")
    )
    return (
        f'<citation turn="{passage.turn}" step="{passage.step}"'
        f' range="{passage.start}:{passage.end}"'
        f' anchor="{passage.anchor.translate(_ATTRIBUTE_DELETIONS)}"'
        f' session="{passage.session.translate(_ATTRIBUTE_DELETIONS)}">\n'
        f"<quote>{text}</quote>\n</citation>"
    )


def _truncate_middle(text: str, language: str, max_chars: int) -> str:
    """Truncate the middle of `text` to `max_chars`. The end often holds a reply's conclusion."""
    omitted_count = len(text) - max_chars
    if omitted_count <= 0:
        return text
    head_length = max_chars * 3 // 4
    if language == "zh":
        note = f"（引用过长，已省略 {omitted_count} 字）"
    else:
        note = f"(quote too long, {omitted_count} characters omitted)"
    return f"{text[:head_length]}\n…{note}…\n{text[head_length + omitted_count :]}"


def _parse_passage(citation: re.Match[str]) -> Passage:
    return Passage(
        turn=int(citation["turn"]),
        step=int(citation["step"] or 0),
        start=int(citation["start"]),
        end=int(citation["end"]),
        anchor=citation["anchor"],
        session=citation["session"],
        text=_ESCAPE.sub(lambda escape: _ESCAPED_CHARACTERS[escape[1]], citation["text"]),
    )
