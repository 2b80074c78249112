"""Stores drafts, and converts a logged prompt back to a draft."""

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from config.accounts.models import User
from config.core.errors import ConflictError, gettext_noop
from config.core.text import sanitize_text
from config.prepared_queries import prepare_query
from quotes import citations, markers, store, tokens
from sessions.composer import code_quotes, merging, uploads
from sessions.composer.chips import (
    MAX_SNAPSHOT_ID_CHARS,
    Chip,
    CodeChip,
    DraftMessage,
    PassageChip,
    create_code_chip,
)
from sessions.log import layout
from sessions.log.events import Json
from sessions.log.reader import Log
from sessions.models import Draft, Session


class DraftConflictError(ConflictError):
    def __init__(self) -> None:
        super().__init__(gettext_noop("This draft was changed in another tab."))


def get_holder_id(user: User, session: Session) -> str:
    """Return the `SnapshotHold.holder` value under which the draft retains its snapshots."""
    return f"draft-{user.pk}-{session.pk}"


@prepare_query
def _fetch_draft(user: User, session: Session) -> QuerySet[Draft]:
    return Draft.objects.filter(user=user, session=session)


def load_draft(user: User, session: Session) -> tuple[DraftMessage, int]:
    """Return the draft and its revision, which is 0 if no draft was ever saved."""
    draft = next(iter(_fetch_draft(user, session)), None)
    if draft is None:
        return DraftMessage(), 0
    message = DraftMessage.model_validate_json(draft.message or "{}")
    return merging.separate_markers(message), draft.revision


def lock_draft(user: User, session: Session) -> Draft:
    """Return the draft's row, locked until the current transaction ends."""
    return Draft.objects.select_for_update().get_or_create(user=user, session=session)[0]


def save_draft(
    user: User, session: Session, message: DraftMessage, revision: int | None = None
) -> int:
    """Store `message` as the draft, and return the resulting revision.

    Raise DraftConflictError if a non-empty draft is not at `revision`. None skips that check.
    """
    with transaction.atomic():
        draft = lock_draft(user, session)
        message_json = message.model_dump_json() if message.text or message.chips else ""
        if message_json == draft.message:
            return draft.revision
        if revision not in (None, draft.revision) and draft.message:
            raise DraftConflictError
        draft.message, draft.revision = message_json, draft.revision + 1
        draft.save()
        store.set_holds(user, get_holder_id(user, session), message.snapshot_ids)
    return draft.revision


def append_to_draft(user: User, session: Session, message: DraftMessage) -> None:
    with transaction.atomic():
        lock_draft(user, session)
        save_draft(user, session, merging.join_messages(load_draft(user, session)[0], message))


def append_chip(user: User, session: Session, chip: Chip) -> None:
    """Add `chip` to the draft unless it is there. Raise ConflictError if it exceeds a limit."""
    with transaction.atomic():
        lock_draft(user, session)
        draft, addition = load_draft(user, session)[0], DraftMessage(chips=(chip,))
        if isinstance(chip, CodeChip):
            if chip.id in draft.snapshot_ids:
                return
            addition = _build_code_message(chip)
        message = merging.join_messages(draft, addition)
        if isinstance(chip, PassageChip) and len(message.passages) > citations.MAX_QUOTES:
            raise ConflictError(
                gettext_noop("A message can hold at most %(limit)s quotes."),
                limit=citations.MAX_QUOTES,
            )
        message.check_limits()
        save_draft(user, session, message)


def _build_code_message(chip: CodeChip) -> DraftMessage:
    """Return a message that has only the snapshot of `chip`: as a marker, or else as a token."""
    if not settings.ENVIRONMENT.dsh_code_quote_chip_mode:
        return DraftMessage(text=f"{chip.token} ")
    new_chip = create_code_chip(chip.id, chip.header, ())
    return DraftMessage(text=f"{new_chip.marker} ", chips=(new_chip,))


def clear_submitted_draft(user: User, session: Session, submitted: DraftMessage) -> int | None:
    """Empty the draft and return its revision, or return None if another tab has changed it."""
    with transaction.atomic():
        lock_draft(user, session)
        message = load_draft(user, session)[0]
        if message and message != submitted:
            return None
        return save_draft(user, session, DraftMessage())


def move_draft(user: User, source: Session, target: Session) -> None:
    """Prepend the draft of `source` to the draft of `target`, and clear the former."""
    with transaction.atomic():
        message = merging.join_messages(load_draft(user, source)[0], load_draft(user, target)[0])
        save_draft(user, target, message)
        save_draft(user, source, DraftMessage())


def get_matching_revision(user: User, session: Session, expected: DraftMessage) -> int | None:
    """Return the draft's revision if the draft equals `expected`, else None."""
    message, revision = load_draft(user, session)
    return revision if message == expected else None


def rebuild_draft_message(
    user: User,
    session: Session,
    source_session: Session,
    log: Log,
    blocks: list[Json],
    prompt_text: str,
) -> DraftMessage:
    """Convert a prompt logged in `source_session` to a draft, with chips, for `session`."""
    parsed_prompt = citations.parse_message(prompt_text)
    chips: list[Chip] = [PassageChip.from_passage(passage) for passage in parsed_prompt.passages]
    text, position, marker_by_id = "", 0, {}
    used_markers = markers.find_markers(parsed_prompt.body)
    for token in tokens.find_tokens(parsed_prompt.body):
        # A fork that ends before this prompt has no snapshot message, so store the snapshot.
        if code := code_quotes.find_snapshot(user, log, token.id):
            store.save_snapshot(user, code, token=token.id, holder=get_holder_id(user, session))
        if settings.ENVIRONMENT.dsh_code_quote_chip_mode and len(token.id) <= MAX_SNAPSHOT_ID_CHARS:
            if token.id not in marker_by_id:
                chip = create_code_chip(
                    token.id, code.header if code else token.header, used_markers
                )
                marker_by_id[token.id] = chip.marker
                used_markers.add(chip.marker)
                chips.append(chip)
            text += parsed_prompt.body[position : token.start] + marker_by_id[token.id]
            position = token.end
    for block in blocks:
        if attachment_path := layout.find_attachment_file(source_session.home.directory, block):
            name = block["attachment"].get("name", "image")
            chips.append(uploads.create_upload(user, name, attachment_path.read_bytes()))
    return DraftMessage(
        text=sanitize_text(text + parsed_prompt.body[position:]), chips=tuple(chips)
    )
