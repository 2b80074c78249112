"""Recalls earlier prompts into the composer."""

from collections.abc import Iterator
from dataclasses import dataclass

from config.accounts.models import User
from sessions.catalog.logs import open_log
from sessions.composer import drafts
from sessions.composer.chips import DraftMessage
from sessions.log.outline import Item
from sessions.log.reader import Log
from sessions.models import HAS_LOG, Session

MAX_SEARCHED_SESSIONS = 5


@dataclass(frozen=True, slots=True)
class RecalledPrompt:
    message: DraftMessage
    item_id: str


def recall_prompt(user: User, session: Session, before_id: str = "") -> RecalledPrompt | None:
    """Return the prompt before the item `before_id`, or the last one if that is "".

    A session with no prompts recalls those of the user's latest session in its workspace that has any.
    """
    for source in _iter_source_sessions(user, session):
        log = open_log(source)
        if any(log.outline.iter_prompts()):
            break
    item = _find_previous_prompt(log, before_id)
    if item is None:
        return None
    blocks, text = log.read_blocks(item), log.read_text(item)
    message = drafts.rebuild_draft_message(user, session, source, log, blocks, text)
    return RecalledPrompt(message, item.id)


def _iter_source_sessions(user: User, session: Session) -> Iterator[Session]:
    yield session
    sessions = Session.objects.visible_to(user).filter(
        HAS_LOG, home__owner=user, cwd=session.cwd, is_subagent=False, read_error__isnull=True
    )
    yield from sessions.exclude(pk=session.pk).order_by("-updated_at")[:MAX_SEARCHED_SESSIONS]


def _find_previous_prompt(log: Log, before_id: str) -> Item | None:
    """Skip deleted prompts, and those that repeat the prompt `before_id`."""
    current = log.get_item(before_id) if before_id else None
    current_content = current and _read_content(log, current)
    for item in reversed(list(log.outline.iter_prompts())):
        is_earlier = current is None or item.seq < current.seq
        if is_earlier and not item.is_deleted and _read_content(log, item) != current_content:
            return item
    return None


def _read_content(log: Log, item: Item) -> tuple[str, list[object]]:
    return log.read_text(item), [block.get("attachment") for block in log.read_blocks(item)]
