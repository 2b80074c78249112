"""Build the parts of a row that load on demand: its body, and the diff of an edited item."""

from dataclasses import dataclass, field

from django.utils.safestring import SafeString, mark_safe

from citedproxy.sources import CitedResult
from quotes import snapshot_message
from sessions.log.outline import Item
from sessions.log.reader import Log
from sessions.markdown.diff import render_prose_diff
from sessions.markdown.questions import Answer, parse_answers
from sessions.markdown.read_results import split_read_result
from sessions.markdown.summaries import strip_summary_tags
from sessions.models import Session
from sessions.transcript import display, sources, tools
from sessions.transcript.edit_lines import find_edit_line
from sessions.transcript.row_headings import get_result
from sessions.transcript.rows import AttachmentLink, Transcript

MAX_BODY_CHARS = 20_000
MAX_EXPANDED_BODY_CHARS = 2_000_000  # only the plain-text view shows more
EXIT_CODE_SUFFIX_CHARS = 40


@dataclass(slots=True)
class ItemContent:
    item: Item
    text: str
    omitted_char_count: int
    html: SafeString | None = None
    snapshots: list[snapshot_message.CodeSnippet] = field(default_factory=list)
    attachments: list[AttachmentLink] = field(default_factory=list)
    cited_result: CitedResult | None = None
    read_sections: list[tools.ReadSection] = field(default_factory=list)
    read_footer: str = ""  # set if truncation removed it from `read_sections`
    answers: list[Answer] = field(default_factory=list)
    exit_code: str = ""
    subagent: Session | None = None


@dataclass(slots=True)
class RowBody:
    item: Item
    is_expanded: bool
    call: tools.ToolCallDisplay | None = None
    file_url: str | None = None
    content: ItemContent | None = None  # for a tool call its result, or None if none is logged
    result_override: display.DisplayOverride = display.NO_OVERRIDE

    @property
    def is_result_folded(self) -> bool:
        return self.result_override.is_folded and not self.is_expanded

    @property
    def text_item(self) -> Item:
        """The item that the "Plain text" action applies to."""
        return self.content.item if self.content else self.item

    @property
    def is_truncated(self) -> bool:
        is_content_truncated = bool(self.content and self.content.omitted_char_count)
        return is_content_truncated or bool(self.call and self.call.is_truncated)

    @property
    def answers(self) -> list[Answer]:
        return self.content.answers if self.content and not self.is_result_folded else []

    @property
    def has_diff(self) -> bool:
        return any(item.is_edited or item.is_altered for item in (self.item, self.text_item))


@dataclass(frozen=True, slots=True)
class ItemDiff:
    original_text: str
    html: SafeString


def build_row_body(transcript: Transcript, item: Item, *, is_expanded: bool) -> RowBody:
    """Return the body of `item`'s collapsible row. `is_expanded` raises the length limit."""
    max_chars = MAX_EXPANDED_BODY_CHARS if is_expanded else MAX_BODY_CHARS
    body = RowBody(item, is_expanded)
    if item.kind != "tool_call":
        body.content = _build_content(transcript, item, max_chars)
        return body
    arguments = tools.parse_arguments(transcript.get_text(item).partition(" ")[2])
    first_line = find_edit_line(transcript.log, item) if item.name == "edit" else None
    body.call = tools.describe_call(item.name, arguments, max_chars, first_line=first_line)
    body.file_url = transcript.get_file_url(body.call.path)
    if result := get_result(transcript.log.outline, item):
        body.content = _build_content(transcript, result, max_chars, body.call.path)
        body.result_override = transcript.display_overrides.get(result.id, display.NO_OVERRIDE)
    return body


def build_diffs(log: Log, item: Item) -> list[ItemDiff]:
    """Diff the original text against the context text, for `item` and its paired item."""
    diffs = []
    for member in (item, log.outline.items.get(item.paired_item_id)):
        if member and (member.is_edited or member.is_altered):
            original_text = log.read_text(member, member.original_location)
            html = render_prose_diff(original_text, log.read_text(member, member.context_location))
            diffs.append(ItemDiff(original_text[:MAX_BODY_CHARS], mark_safe(html)))
    return diffs


def _build_content(
    transcript: Transcript, item: Item, max_chars: int, file_path: str = ""
) -> ItemContent:
    full_text = transcript.get_text(item)
    if item.kind == "summary":
        full_text = strip_summary_tags(full_text)
    text = full_text[:max_chars]
    content = ItemContent(item, text, omitted_char_count=len(full_text) - len(text))
    if item.kind in ("assistant", "reasoning", "summary"):
        content.html = transcript.render_item_markdown(item, text)
    elif item.name == snapshot_message.SOURCE_KIND:
        content.snapshots = list(snapshot_message.parse_snapshot_message(text).values())
    if item.kind in ("user", "context", "tool_result"):
        content.attachments = transcript.get_attachment_links(item)
    if item.kind != "tool_result":
        return content
    content.cited_result = sources.read_cited_result(transcript.log, item)
    if item.name == "read":
        content.read_sections = tools.build_read_sections(text, file_path)
        if content.read_sections and content.omitted_char_count:
            last_part = split_read_result(full_text)[-1]
            if last_part.line_number is None and last_part.offset >= len(text):
                content.read_footer = last_part.text[:max_chars]
    elif item.name == "ask_user_question":
        content.answers = parse_answers(text)
    elif item.name in tools.SHELL_TOOLS:
        match = tools.EXIT_CODE.search(full_text[-EXIT_CODE_SUFFIX_CHARS:])
        content.exit_code = match[1] if match else ""
    elif item.name.startswith("subagent") and (match := tools.SUBAGENT_ID.search(text)):
        visible_sessions = Session.objects.visible_to(transcript.user)
        content.subagent = visible_sessions.filter(dsh_id=match[1]).first()
    return content
