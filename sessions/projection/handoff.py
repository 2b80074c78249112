"""Starts a new session from the pins, selected messages and a summary of another."""

from collections.abc import Set
from dataclasses import dataclass

from config import limits
from config.accounts.models import User, record_audit_entry
from config.core.errors import ConflictError, DeskError, TooLargeError, gettext_noop
from config.rpc import run_in_agent_process
from sessions import permissions
from sessions.composer import preconditions
from sessions.editing.fork import generate_session_id
from sessions.editing.pin_messages import redact_pin
from sessions.editing.redactor import Redactor
from sessions.editing.seed_log import build_seed_log
from sessions.editing.writer import generate_id
from sessions.log.events import Json
from sessions.log.measure import to_single_line
from sessions.log.outline import Item
from sessions.log.pin_records import HANDOFF_SOURCE
from sessions.log.pins import get_pins, is_pin_message
from sessions.log.reader import Log
from sessions.log.system_prompt import get_system_prompt
from sessions.models import Home, Session
from sessions.models.sessions import normalize_drive_letter
from sessions.projection import forks
from sessions.projection.staged_state import lock_staged

SUMMARY_HEADING = "Summary of the previous session"
# Messages are quoted in the user role, so any selection forms a valid request.
MESSAGE_HEADINGS = frozendict(
    user="The user wrote in the previous session",
    assistant="You replied in the previous session",
    tool_call="A tool call in the previous session",
    tool_result="Tool output in the previous session",
    context="Context in the previous session",
    summary="An earlier summary in the previous session",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class HandoffOptions:
    title: str
    cwd: str
    pin_ids: Set[str]
    item_ids: Set[str]
    summary: str


def can_hand_off(item: Item) -> bool:
    has_text = item.kind in MESSAGE_HEADINGS and item.char_count > 0
    return has_text and not item.is_deleted and not is_pin_message(item)


@run_in_agent_process
def hand_off_session(user: User, source: Session, options: HandoffOptions) -> Session:
    """Create and return a session that is linked to `source`. Staged removals apply to its text."""
    permissions.require_agent_permission(permissions.can_run_agent(user))
    if error := preconditions.get_directory_error(user, options.cwd):
        raise error
    with lock_staged(user, source) as staged:
        log, redactor = staged.log, Redactor(staged.secrets)
    messages = _build_messages(log, options, redactor)
    copy_ids = {item_id: f"{message['id']}.0" for item_id, message in messages.items() if item_id}
    pins = [
        redact_pin(pin, redactor).model_copy(update={"item_id": copy_ids.get(pin.item_id, "")})
        for pin in get_pins(log.outline)
        if pin.id in options.pin_ids
    ]
    if not messages and not pins:
        raise DeskError(gettext_noop("Write a summary, or select a pin or a message."))
    seed_log = build_seed_log(
        log,
        generate_session_id(),
        user.get_username(),
        cwd=normalize_drive_letter(options.cwd),
        pins=pins,
        messages=list(messages.values()),
        system_prompt=redactor.redact_text(get_system_prompt(log)),
        settings=_build_settings(log, redactor.redact_title(to_single_line(options.title))),
    )
    is_read_only = preconditions.get_permission_mode(source, log.outline) == "read-only"
    child = forks.create_session(
        Home.objects.get_writable_home(user),
        seed_log,
        parent=source,
        permission="read-only" if is_read_only else "",
    )
    record_audit_entry(user, "handed off", source.audit_reference)
    return child


def _build_messages(log: Log, options: HandoffOptions, redactor: Redactor) -> dict[str, Json]:
    """Return the messages by the id of their source item. The summary's key is ""."""
    items = sorted(map(log.get_item, options.item_ids), key=log.outline.get_item_index)
    if invalid_item := next((item for item in items if not can_hand_off(item)), None):
        raise ConflictError(
            gettext_noop("The item %(item)s is deleted, or has no text to hand off."),
            item=invalid_item.id,
        )
    sections = {"": (SUMMARY_HEADING, options.summary.strip())} | {
        item.id: (MESSAGE_HEADINGS[item.kind], log.read_text(item)) for item in items
    }
    if sum(len(text) for _, text in sections.values()) > limits.MAX_MESSAGE_CHARS:
        raise TooLargeError(
            gettext_noop("The text is over the limit of %(limit)s characters."),
            limit=limits.MAX_MESSAGE_CHARS,
        )
    return {
        item_id: {
            "id": generate_id(),
            "role": "user",
            "source": {"kind": HANDOFF_SOURCE},
            "content": [{"type": "text", "text": f"{heading}:\n{redactor.redact_text(text)}"}],
        }
        for item_id, (heading, text) in sections.items()
        if text
    }


def _build_settings(log: Log, title: str) -> dict[str, Json]:
    settings: dict[str, Json] = {}
    if title:
        settings["session/title"] = {"title": title, "messageSeqs": [], "source": {"kind": "user"}}
    if (route := log.outline.settings.route) and route.provider and route.model:
        settings["model/selection"] = route.model_dump(by_alias=True, exclude_none=True)
    return settings
