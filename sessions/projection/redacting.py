"""Removes a secret from a session: validates it, finds it, and reports what remains."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from django.conf import settings
from django.utils.translation import gettext

from config import limits
from config.accounts.models import User
from config.core.errors import DeskError, TooLargeError, gettext_noop
from config.core.text import normalize_form_text, sanitize_text
from quotes import pastes, snapshot_message, store, workspace
from sessions import permissions
from sessions.agent import stored_rules
from sessions.catalog.logs import open_log
from sessions.editing import occurrences
from sessions.editing.fork_state import read_fork_state
from sessions.editing.goal_redaction import has_match_in_goals
from sessions.editing.occurrences import Location
from sessions.editing.redaction import has_match_in_attachment, redact_items
from sessions.editing.redactor import Redactor
from sessions.editing.spellings import MIN_SECRET_CHARS
from sessions.log.reader import Log
from sessions.models import Session
from sessions.projection import edits, pinning, stored_secrets

MAX_SECRET_CHARS = 100_000
MAX_TOP_LEVEL_FILES = 200

DESCRIPTIONS = frozendict(
    turn=gettext_noop("Turn %(name)s"),
    system_prompt=gettext_noop("The system prompt"),
    provider_state=gettext_noop("The provider's encrypted reasoning, which cannot be searched"),
    goal=gettext_noop("The goal"),
    title=gettext_noop("The title"),
    display_edit=gettext_noop("A display edit"),
    context_pin=gettext_noop("A pin"),
    approval_rule=gettext_noop("An approval rule"),
    saved_prompt=gettext_noop("A saved prompt"),
    audit_trail=gettext_noop("The audit trail"),
    draft=gettext_noop("The draft"),
    queued_message=gettext_noop("A queued message"),
    snapshot=gettext_noop("The snapshot %(name)s"),
    checkpoint=gettext_noop("The checkpoint of %(name)s"),
    original_checkpoint=gettext_noop("The checkpoint of %(name)s"),
    attachment=gettext_noop("The attachment %(name)s, in DSH's attachment directory"),
    opaque_attachment=gettext_noop("The attachment %(name)s, which cannot be searched"),
    log=gettext_noop("This session's log, until you continue in a clean fork"),
    original_log=gettext_noop("The log of the original session, %(name)s"),
    original_title=gettext_noop("The title of the original session"),
    original_display_edit=gettext_noop("A display edit in the original session"),
    original_context_pin=gettext_noop("A pin in the original session"),
    original_draft=gettext_noop("The draft in the original session"),
    original_queued_message=gettext_noop("A queued message in the original session"),
    original_snapshot=gettext_noop("The snapshot %(name)s of the original session"),
    fork_log=gettext_noop("The log of the fork"),
    subagent_log=gettext_noop("The log of the subagent %(name)s"),
    related_log=gettext_noop("The log of the related session %(name)s"),
    plugin_snapshot=gettext_noop("The snapshot %(name)s, in the files of dsh-code-quote"),
    workspace_file=gettext_noop("The workspace file %(name)s"),
    workspace_path=gettext_noop("The workspace's path"),
    event=gettext_noop("An event of type %(name)s"),
)


@dataclass(frozen=True, slots=True)
class Occurrence:
    """A location that contains a secret or cannot be searched. `name` is already redacted."""

    kind: str
    name: str = ""

    @property
    def description(self) -> str:
        return gettext(DESCRIPTIONS[self.kind]) % {"name": self.name}


@dataclass(frozen=True, slots=True)
class RedactionReport:
    item_count: int  # of the items that the context edit changed
    removed_from_stores: list[Occurrence]
    remaining_occurrences: list[Occurrence]


class NoMatchError(DeskError):
    def __init__(self, log: Log, secret: str) -> None:
        super().__init__(
            gettext_noop(
                "This session does not hold that text, only a part of it. "
                "Check it for a typo, or give that part alone."
            )
            if occurrences.has_match_in_log(log.path, Redactor([secret]))
            else gettext_noop("This session does not hold that text.")
        )


def validate_secret(text: str) -> str:
    """Return `text` with LF line breaks, and without a BOM or surrounding whitespace."""
    secret = normalize_form_text(text).strip().removeprefix("\ufeff").strip()
    if len(secret) < MIN_SECRET_CHARS:
        raise DeskError(gettext_noop("Give at least %(count)s characters."), count=MIN_SECRET_CHARS)
    if len(secret) > MAX_SECRET_CHARS:
        raise TooLargeError(
            gettext_noop("The text is over the limit of %(limit)s characters."),
            limit=MAX_SECRET_CHARS,
        )
    return secret


def find_occurrences(
    user: User, session: Session, log: Log, secrets: Sequence[str]
) -> list[Occurrence]:
    """Return the locations of the session that hold any of `secrets`, in the context or not.

    The list is empty if there are only partial matches, as for a mistyped secret.
    """
    redactor, home = Redactor(secrets), session.home.directory
    locations = [
        Location("attachment", str(block["attachment"].get("name", "")))
        for block in occurrences.iter_attachment_blocks(log)
        if has_match_in_attachment(home, block, redactor, conclusive_only=True)
    ]
    locations += stored_secrets.find_in_stores(user, session, log, redactor, conclusive_only=True)
    if occurrences.has_match_in_log(log.path, redactor, conclusive_only=True):
        locations.append(Location("log"))
    if not locations:
        locations += (
            Location("subagent_log", subagent.dsh_id)
            for subagent in session.get_subagents()
            if occurrences.has_match_in_log(subagent.log_file, redactor, conclusive_only=True)
        )
    return describe_locations(locations, redactor)


def redact_in_place(user: User, session: Session, secret: str) -> RedactionReport:
    """Remove `secret` from the context, as one edit, and from Desk's stores for `session`."""
    log, redactor = open_log(session), Redactor([secret])
    if not find_occurrences(user, session, log, [secret]):
        raise NoMatchError(log, secret)
    item_count, is_in_goal = 0, has_match_in_goals(log, [secret])
    if is_in_goal or redact_items(log, [secret], {}):
        edit = edits.apply_versions(
            user, session, lambda log: redact_items(log, [secret], {}), secrets=[secret]
        )
        item_count, log = len(edit.after), open_log(session)
    store_locations = list(stored_secrets.find_in_stores(user, session, log, redactor))
    if is_in_goal:
        store_locations.append(Location("goal"))
    if not item_count and not store_locations:
        raise DeskError(
            gettext_noop(
                "No message in the context holds that text, but the log does. "
                "Only a clean fork removes it: add --fork."
            )
        )
    remaining_occurrences = finish_redaction(user, session, [secret])
    removed_occurrences = [
        entry
        for entry in describe_locations(store_locations, redactor)
        if entry not in remaining_occurrences
    ]
    return RedactionReport(item_count, removed_occurrences, remaining_occurrences)


def finish_redaction(user: User, session: Session, secrets: Sequence[str]) -> list[Occurrence]:
    """Remove `secrets` from Desk's stores for `session`. Return where they remain.

    Call it once the log has been edited in place.
    """
    redactor = Redactor(secrets)
    if not redactor:
        return []
    pinning.redact_pins(user, session, redactor)
    log = open_log(session)
    stored_secrets.redact_stores(user, session, log, redactor)
    locations = [
        *occurrences.find_in_context(log, redactor),
        *stored_secrets.find_in_stores(user, session, log, redactor),
    ]
    goal_changes = read_fork_state(log, None).goal_changes if log.outline.goal else []
    if goal_changes and redactor.has_match_in_json(goal_changes[-1].data):
        locations.append(Location("goal"))
    if occurrences.has_match_in_log(log.path, redactor):
        locations.append(Location("log"))
    locations += find_external_copies(user, session, log, redactor)
    return describe_locations(locations, redactor)


def find_external_copies(
    user: User, session: Session, log: Log, redactor: Redactor
) -> Iterator[Location]:
    """Yield the files outside the log of `session` that have a match. Desk changes none of them."""
    blocks = occurrences.iter_attachment_blocks(log)
    attachments = occurrences.find_in_attachments(session.home.directory, blocks, redactor)
    yield from (location for location in attachments if location.kind == "attachment")
    visible_sessions = Session.objects.visible_to(user)
    related_ids = [session.parent_id or 0, *(subagent.pk for subagent in session.get_subagents())]
    related_sessions = visible_sessions.filter(pk__in=related_ids) | visible_sessions.filter(
        parent=session
    )
    for related_session in related_sessions.order_by("pk"):
        with suppress(DeskError, OSError):  # that session's page reports an unreadable log
            if occurrences.has_match_in_log(related_session.log_file, redactor):
                yield Location(
                    "subagent_log" if related_session.is_subagent else "related_log",
                    related_session.dsh_id,
                )
    can_read_plugin_snapshots = permissions.can_read_plugin_snapshots(user)
    for snapshot_id in stored_secrets.find_snapshot_ids(log) if can_read_plugin_snapshots else ():
        code = store.read_plugin_snapshot(snapshot_id)
        if code and stored_secrets.has_match_in_snapshot(code, redactor):
            yield Location("plugin_snapshot", code.header)
    if settings.TEAM_MODE and stored_rules.find_matching_audit_entries(user, redactor):
        yield Location("audit_trail")
    yield from _find_in_workspace(user, session, log, redactor)


def describe_locations(locations: Iterable[Location], redactor: Redactor) -> list[Occurrence]:
    return [
        Occurrence(kind, sanitize_text(redactor.redact_json(name)))
        for kind, name in dict.fromkeys(locations)
    ]


def _find_in_workspace(
    user: User, session: Session, log: Log, redactor: Redactor
) -> Iterator[Location]:
    """Search the files that the session names, and those at the top of the workspace."""
    root = permissions.get_readable_workspace(user, session)
    if root is None:
        return
    paths = set(_iter_named_paths(log))
    with suppress(OSError):
        paths.update(entry.name for entry in islice(root.iterdir(), MAX_TOP_LEVEL_FILES))
    for file in sorted(set(filter(None, (workspace.resolve_file(root, path) for path in paths)))):
        with suppress(OSError):
            is_small = file.stat().st_size <= limits.MAX_WORKSPACE_FILE_BYTES
            if is_small and redactor.has_match_in_file(file.read_bytes()):
                yield Location("workspace_file", file.relative_to(root.resolve()).as_posix())


def _iter_named_paths(log: Log) -> Iterator[str]:
    for item in log.outline.iter_transcript():
        if item.name == snapshot_message.SOURCE_KIND:
            for code in snapshot_message.parse_snapshot_message(
                log.read_text(item, item.original_location)
            ).values():
                yield pastes.split_header(code.header)[0]
        elif item.kind == "tool_call":
            with suppress(ValueError, RecursionError):
                match json.loads(log.read_text(item, item.original_location).partition(" ")[2]):
                    case {"file_path": str(path)} | {"path": str(path)}:
                        yield path
                    case {"command": str(command)}:
                        yield from (word.strip("\"';") for word in command.split()[:20])
