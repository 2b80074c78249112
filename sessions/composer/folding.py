"""Replaces pasted code, pasted tokens and `@` mentions with markers and their chips."""

from collections.abc import Collection, Sequence
from functools import partial

from django.conf import settings

from config.accounts.models import User
from quotes import markers, pastes, store, tokens
from quotes.origins import Origin
from quotes.snapshot_message import CodeSnippet
from quotes.sources import SourceReader
from sessions import permissions
from sessions.catalog.logs import open_log
from sessions.composer import code_quotes, drafts, snapshot_status
from sessions.composer.chips import (
    MAX_SNAPSHOT_ID_CHARS,
    Chip,
    CodeChip,
    DraftMessage,
    create_code_chip,
)
from sessions.models import Session


def fold_paste(
    user: User,
    session: Session,
    text: str,
    used_markers: Collection[str],
    known_chips: Sequence[Chip] = (),
) -> DraftMessage | None:
    """Return the replacement for the pasted `text`, or None to leave it unchanged."""
    if pasted_tokens := tokens.find_tokens(text, partial(store.get_header, user)):
        return _fold_tokens(user, session, text, pasted_tokens, used_markers, known_chips)
    code_text, trailing_text = pastes.split_trailing_text(text)
    code = code_quotes.parse_pasted_code(user, session, code_text)
    if code is None:
        return None
    # Without a header, a paste of all of a file's lines stands for the file.
    has_header = pastes.normalize_paste(code_text) != code.code
    origin = _record_origin(user, session, code, can_be_whole_file=not has_header)
    return _fold_code(user, session, code, origin, used_markers, trailing_text)


def fold_mention(
    user: User, session: Session, mention: str, used_markers: Collection[str], *, optional: bool
) -> DraftMessage | None:
    """Return the replacement for `@mention`, or None if it is `optional` and names no file."""
    if optional and not (mention := code_quotes.resolve_mention(user, session, mention)):
        return None
    code = code_quotes.read_mentioned_code(user, session, mention)
    is_whole_file = code_quotes.is_whole_file_mention(mention)
    origin = _record_origin(user, session, code, can_be_whole_file=is_whole_file)
    return _fold_code(user, session, code, origin, used_markers)


def fold_current_code(
    user: User, session: Session, snapshot_id: str, used_markers: Collection[str]
) -> DraftMessage:
    """Return a new snapshot of what the code of `snapshot_id` has become in the workspace."""
    code, origin = snapshot_status.read_current_code(user, session, snapshot_id)
    return _fold_code(user, session, code, origin, used_markers)


def _record_origin(
    user: User, session: Session, code: CodeSnippet, *, can_be_whole_file: bool
) -> Origin | None:
    root = permissions.get_readable_workspace(user, session)
    if root is None:
        return None
    return SourceReader(root).record_origin(code, can_be_whole_file=can_be_whole_file)


def _fold_code(
    user: User,
    session: Session,
    code: CodeSnippet,
    origin: Origin | None,
    used_markers: Collection[str],
    suffix: str = "",
) -> DraftMessage:
    holder = drafts.get_holder_id(user, session)
    snapshot = store.save_snapshot(user, code, holder=holder, origin=origin)
    chip = create_code_chip(snapshot.token, snapshot.header, used_markers)
    if settings.ENVIRONMENT.dsh_code_quote_chip_mode:
        return DraftMessage(text=chip.marker + suffix, chips=(chip,))
    return DraftMessage(text=f"{chip.token} {suffix}")


def _fold_tokens(
    user: User,
    session: Session,
    text: str,
    pasted_tokens: Sequence[tokens.SnapshotToken],
    used_markers: Collection[str],
    known_chips: Sequence[Chip],
) -> DraftMessage | None:
    """Replace `pasted_tokens` in `text` with markers.

    The browser copies a marker as its token, so the snapshot can be resolved in any session.
    """
    if not settings.ENVIRONMENT.dsh_code_quote_chip_mode:
        return None
    log, used_markers = open_log(session), markers.find_markers(text).union(used_markers)
    known_by_id = {
        known_chip.id: known_chip
        for known_chip in known_chips
        if isinstance(known_chip, CodeChip) and known_chip.marker
    }
    chips: dict[str, CodeChip] = {}
    for token in tokens.deduplicate_tokens(pasted_tokens):
        if len(token.id) <= MAX_SNAPSHOT_ID_CHARS and (
            code := code_quotes.find_snapshot(user, log, token.id)
        ):
            store.save_snapshot(
                user, code, token=token.id, holder=drafts.get_holder_id(user, session)
            )
            chip = known_by_id.get(token.id) or create_code_chip(
                token.id, code.header, used_markers
            )
            chips[token.id] = chip
            used_markers.add(chip.marker)
    parts: list[str] = []
    position = 0
    for token in pasted_tokens:
        if token.id in chips:
            parts += text[position : token.start], chips[token.id].marker
            position = token.end
    parts.append(text[position:])
    return DraftMessage(text="".join(parts), chips=tuple(chips.values())) if chips else None
