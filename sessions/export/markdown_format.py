"""Renders a Document as Markdown."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from django.utils.translation import gettext as _

from config.core.text import replace_control_characters, sanitize_text, strip_ansi_escapes
from quotes import pastes
from sessions.export import labels, markdown_sanitizer
from sessions.export.document import Document, Entry
from sessions.log.measure import LABEL_CHARS
from sessions.markdown.questions import parse_answers
from sessions.markdown.summaries import strip_summary_tags
from sessions.transcript import tools

FILE_SUFFIX_PATTERN = re.compile(r"(?<=\.)[A-Za-z0-9]{1,10}\Z")
_SPECIAL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def render_markdown(document: Document) -> str:
    blocks = [
        f"# {markdown_sanitizer.escape_inline(document.title)}",
        markdown_sanitizer.escape_inline(labels.format_document_label(document)),
    ]
    for turn, entries in groupby(document.entries, lambda entry: entry.turn):
        blocks += [f"## {labels.format_turn_label(turn)}"] if turn else []
        blocks += (block for entry in entries for block in _render_entry(entry))
    return replace_control_characters("\n\n".join(blocks)) + "\n"


def _render_entry(entry: Entry) -> Iterator[str]:
    yield f"**{markdown_sanitizer.escape_inline(labels.format_entry_label(entry))}**"
    for quote in entry.quotes:
        yield _format_blockquote(
            markdown_sanitizer.escape_inline(labels.format_quote_label(quote)),
            markdown_sanitizer.sanitize_markdown(_normalize_text(quote.text)),
        )
    if text := _normalize_text(entry.text):
        if entry.kind == "assistant":
            yield markdown_sanitizer.sanitize_markdown(text)
        elif entry.kind == "summary":
            yield markdown_sanitizer.sanitize_markdown(strip_summary_tags(text))
        elif entry.kind == "reasoning":
            yield _format_blockquote(markdown_sanitizer.sanitize_markdown(text))
        elif entry.kind in ("user", "ending"):
            yield markdown_sanitizer.format_plain_text(text)
        elif entry.kind == "tool_call":
            yield from _render_call(entry)
        elif entry.tool_name == "ask_user_question" and (answers := parse_answers(text)):
            yield _format_list(("", ", ".join(answer.texts) or _("Skipped")) for answer in answers)
        else:
            yield markdown_sanitizer.format_code_block(text, "text")
    for snapshot in entry.snapshots:
        suffix = FILE_SUFFIX_PATTERN.search(pastes.split_header(snapshot.header)[0])
        yield f"⟦{markdown_sanitizer.escape_inline(snapshot.header)}⟧"
        yield markdown_sanitizer.format_code_block(
            _normalize_text(snapshot.code), suffix[0] if suffix else "text"
        )
    for source in entry.sources:
        label = markdown_sanitizer.escape_inline(
            f"{_('Source')} [{source.number}] · {source.location}"
        )
        yield _format_blockquote(
            label, markdown_sanitizer.format_plain_text(_normalize_text(source.excerpt))
        )
    for attachment in entry.attachments:
        yield markdown_sanitizer.escape_inline(f"{_('Attachment')} · {attachment.name}")


def _render_call(entry: Entry) -> Iterator[str]:
    arguments = tools.parse_arguments(entry.text)
    call = tools.describe_call(entry.tool_name, arguments, first_line=entry.first_line)
    diff_lines = [f"{line.sign}{line.text}" for line in call.diff]
    if diff_lines and entry.first_line:
        old_count = sum(line.old_number is not None for line in call.diff)
        new_count = sum(line.new_number is not None for line in call.diff)
        diff_lines.insert(
            0, f"@@ -{entry.first_line},{old_count} +{entry.first_line},{new_count} @@"
        )
    if call.todos:
        yield _format_list(
            ("[x] " if todo.get("status") == "completed" else "[ ] ", str(todo.get("content", "")))
            for todo in call.todos
        )
    for question in call.questions:
        texts = filter(None, (question.header, question.question, question.detail))
        yield markdown_sanitizer.format_plain_text(_normalize_text("\n".join(texts)))
        if question.options:
            yield _format_list(
                ("", ": ".join(filter(None, (option.label, option.description))))
                for option in question.options
            )
    if call.plan:
        yield _format_blockquote(markdown_sanitizer.sanitize_markdown(_normalize_text(call.plan)))
    code_blocks = (
        (call.path if len(call.path) > LABEL_CHARS else "", "text"),  # the label has a shorter one
        (call.command, "powershell" if entry.tool_name == "pwsh" else "sh"),
        ("\n".join(diff_lines), "diff"),
        (call.script, "js"),
        (call.arguments, "text"),
    )
    for code, language in code_blocks:
        if code:
            yield markdown_sanitizer.format_code_block(_normalize_text(code), language)


def _format_list(entries: Iterable[tuple[str, str]]) -> str:
    """Return a list with one line for each (Markdown prefix, plain text) in `entries`."""
    return "\n".join(
        f"- {prefix}{markdown_sanitizer.escape_inline(' '.join(_normalize_text(text).split()))}"
        for prefix, text in entries
    )


def _normalize_text(text: str) -> str:
    """Remove control codes. Call this before sanitizing, so the sanitizer parses the final text."""
    if not _SPECIAL_CHARACTER.search(text):
        return text
    return replace_control_characters(
        re.sub(r"\r\n?", "\n", strip_ansi_escapes(sanitize_text(text)))
    )


def _format_blockquote(*blocks: str) -> str:
    # The prefix is 4 columns wide, which preserves the tab stops of the quoted lines.
    return "  > " + "\n\n".join(blocks).replace("\n", "\n  > ")
