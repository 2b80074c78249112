"""Converts a message and its chips to the prompt that the runtime receives."""

import base64
import re
from functools import partial

from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from quotes import citations, markers, pastes, snapshot_message, store, tokens
from quotes.models import Snapshot
from sessions.agent.prompts import Prompt
from sessions.composer import code_quotes, commands, skills
from sessions.composer.chips import DraftMessage
from sessions.log.events import Json
from sessions.log.reader import Log
from sessions.models import Upload

_MARKER_LABEL = re.compile(r"(?P<name>[^/\\]+):[0-9]+(?:[-:][0-9]+)?")
_BLOCK_QUOTE_LINE = re.compile(r"^ {0,3}>.*", re.MULTILINE)


def build_prompt(
    user: User, log: Log, message: DraftMessage, language: str
) -> tuple[Prompt, list[str]]:
    """Return the prompt, and the ids of the snapshots that it includes."""
    check_markers(user, message)
    command_line, message = commands.split_command_prefix(message)
    body, code_tokens = message.body, _find_tokens(user, message)
    # The snapshots follow the order of the chips, while each token stays in its sentence.
    chip_indexes = {chip.id: index for index, chip in enumerate(message.code_chips)}
    code_tokens.sort(key=lambda token: chip_indexes.get(token.id, len(chip_indexes)))
    snapshots = {
        token.id: code
        for token in code_tokens
        if (code := code_quotes.find_snapshot(user, log, token.id))
    }
    injected_messages = []
    if snapshot_text := snapshot_message.format_snapshot_message(code_tokens, snapshots, language):
        source = {"kind": snapshot_message.SOURCE_KIND}
        injected_messages.append({"content": [_build_text_block(snapshot_text)], "source": source})

    text = citations.encode_message(message.passages, body, language)
    blocks = [_build_text_block(text)] if text.strip() else []
    uploads = Upload.objects.filter(owner=user).in_bulk(message.upload_ids)
    if len(uploads) != len(set(message.upload_ids)):
        raise DeskError(
            gettext_noop("An attachment is no longer stored. Remove it and add it again.")
        )
    files = [
        {
            "name": upload.name,
            "mediaType": upload.media_type,
            "data": base64.b64encode(upload.content).decode(),
        }
        for upload in map(uploads.__getitem__, dict.fromkeys(message.upload_ids))
    ]
    if quoted_names := skills.find_skill_names(text):
        quoted_names -= skills.find_skill_names(_remove_quotes(user, message))
    prompt = Prompt(
        blocks,
        files,
        injected_messages,
        ignored_skill_names=tuple(sorted(quoted_names)),
        command_line=command_line,
    )
    return prompt, list(snapshots)


def check_markers(user: User, message: DraftMessage) -> None:
    """Raise a DeskError if `message` has a code marker with no chip, unless it is in backticks."""
    body = _remove_code_spans(citations.parse_message(message.body).body)
    candidates = {
        match[0]: label
        for match in markers.MARKER_PATTERN.finditer(body)
        if not tokens.find_tokens(match[0])
        and (label := _MARKER_LABEL.fullmatch(markers.get_label(match[0])))
    }
    if not candidates:
        return
    headers = Snapshot.objects.filter_by_owner(user).values_list("header", flat=True)
    stored_labels = set(map(pastes.format_label, headers))
    for marker, label in candidates.items():
        if label[0] in stored_labels or pastes.is_file_name(label["name"]):
            raise DeskError(
                gettext_noop(
                    "%(marker)s has no code attached. Paste the code again, or put the marker in "
                    "backticks to send it as text."
                ),
                marker=marker[: pastes.MAX_HEADER_CHARS],
            )


def get_snapshot_warning(user: User, log: Log, message: DraftMessage) -> DeskError | None:
    """Return a warning if a token in `message` names a snapshot that no longer exists."""
    code_tokens = _find_tokens(user, message)
    if headers := [
        token.header or token.id
        for token in code_tokens
        if not code_quotes.find_snapshot(user, log, token.id)
    ]:
        return DeskError(
            gettext_noop("The snapshot of %(headers)s is gone, so its code is not sent."),
            headers=", ".join(headers)[: pastes.MAX_HEADER_CHARS],
        )
    return None


def _remove_quotes(user: User, message: DraftMessage) -> str:
    """Return the user's own words: no passages, snapshot headers, code or block quotes."""
    body = citations.parse_message(message.body).body
    parts, position = [], 0
    for token in tokens.find_tokens(body, partial(store.get_header, user)):
        parts.append(body[position : token.start])
        position = token.end
    own_text = _remove_code_spans(" ".join((*parts, body[position:])))
    return _BLOCK_QUOTE_LINE.sub("", own_text)


def _remove_code_spans(text: str) -> str:
    """Return `text` without its code spans and backtick-fenced blocks."""
    parts: list[str] = []
    position, opening = 0, None
    for backticks in re.finditer(r"`+", text):
        if opening is None:
            opening = backticks
        elif backticks[0] == opening[0]:
            parts.append(text[position : opening.start()])
            position, opening = backticks.end(), None
    return "\n".join((*parts, text[position:]))


def _find_tokens(user: User, message: DraftMessage) -> list[tokens.SnapshotToken]:
    unquoted_body = citations.parse_message(
        message.body
    ).body  # a token in a quoted passage is only text
    return tokens.deduplicate_tokens(
        tokens.find_tokens(unquoted_body, partial(store.get_header, user))
    )


def _build_text_block(text: str) -> Json:
    return {"type": "text", "text": text}
