"""Finds and removes secrets in the database rows of one user and session."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from django.db import transaction
from django.db.models import F, QuerySet

from config.accounts.models import User
from config.core.errors import DeskError
from quotes import store, tokens
from quotes.models import Snapshot, SnapshotUse
from quotes.snapshot_message import CodeSnippet
from sessions import permissions
from sessions.agent import stored_rules, tool_state
from sessions.catalog.logs import open_log
from sessions.checkpoints import redaction as checkpoints
from sessions.composer import code_quotes, drafts, saved_prompts
from sessions.composer.chips import Chip, CodeChip, DraftMessage, FileChip, PassageChip
from sessions.editing.occurrences import Location
from sessions.editing.redactor import Redactor
from sessions.log.pins import get_all_pins
from sessions.log.reader import Log
from sessions.models import DisplayEdit, Draft, OutgoingMessage, Session, StagedChange, Upload
from sessions.search import watcher

MAX_UNUSED_SNAPSHOTS = 200


def find_in_stores(
    user: User, session: Session, log: Log, redactor: Redactor, *, conclusive_only: bool = False
) -> Iterator[Location]:
    def has_match(*texts: str) -> bool:
        return redactor.has_match("\0".join(texts), conclusive_only=conclusive_only)

    if has_match(str(session)):
        yield Location("title")
    if has_match(*_filter_display_edits(user, session).values_list("text", flat=True)):
        yield Location("display_edit")
    if has_match(*(pin.text for pin in get_all_pins(log.outline).values())):
        yield Location("context_pin")
    if stored_rules.find_matching_rules(user, session.cwd, has_match):
        yield Location("approval_rule")
    if has_match(*saved_prompts.list_prompts(user).values_list("text", flat=True)):
        yield Location("saved_prompt")
    snapshot_ids = find_snapshot_ids(log)
    for row in _list_unsent_messages(user, session):
        message = DraftMessage.model_validate_json(row.message)
        snapshot_ids |= message.snapshot_ids
        uploads = Upload.objects.filter(owner=user, pk__in=message.upload_ids)
        if has_match(message.text, *map(_get_chip_text, message.chips)) or any(
            redactor.has_match_in_file(bytes(upload.content), conclusive_only=conclusive_only)
            for upload in uploads.iterator(1)
        ):
            yield Location("draft" if isinstance(row, Draft) else "queued_message")
    for snapshot in _list_snapshots(user, session, snapshot_ids):
        if has_match(snapshot.header, snapshot.code):
            yield Location("snapshot", snapshot.header)
    has_match_in_file = partial(redactor.has_match_in_file, conclusive_only=conclusive_only)
    for path in checkpoints.find_matching_paths(user, session, log, has_match_in_file):
        yield Location("checkpoint", path)


@transaction.atomic
def redact_stores(user: User, session: Session, log: Log, redactor: Redactor) -> None:
    """Redact the rows that `user` owns for `session`. An upload that has a match is deleted."""
    snapshot_ids = redact_unsent_messages(user, session, log, redactor) | find_snapshot_ids(log)
    redact_derived_copies(user, session, log, redactor)
    for snapshot in _list_snapshots(user, session, snapshot_ids):
        if has_match_in_snapshot(code := CodeSnippet(snapshot.header, snapshot.code), redactor):
            store.replace_code(snapshot, redact_code(code, redactor))
    for edit in _filter_display_edits(user, session).exclude(text=""):
        if (text := redactor.redact_json(edit.text)) != edit.text:
            DisplayEdit.objects.filter(pk=edit.pk).update(text=text)
    for change in StagedChange.objects.filter(user=user, session=session).exclude(text=""):
        if (text := redactor.redact_json(change.text)) != change.text:
            StagedChange.objects.filter(pk=change.pk).update(text=text)


@transaction.atomic
def redact_unsent_messages(user: User, session: Session, log: Log, redactor: Redactor) -> set[str]:
    """Redact the draft and queued messages of `user`. Return the snapshot ids that they had."""
    snapshot_ids: set[str] = set()
    for row in _list_unsent_messages(user, session):
        message = DraftMessage.model_validate_json(row.message)
        snapshot_ids |= message.snapshot_ids
        holder = drafts.get_holder_id(user, session) if isinstance(row, Draft) else str(row)
        redacted_message = _redact_message(user, log, message, holder, redactor)
        if redacted_message != message:
            _save_message(row, redacted_message)
            store.set_holds(user, holder, redacted_message.snapshot_ids)
    return snapshot_ids


@transaction.atomic
def redact_derived_copies(user: User, session: Session, log: Log, redactor: Redactor) -> None:
    """Remove what a fork of `session` could show or inherit: titles, tool state, cached snapshots.

    A snapshot is deleted only if it is not pinned or held, and `log` has a copy to resolve its id.
    """
    snapshots = Snapshot.objects.filter_by_owner(user).filter(pinned=False, holds=None)
    for snapshot in snapshots.filter(token__in=find_snapshot_ids(log)):
        code = CodeSnippet(snapshot.header, snapshot.code)
        if has_match_in_snapshot(code, redactor) and code_quotes.find_logged_snapshot(
            log, snapshot.token
        ):
            snapshot.delete()
    stored_rules.redact_rules(user, session.cwd, redactor)
    saved_prompts.redact_prompts(user, redactor.redact_text)
    checkpoints.remove_matching_blobs(user, session, log, redactor.has_match_in_file)
    snapshot_uses = SnapshotUse.objects.filter_by_url(session.get_absolute_url())
    if permissions.is_owner(user, session):  # tool state is stored for all sessions of a home
        tool_state.delete_state_containing(session.home.directory, redactor.secrets)
        for affected_session in (session, *session.get_subagents()):
            _redact_name(affected_session, redactor)
    else:
        snapshot_uses = snapshot_uses.filter(snapshot__owner=user)
    for snapshot_use in snapshot_uses:
        if redactor.has_match(snapshot_use.title):
            SnapshotUse.objects.filter(pk=snapshot_use.pk).update(
                title=redactor.redact_title(snapshot_use.title)
            )


def find_snapshot_ids(log: Log) -> set[str]:
    """Return the ids of the code quotes in the prompts of `log`, as first sent and as edited."""
    prompts = log.outline.iter_prompts()
    texts = (
        log.read_text(item, location)
        for item in prompts
        for location in {item.original_location, item.display_location}
    )
    return {token.id for text in texts for token in tokens.find_tokens(text)}


def has_match_in_snapshot(code: CodeSnippet, redactor: Redactor) -> bool:
    return redactor.has_match(code.code) or redactor.has_match(code.header)


def redact_code(code: CodeSnippet, redactor: Redactor) -> CodeSnippet:
    return CodeSnippet(redactor.redact_text(code.header), redactor.redact_text(code.code))


def _filter_display_edits(user: User, session: Session) -> QuerySet[DisplayEdit]:
    return DisplayEdit.objects.filter(user=user, session=session)


def _list_snapshots(user: User, session: Session, snapshot_ids: set[str]) -> Iterator[Snapshot]:
    """Yield the snapshots with `snapshot_ids`, then the latest unused ones of the workspace.

    Removing a chip, or updating it to the current code, leaves its snapshot unused.
    """
    snapshots = Snapshot.objects.filter_by_owner(user)
    yield from snapshots.filter(token__in=snapshot_ids)
    if root := permissions.get_readable_workspace(user, session):
        unused_snapshots = snapshots.filter_unused(root.resolve()).exclude(token__in=snapshot_ids)
        yield from unused_snapshots.order_by("-last_used_at")[:MAX_UNUSED_SNAPSHOTS]


def _list_unsent_messages(user: User, session: Session) -> list[Draft | OutgoingMessage]:
    return [
        *Draft.objects.filter(user=user, session=session).exclude(message=""),
        *OutgoingMessage.objects.filter(user=user, session=session).exclude(message=""),
    ]


def _get_chip_text(chip: Chip) -> str:
    match chip:
        case PassageChip():
            return f"{chip.text}\0{chip.anchor}"
        case CodeChip():
            return chip.header
        case FileChip():
            return chip.name


def _save_message(row: Draft | OutgoingMessage, message: DraftMessage) -> None:
    if isinstance(row, Draft):
        # Incrementing `revision` stops an open tab from overwriting the redacted draft.
        message_json = message.model_dump_json() if message else ""
        Draft.objects.filter(pk=row.pk).update(message=message_json, revision=F("revision") + 1)
    elif message:
        unsent_rows = OutgoingMessage.objects.filter(pk=row.pk).exclude(message="")
        unsent_rows.update(message=message.model_dump_json())
    else:
        OutgoingMessage.objects.filter(pk=row.pk).exclude(message="").delete()


def _redact_message(
    user: User, log: Log, message: DraftMessage, holder: str, redactor: Redactor
) -> DraftMessage:
    chips = (_redact_chip(user, chip, redactor) for chip in message.chips)
    fields = {"text": redactor.redact_text(message.text), "chips": tuple(filter(None, chips))}
    message_json = message.model_copy(update=fields).model_dump_json()
    # A redacted snapshot gets a new id, since other logs still resolve the old one.
    for snapshot_id in message.snapshot_ids:
        code = code_quotes.find_snapshot(user, log, snapshot_id)
        if code and has_match_in_snapshot(code, redactor):
            new_id = store.generate_redacted_id()
            store.save_snapshot(user, redact_code(code, redactor), holder=holder, token=new_id)
            message_json = message_json.replace(snapshot_id, new_id)
    return DraftMessage.model_validate_json(message_json)


def _redact_chip(user: User, chip: Chip, redactor: Redactor) -> Chip | None:
    match chip:
        case PassageChip():
            text, anchor = redactor.redact_text(chip.text), redactor.redact_text(chip.anchor)
            redacted_chip = chip.model_copy(update={"text": text, "anchor": anchor})
            return redacted_chip if text.strip() or text == chip.text else None
        case CodeChip():
            header, marker = map(redactor.redact_text, (chip.header, chip.marker))
            return chip.model_copy(update={"header": header, "marker": marker})
        case FileChip():
            uploads = Upload.objects.filter(owner=user, pk=chip.id)
            if any(redactor.has_match_in_file(bytes(upload.content)) for upload in uploads):
                uploads.delete()
                return None
            name = redactor.redact_json(chip.name)
            uploads.update(name=name)
            return chip.model_copy(update={"name": name})


def _redact_name(session: Session, redactor: Redactor) -> None:
    """Set `session.name` to the redacted title, since the logged title cannot be changed."""
    with suppress(DeskError):
        open_log(session)  # which updates the title
    if redactor.has_match(str(session)):
        session.name = redactor.redact_title(str(session))
        Session.objects.filter(pk=session.pk).mark_index_stale(name=session.name)
        transaction.on_commit(lambda: watcher.notify_session_changed(session.pk))
