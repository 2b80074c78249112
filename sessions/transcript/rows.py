"""Build the template data for each row of a transcript."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode

from django.template.loader import render_to_string
from django.utils.safestring import SafeString, mark_safe

from config.accounts.models import User
from quotes import blockquotes, citations, tokens
from sessions import permissions
from sessions.checkpoints.changes import TurnChanges
from sessions.composer.chips import CodeChip, PassageChip
from sessions.editing.fork import read_fork_details
from sessions.log import layout
from sessions.log.events import Attachment, TurnEnding
from sessions.log.outline import Edit, Item
from sessions.log.pin_records import HANDOFF_SOURCE, PIN_SOURCE
from sessions.log.reader import Log
from sessions.markdown.file_references import FileReference
from sessions.markdown.render import render_markdown
from sessions.models import Session
from sessions.projection import clean_forks
from sessions.projection.redacting import Occurrence
from sessions.transcript import display, lineage, pagination, row_headings
from sessions.transcript.file_links import FileLinker
from sessions.transcript.resolved_quotes import QuoteResolver, ResolvedQuote
from sessions.transcript.row_groups import GroupFinder
from sessions.transcript.sources import MarkerRenderer
from sessions.transcript.turn_footers import FooterLoader

MAX_QUOTES_PER_MESSAGE = 50
MAX_SNAPSHOT_ID_CHARS = 64


class ParentLink(NamedTuple):
    url: str
    title: str  # empty if it could repeat text that was removed from the fork
    remaining_occurrences: list[Occurrence]  # set if a clean fork has no inherited row
    is_handoff: bool = False


class AttachmentLink(NamedTuple):
    attachment: Attachment
    is_image: bool
    url: str  # empty if the file is missing


class MessagePart(NamedTuple):
    text: str
    chip: CodeChip | None = None  # follows `text`
    offset: int = 0  # of `text` in the prompt's body, whose line breaks are LF


class Step(NamedTuple):
    """The values of a `Row` that its collapsed form shows. They are the key of its cached HTML."""

    heading: row_headings.RowHeading | None
    display_override: display.DisplayOverride
    result: Item | None
    result_override: display.DisplayOverride
    action_names: str
    context_state: str
    token_count: int
    is_edited: bool
    is_expanded: bool


_get_step_fields = attrgetter(*Step._fields)


@dataclass(slots=True)
class Row:
    item: Item
    display_override: display.DisplayOverride
    result: Item | None = None
    result_override: display.DisplayOverride = display.NO_OVERRIDE
    heading: row_headings.RowHeading | None = None  # None for a message or an ending
    context_state: str = "sent"  # of `item`, or else of `result`
    token_count: int = 0  # 0 for a small row
    group_id: str = ""
    group_heading: row_headings.GroupHeading | None = None  # set on a group's first row
    is_first_in_turn: bool = False
    get_turn_changes: Callable[[], TurnChanges | None] | None = None  # if `is_last_in_turn`
    is_last_in_turn: bool = False  # of a turn that has ended
    can_retry: bool = False  # set on a turn's first prompt, and on the last turn's failed ending
    is_expanded: bool = False
    is_truncated: bool = False
    html: SafeString | None = None
    quotes: list[ResolvedQuote] = field(default_factory=list)
    blockquotes: list[str] = field(default_factory=list)
    parts: list[MessagePart] = field(default_factory=list)
    attachments: list[AttachmentLink] = field(default_factory=list)
    ending: TurnEnding | None = None
    undoable_edit: Edit | None = None  # the last edit, which may have caused a status 400 ending
    branch_point: lineage.BranchPoint | None = None
    # Set on a clean fork's last inherited row.
    remaining_occurrences: list[Occurrence] = field(default_factory=list)

    @property
    def is_message(self) -> bool:
        is_folded = self.display_override.is_folded and not self.is_expanded
        return self.item.kind in ("user", "assistant") and not is_folded

    @property
    def is_edited(self) -> bool:
        return any(
            item and (item.is_edited or item.is_altered) for item in (self.item, self.result)
        )

    @property
    def action_names(self) -> str:
        """The controls of row_actions.html that apply to this row, separated by spaces."""
        item, names = self.item, ["copy"]
        if item.kind != "event" and not item.is_undone_summary:
            is_reasoning = item.kind == "reasoning"
            names.append("edit")
            if not is_reasoning and item.name != PIN_SOURCE:
                names.append("pin")
            if not item.summary_id:
                deletion = "delete-step" if is_reasoning else "delete"
                names.append("restore" if item.is_deleted else deletion)
        if item.is_reply_block:
            names.append("request")
        return " ".join(names)

    @property
    def is_bare_step(self) -> bool:
        """Whether the row has a step, and no line or notice before or after it."""
        return self.heading is not None and not (
            self.is_first_in_turn
            or self.is_last_in_turn
            or self.group_heading
            or self.remaining_occurrences
            or self.branch_point
        )

    @property
    def step(self) -> Step:
        return Step._make(_get_step_fields(self))

    @property
    def query_string(self) -> str:
        return f"item={quote_plus(self.item.id)}"


class Transcript:
    """Builds rows of `log` as `user` sees them. An instance caches data for one request."""

    def __init__(self, user: User, session: Session, log: Log) -> None:
        self.user, self.session, self.log = user, session, log
        self._footer_loader = FooterLoader(user, session, log)
        self.group_finder = GroupFinder(log.outline)
        self._marker_renderer = MarkerRenderer(log)
        self._file_linker = FileLinker(user, session, log.outline)
        self._quote_resolver = QuoteResolver(user, session, log, self._file_linker)

    @cached_property
    def display_overrides(self) -> dict[str, display.DisplayOverride]:
        return display.get_overrides(self.user, self.session, self.log)

    @cached_property
    def branch_points(self) -> dict[str, lineage.BranchPoint]:
        return lineage.find_branch_points(self._related_sessions, self.session)

    @property
    def parent(self) -> ParentLink | None:
        parent = self._related_sessions.get(self.session.parent_id or 0)
        if parent is None:
            return None
        details = read_fork_details(self.log)
        is_verbatim = not self.log.outline.edits and (details is None or details.is_verbatim)
        occurrences = (
            [] if self.session.last_inherited_item_id else self._read_remaining_occurrences()
        )
        first_item = next(self.log.outline.iter_transcript(), None)
        is_handoff = not details and bool(first_item and first_item.name == HANDOFF_SOURCE)
        return ParentLink(
            parent.get_absolute_url(), str(parent) if is_verbatim else "", occurrences, is_handoff
        )

    @cached_property
    def _related_sessions(self) -> dict[int, Session]:
        return lineage.get_related_sessions(self.user, self.session)

    def get_text(self, item: Item) -> str:
        override = self.display_overrides.get(item.id, display.NO_OVERRIDE)
        return override.text or self.log.read_text(item)

    def get_row_item(self, item: Item) -> Item:
        """Return the item whose row shows `item`: the call for a paired result, else `item`."""
        is_paired = item.kind == "tool_result" and item.paired_item_id
        return self.log.outline.items[item.paired_item_id] if is_paired else item

    def build_rows(
        self, page_range: pagination.PageRange, expanded_item: Item | None = None
    ) -> list[Row]:
        outline = self.log.outline
        item_ids = outline.transcript_ids[page_range.start : page_range.end]
        return [
            self.build_row(item, is_expanded=item is expanded_item, index=index)
            for index, item in enumerate(map(outline.items.__getitem__, item_ids), page_range.start)
            if pagination.has_row(item)
        ]

    def build_row(self, item: Item, *, is_expanded: bool = False, index: int | None = None) -> Row:
        """`index` is that of `item` in the transcript, if the caller knows it."""
        outline = self.log.outline
        row = Row(
            item, self.display_overrides.get(item.id, display.NO_OVERRIDE), is_expanded=is_expanded
        )
        row.result = row_headings.get_result(outline, item)
        if row.result:
            row.result_override = self.display_overrides.get(row.result.id, display.NO_OVERRIDE)
        row.branch_point = self.branch_points.get(item.id)
        if self.session.has_inherited_events and item.id == self.session.last_inherited_item_id:
            row.remaining_occurrences = self._read_remaining_occurrences()
        position = outline.get_item_index(item) if index is None else index
        row.context_state = row_headings.get_row_state(item, row.result)
        row.token_count = row_headings.count_displayed_tokens(outline, (item, row.result))
        if not row.is_message and item.kind != "ending":
            self._populate_step_row(row, position)
        row.is_first_in_turn = (
            not position or outline.items[outline.transcript_ids[position - 1]].turn != item.turn
        )
        row.is_last_in_turn = pagination.is_last_row_of_turn(outline, position)
        if row.is_last_in_turn:
            row.get_turn_changes = self._footer_loader.defer_turn(item.turn)
        if item.kind == "ending":
            self._populate_ending_row(row)
        elif row.is_message:
            text = self.get_text(item)
            row.is_truncated = len(text) > pagination.MAX_MESSAGE_CHARS and not is_expanded
            if item.kind == "user":
                self._populate_user_row(row, text)
            else:
                row.html = self.render_item_markdown(
                    item, text[: pagination.MAX_MESSAGE_CHARS] if row.is_truncated else text
                )
        return row

    def render_item_markdown(self, item: Item, text: str) -> SafeString:
        marker = partial(self._marker_renderer.render_for_reply, item)
        file_url = self._file_linker.get_url
        return mark_safe(
            render_markdown(text, marker=marker, file_url=file_url, toolbar=self._toolbar)
        )

    def get_file_url(self, path: str) -> str | None:
        return self._file_linker.get_url(FileReference(path, None))

    def resolve_quote(self, chip: PassageChip) -> ResolvedQuote:
        return self._quote_resolver.resolve_quote(chip)

    def get_attachment_links(self, item: Item) -> list[AttachmentLink]:
        links = []
        for index, block in enumerate(self.log.read_attachments(item)):
            assert block.attachment
            stored_path = layout.find_attachment_file(
                self.session.home.directory, block.model_dump(by_alias=True)
            )
            url = f"{self.session.get_url('attachment')}?{urlencode({'item': item.id, 'n': index})}"
            links.append(
                AttachmentLink(block.attachment, block.type == "image", url if stored_path else "")
            )
        return links

    @cached_property
    def _toolbar(self) -> str:
        return render_to_string("sessions/rows.html#copy-code").strip()

    def _read_remaining_occurrences(self) -> list[Occurrence]:
        """Return the remaining occurrences of a clean fork's removed text, for the owner only."""
        is_owner = permissions.is_owner(self.user, self.session)
        return clean_forks.read_remaining_occurrences(self.log) if is_owner else []

    def _populate_step_row(self, row: Row, index: int) -> None:
        outline = self.log.outline
        row.heading = row_headings.build_heading(outline, row.item)
        if group := self.group_finder.find_group(index):
            row.group_id = group.id
            if index == group.start_index:
                row.group_heading = row_headings.build_group_heading(
                    outline, group, self.display_overrides
                )

    def _populate_user_row(self, row: Row, text: str) -> None:
        parsed_message = citations.parse_message(text)
        passage_count = None if row.is_expanded else MAX_QUOTES_PER_MESSAGE
        chips = map(PassageChip.from_passage, parsed_message.passages[:passage_count])
        row.quotes = [
            self.resolve_quote(chip)
            if index < MAX_QUOTES_PER_MESSAGE
            else ResolvedQuote(chip, None, self.log.outline)
            for index, chip in enumerate(chips)
        ]
        row.is_truncated = len(row.quotes) < len(parsed_message.passages) or (
            row.is_truncated and len(parsed_message.body) > pagination.MAX_MESSAGE_CHARS
        )
        body = (
            parsed_message.body[: pagination.MAX_MESSAGE_CHARS]
            if row.is_truncated
            else parsed_message.body
        )
        full_body = body.replace("\r\n", "\n")
        row.blockquotes, body = blockquotes.split_blockquotes(full_body)
        if any(map(tokens.find_tokens, row.blockquotes)):  # only `parts` can hold a code chip
            row.blockquotes, body = [], full_body
        body_offset = len(full_body) - len(body)
        position = 0
        for token in tokens.find_tokens(body):
            if len(token.id) <= MAX_SNAPSHOT_ID_CHARS:
                chip = CodeChip(id=token.id, header=token.header)
                row.parts.append(
                    MessagePart(body[position : token.start], chip, body_offset + position)
                )
                position = token.end
        row.parts.append(MessagePart(body[position:], offset=body_offset + position))
        row.attachments = self.get_attachment_links(row.item)
        turn_items = self.log.outline.get_turn_items(row.item.turn, row.item.turn)
        first_prompt = next(item for item in turn_items if item.kind == "user")
        row.can_retry = row.item is first_prompt and not self.session.is_subagent

    def _populate_ending_row(self, row: Row) -> None:
        item, outline = row.item, self.log.outline
        reason = self.log.read_event(item.original_location).data["reason"]
        row.ending = TurnEnding.model_validate(reason)
        is_last_turn = item.turn == outline.turn_count
        row.can_retry = item.has_failed and is_last_turn and not self.session.is_subagent
        error = row.ending.error
        if row.can_retry and error and error.status == 400:
            row.undoable_edit = next(reversed(outline.get_active_edits()), None)
