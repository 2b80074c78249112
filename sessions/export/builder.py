"""Builds an export Document from a session, with one user's display edits applied."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from citedproxy.sources import read_result
from config.accounts.models import User
from quotes import citations, snapshot_message, tokens
from quotes.anchors import parse_anchor
from sessions.catalog.logs import open_log
from sessions.editing.fork_title import list_title_prompts
from sessions.export.document import Attachment, Document, Entry, Quote, Source
from sessions.export.file_text import read_file_text
from sessions.export.masking import ExportFinding, mask_document
from sessions.log import layout
from sessions.log.events import TurnEnding
from sessions.log.measure import to_single_line
from sessions.log.outline import MESSAGE_KINDS, Item
from sessions.log.reader import Log
from sessions.log.turn_range import parse_turn_range
from sessions.models import Session
from sessions.transcript import display, row_headings, sources
from sessions.transcript.edit_lines import find_edit_lines
from sessions.transcript.rows import Transcript


class Export(NamedTuple):
    document: Document
    findings: list[ExportFinding]


def build_export(
    user: User,
    session: Session,
    raw_turn_range: str = "",
    *,
    keep_secrets: bool = False,
    unmasked_ids: Collection[str] = (),
) -> Export:
    log = open_log(session)
    log.retain_texts()
    transcript = Transcript(user, session, log)
    turn_range = parse_turn_range(raw_turn_range, log.outline.turn_count)
    items = log.outline.get_turn_items(*turn_range) if turn_range else log.outline.iter_transcript()
    exported_ids = {item.id for item in items if _is_exported(transcript, item)}
    entries: list[Entry] = []
    context_texts: list[str] = []
    # One pass for both lists: `log` caches only the last event, so each is parsed once.
    for item in log.outline.iter_transcript():
        if item.id in exported_ids:
            entries.append(_build_entry(transcript, item))
        if not keep_secrets:
            context_texts += _read_context_texts(session, log, item)
    first_lines = find_edit_lines(log, log.outline.iter_transcript())
    for entry in entries:
        entry.first_line = first_lines.get(entry.id)
    document = Document(
        id=session.dsh_id,
        title=_get_title(transcript),
        workspace=session.workspace_name,
        started_at=session.created_at,
        turn_range=turn_range,
        entries=tuple(entries),
    )
    if keep_secrets:
        return Export(document, [])
    return Export(*mask_document(document, context_texts, unmasked_ids))


def _is_exported(transcript: Transcript, item: Item) -> bool:
    if item.kind not in (*MESSAGE_KINDS, "ending") or item.is_deleted or item.is_plugin_replacement:
        return False
    if item.kind in ("assistant", "reasoning") and not item.char_count:
        return False
    if not transcript.display_overrides:
        return True
    owner_item = transcript.get_row_item(item)
    return not any(
        transcript.display_overrides.get(candidate.id, display.NO_OVERRIDE).hidden
        for candidate in (item, owner_item)
    )


def _get_title(transcript: Transcript) -> str:
    """Return the session's title, or the first exported prompt if the title's source is changed."""
    if transcript.session.name or not _is_title_source_changed(transcript):
        return str(transcript.session)
    prompt_texts = (
        _build_entry(transcript, prompt).text
        for prompt in transcript.log.outline.iter_prompts()
        if _is_exported(transcript, prompt)
    )
    return to_single_line(next(prompt_texts, "")) or str(Session())


def _is_title_source_changed(transcript: Transcript) -> bool:
    """Return whether the title may repeat text of a prompt that the export omits or replaces."""
    log, overrides = transcript.log, transcript.display_overrides
    if log.outline.desk_title:  # `Outline.title` already accounts for context edits
        prompt_ids = overrides.keys() & {prompt.id for prompt in list_title_prompts(log.outline)}
        return any(overrides[item_id].hidden or overrides[item_id].text for item_id in prompt_ids)
    prompt = next(log.outline.iter_prompts(), None)
    if not prompt or not (prompt.is_edited or prompt.is_deleted or prompt.id in overrides):
        return False
    original_text = " ".join(log.read_text(prompt, prompt.original_location).split())
    return original_text.startswith(log.outline.logged_title or "")


def _read_context_texts(session: Session, log: Log, item: Item) -> Iterator[str]:
    """Yield the original text, the current text and the attached files of `item`.

    They are scanned even if they are not exported, because they may identify a value as a secret.
    """
    if item.kind in MESSAGE_KINDS:
        for location in {item.original_location, item.display_location}:
            yield log.read_text(item, location)
    if item.kind == "user":
        for block in log.read_attachments(item):
            fields = block.model_dump(by_alias=True)
            path = layout.find_attachment_file(session.home.directory, fields)
            if path and block.type != "image":
                yield read_file_text(path)


def _build_entry(transcript: Transcript, item: Item) -> Entry:
    log, text = transcript.log, transcript.get_text(item)
    has_display_text = bool(transcript.display_overrides.get(item.id, display.NO_OVERRIDE).text)
    entry = Entry(item.id, item.kind, item.turn, text, is_edited=item.is_edited or has_display_text)
    can_have_attachments = item.images or item.kind in ("user", "context", "tool_result")
    if can_have_attachments:
        entry.attachments = tuple(_iterate_attachments(transcript, item))
    match item.kind:
        case "user":
            parsed_message = citations.parse_message(text)
            entry.text = _replace_snapshot_tokens(parsed_message.body)
            entry.quotes = tuple(map(_build_quote, parsed_message.passages))
        case "context" if item.name == snapshot_message.SOURCE_KIND:
            entry.snapshots = tuple(snapshot_message.parse_snapshot_message(text).values())
            entry.text = "" if entry.snapshots else text
        case "context":
            entry.source = item.name
        case "tool_call":
            result = row_headings.get_result(log.outline, item)
            entry.text, entry.tool_name = text.removeprefix(f"{item.name} "), item.name
            entry.counts = row_headings.get_call_counts(item, result)
            entry.duration_ms = result.duration if result else 0
        case "tool_result":
            cited_result = (
                read_result(item.name, text, None)
                if has_display_text
                else sources.read_cited_result(log, item)
            )
            entry.sources = tuple(
                Source(passage.n, passage.location, passage.excerpt)
                for passage in (cited_result.passages if cited_result else ())
            )
            entry.tool_name, entry.call_id = item.name, item.paired_item_id
            entry.has_failed = item.has_failed
        case "ending":
            ending = TurnEnding.model_validate(
                log.read_event(item.original_location).data["reason"]
            )
            reason = ending.error.message if ending.error else ""
            entry.text, entry.has_failed = reason or ending.kind, item.has_failed
    return entry


def _build_quote(passage: citations.Passage) -> Quote:
    anchor = parse_anchor(passage.anchor)
    if anchor and not anchor.is_item:
        return Quote(passage.text, document=anchor.location)
    return Quote(passage.text, passage.turn)


def _replace_snapshot_tokens(body: str) -> str:
    """Replace each snapshot token in `body` with its header, since only Desk can resolve a token."""
    parts, offset = [], 0
    for token in tokens.find_tokens(body):
        parts += [body[offset : token.start], f"⟦{token.header or token.id}⟧"]
        offset = token.end
    return "".join([*parts, body[offset:]])


def _iterate_attachments(transcript: Transcript, item: Item) -> Iterator[Attachment]:
    for block in transcript.log.read_attachments(item):
        assert block.attachment
        home_directory, fields = transcript.session.home.directory, block.model_dump(by_alias=True)
        image = (
            layout.find_attachment_file(home_directory, fields) if block.type == "image" else None
        )
        yield Attachment(block.attachment.name or block.type, image)
