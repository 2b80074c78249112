"""Extracts the text that an item's row displays, which is the text that the index holds."""

import html
import re
from typing import NamedTuple

from citedproxy import sources
from config.core.text import sanitize_text
from quotes import citations, pastes, snapshot_message, tokens
from sessions.log.events import TurnEnding
from sessions.log.outline import Item, is_cited_tool
from sessions.log.reader import Log
from sessions.markdown.ansi import ansi_to_text
from sessions.markdown.parse import parse_markdown, unpack_variant
from sessions.markdown.questions import parse_answers
from sessions.markdown.read_results import split_read_result
from sessions.markdown.summaries import strip_summary_tags
from sessions.markdown.tool_calls import FILE_WRITING_TOOLS, parse_arguments, split_arguments
from sessions.search.tokenizer import CJK_RANGES

MAX_ERROR_CHARS = 400  # as in turn_ending.html
# Markdown whose rendered words can differ from its source's: a link, an entity, a formula, a line
# break tag, or a delimiter inside a word. Other Markdown is not parsed, to keep indexing fast.
_CJK, _LETTER = f"[{CJK_RANGES}]", rf"[^\W_{CJK_RANGES}]"
_WORD_CHANGING_MARKDOWN = re.compile(
    r"[\]&$\\<*~`](?:(?<=\])(?:\(|: *[<\w])|(?<=&)#?\w+;|(?<=\$)|(?<=\\)[(\[]|(?<=<)(?i:br)"
    rf"|(?<={_LETTER}[*~`])[*~`]*+{_LETTER}|(?<={_CJK}[*~`])[*~`]*+{_CJK})"
)
_INLINE_KINDS = frozenset({"Emphasis", "Strong", "Strikethrough", "Code", "Link", "Image"})
_MATHML_WORD_TAG = re.compile(r"</?(?:mn|mtext)\b[^>]*>")  # a number or a text is a word by itself
_NUMBERED_RUN = re.compile(r"^\d{1,9}: .*+(?:\n\d{1,9}: .*+)++", re.MULTILINE)
_NEXT_LINE_NUMBER = re.compile(r"\n\d{1,9}: ")
_RUN_LINE_BREAK = "\x1b"  # a result that contains this character is not split
_HTML_TAG = re.compile(r"<[^>]*>")


class VisibleText(NamedTuple):
    text: str
    changed_path: str = ""  # the file that a successful tool call wrote


def extract_visible_text(log: Log, item: Item, source: str) -> VisibleText:
    """Return what the row of `item` displays for `source`, its logged text."""
    if item.kind == "ending":
        return VisibleText(_read_error_message(log, item))
    if item.kind == "tool_call":
        return _extract_call_text(log, item, source)
    if item.kind == "tool_result":
        return VisibleText(_extract_result_text(log, item, source))
    if item.kind == "event":
        return VisibleText(f"{item.name}\n{source}")
    text = _extract_message_text(item.kind, item.name, source)
    if item.has_files:
        blocks = (block for block in log.read_attachments(item) if block.type != "image")
        text = "\n".join([*(block.attachment.name for block in blocks if block.attachment), text])
    return VisibleText(text)


def _extract_message_text(kind: str, source_name: str, source: str) -> str:
    """Return the displayed text of `source`, for an item that is not a tool call or result."""
    if kind == "user":
        return _extract_prompt_text(source)
    if kind in ("assistant", "reasoning", "summary"):
        return _extract_markdown_text(strip_summary_tags(source) if kind == "summary" else source)
    if source_name == snapshot_message.SOURCE_KIND and (
        snapshots := snapshot_message.parse_snapshot_message(source)
    ):
        return "\n".join(f"{snapshot.header}\n{snapshot.code}" for snapshot in snapshots.values())
    return ansi_to_text(source)


def _read_error_message(log: Log, item: Item) -> str:
    if not item.label:
        return ""
    reason = log.read_event(item.original_location).data["reason"]
    error = TurnEnding.model_validate(reason).error
    return error.message[:MAX_ERROR_CHARS] if error else ""


def _extract_call_text(log: Log, item: Item, source: str) -> VisibleText:
    fields = split_arguments(item.name, parse_arguments(source.partition(" ")[2]))
    result = log.outline.items.get(item.paired_item_id)
    has_changed_file = item.name in FILE_WRITING_TOOLS and result and not result.has_failed
    # JSON can encode a lone surrogate, which UTF-8 cannot.
    text = sanitize_text(f"{item.name} {fields.text}")
    if fields.plan:
        text += f"\n{_extract_markdown_text(sanitize_text(fields.plan))}"
    return VisibleText(text, sanitize_text(fields.path) if has_changed_file else "")


def _extract_result_text(log: Log, item: Item, source: str) -> str:
    is_plain_read = item.name == "read" and "\x1b" not in source
    if is_plain_read and (text := _extract_read_text(source)) is not None:
        return text
    if item.name == "ask_user_question" and (answers := parse_answers(source)):
        return "\n".join([text for answer in answers for text in answer.texts])
    if is_cited_tool(item.name) and not item.has_failed:
        meta = None if item.is_edited else log.read_event(item.original_location).data.get("meta")
        if result := sources.read_result(item.name, source, meta):
            passages = (f"{passage.location}\n{passage.excerpt}" for passage in result.passages)
            return "" if result.is_refused else "\n".join([result.answer, *passages])
    return ansi_to_text(source)


def _extract_read_text(source: str) -> str | None:
    """Return the displayed text of a `read` result, or None if it has no numbered line."""
    # A run of numbered lines is passed as its first line, so that the rest need no Python objects.
    parts = split_read_result(_NUMBERED_RUN.sub(_collapse_numbered_run, source))
    if all(part.line_number is None for part in parts):
        return None
    return "\n".join([part.text for part in parts]).replace(_RUN_LINE_BREAK, "\n")


def _collapse_numbered_run(run: re.Match[str]) -> str:
    return _NEXT_LINE_NUMBER.sub(_RUN_LINE_BREAK, run[0])


def _extract_prompt_text(source: str) -> str:
    """Return the quoted passages and the body of `source`, with a label for each code chip."""
    message = citations.parse_message(source)
    parts = [f"{passage.text}\n" for passage in message.passages]
    offset = 0
    for token in tokens.find_tokens(message.body) if "⟦" in message.body else ():
        parts += message.body[offset : token.start], f" {pastes.format_label(token.header)} "
        offset = token.end
    return "".join([*parts, message.body[offset:]])


def _extract_markdown_text(source: str) -> str:
    if not _WORD_CHANGING_MARKDOWN.search(source):
        return source
    parts: list[str] = []
    closing_separators: list[str] = []
    for kind, start, end, detail in parse_markdown(source):
        if kind in ("text", "url", "marker"):
            parts.append(source[start:end])
        elif kind == "atom":
            parts.append(detail)
        elif kind == "formula":
            parts.append(html.unescape(_HTML_TAG.sub("", _MATHML_WORD_TAG.sub(" ", detail))))
        elif kind == "html":
            parts.append("\n")
        elif kind == "close":
            parts.append(closing_separators.pop())
        else:
            closing_separators.append("" if kind in _INLINE_KINDS else "\n")
            parts.append(closing_separators[-1])
            if kind == "CodeBlock":
                parts.append(f"{unpack_variant(detail)[1] or ''}\n")  # the caption's language
    return "".join(parts)
