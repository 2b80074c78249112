"""Messages rendered for reading side by side: a logged reply, a rerun, or a branch's turn."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from django.utils.safestring import SafeString, mark_safe

from config.accounts.models import User
from sessions.catalog.logs import open_log
from sessions.log.events import Block
from sessions.log.measure import build_label
from sessions.log.outline import Item, Request
from sessions.log.reader import Log
from sessions.log.surface import BLOCK_KINDS
from sessions.markdown.render import render_markdown
from sessions.models import Session
from sessions.transcript.lineage import get_ancestry, get_related_sessions
from sessions.transcript.row_headings import RowHeading, describe_item
from sessions.usage.background_calls import CallProgress

MAX_PART_CHARS = 50_000


class MessagePart(NamedTuple):
    kind: str
    text: str
    heading: RowHeading
    is_truncated: bool = False

    @property
    def html(self) -> SafeString:
        return mark_safe(render_markdown(self.text))


def build_part(kind: str, text: str, name: str = "") -> MessagePart:
    heading = describe_item(kind, name, build_label(kind, text, name))
    if kind == "tool_call":
        text = text.partition(" ")[2]
        with suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(text), ensure_ascii=False, indent=2)
    text = text.encode(errors="replace").decode()  # JSON can escape a lone surrogate
    return MessagePart(kind, text[:MAX_PART_CHARS], heading, len(text) > MAX_PART_CHARS)


def list_block_parts(blocks: Iterable[Block]) -> list[MessagePart]:
    return [
        build_part(BLOCK_KINDS[block.type], block.as_text, block.name)
        for block in blocks
        if block.type in BLOCK_KINDS
    ]


def list_reply_items(log: Log, request: Request) -> list[Item]:
    items = log.outline.get_turn_items(request.turn, request.turn)
    return [item for item in items if item.seq == request.seq]


def list_reply_parts(log: Log, request: Request) -> list[MessagePart]:
    """Return the reply to `request` as the model wrote it, before any edit."""
    return [
        build_part(item.kind, log.read_text(item, item.original_location), item.name)
        for item in list_reply_items(log, request)
    ]


def list_call_parts(call: CallProgress) -> list[MessagePart]:
    """Return the reply of `call`, or what it has streamed so far."""
    if call.blocks:
        return list_block_parts(map(Block.model_validate, call.blocks))
    texts = (("reasoning", call.reasoning), ("assistant", call.text))
    return [build_part(kind, text) for kind, text in texts if text]


def find_reply_request(
    user: User, session: Session, item_id: str
) -> tuple[Session, Request] | None:
    """Return the request that produced `item_id`, in `session` or in an ancestor that `user` sees."""
    log = open_log(session)
    item = log.get_item(item_id)
    if request := log.outline.find_request(item):
        return session, request
    for ancestor in get_ancestry(get_related_sessions(user, session), session)[1:]:
        outline = open_log(ancestor).outline
        if item.id in outline.items and (request := outline.find_request(outline.items[item.id])):
            return ancestor, request
    return None
