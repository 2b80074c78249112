"""The steps specific to a clean fork: snapshot replacement, verification and the report."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import batched
from pathlib import Path

from config.accounts.models import User
from config.core.errors import ConflictError, gettext_noop
from quotes import snapshot_message, store, tokens
from sessions.composer import code_quotes
from sessions.editing import occurrences
from sessions.editing.changes import Change
from sessions.editing.fork import ForkLog, read_fork_details
from sessions.editing.occurrences import Location
from sessions.editing.redactor import Redactor
from sessions.log import layout
from sessions.log.reader import Log
from sessions.models import Session
from sessions.projection import redacting, stored_secrets

BATCH_EVENT_COUNT = 500


class VerificationError(ConflictError):
    def __init__(self, matches: Sequence[redacting.Occurrence]) -> None:
        super().__init__(
            gettext_noop("No fork was made, because the text would remain in: %(locations)s"),
            locations="; ".join(match.description for match in matches),
        )


def require_matches(
    user: User, session: Session, log: Log, secrets: Sequence[str], changes: Sequence[Change]
) -> None:
    """Raise NoMatchError unless each of `secrets` is in the session or in `changes`."""
    for secret in secrets:
        redactor = Redactor([secret])
        is_in_changes = any(redactor.has_match(c.text, conclusive_only=True) for c in changes)
        if not is_in_changes and not redacting.find_occurrences(user, session, log, [secret]):
            raise redacting.NoMatchError(log, secret)


def finalize_fork(
    user: User, parent: Session, log: Log, fork: ForkLog, redactor: Redactor
) -> ForkLog:
    """Verify `fork`, and record in it the locations that still contain a secret.

    The draft and queued messages of `user` in `parent` are not modified.
    """
    home = parent.home.directory
    attachments = list(occurrences.find_in_attachments(home, fork.content_blocks, redactor))
    matches = [*_find_in_fork(fork, redactor), *(a for a in attachments if a.kind == "attachment")]
    if matches:
        raise VerificationError(redacting.describe_locations(matches, redactor))
    fork = _replace_snapshot_ids(user, log, fork, redactor)
    stored_secrets.redact_derived_copies(user, parent, log, redactor)
    locations = [
        *(
            Location(f"original_{kind}", name)
            for kind, name in stored_secrets.find_in_stores(user, parent, log, redactor)
        ),
        *attachments,
        *redacting.find_external_copies(user, parent, log, redactor),
    ]
    if occurrences.has_match_in_log(log.path, redactor):
        locations.insert(0, Location("original_log", parent.dsh_id))
    remaining_occurrences = redacting.describe_locations(locations, redactor)
    fork.events[0]["data"]["remaining"] = list(map(asdict, remaining_occurrences))
    return fork


def verify_stored_log(home: Path, session_id: str, redactor: Redactor) -> None:
    """Search the stored log of `session_id`. On a match, delete it and raise VerificationError."""
    path = layout.find_log(home, session_id)
    if path and occurrences.has_match_in_log(path, redactor):
        shutil.rmtree(path.parent)
        raise VerificationError([redacting.Occurrence("fork_log")])


def read_remaining_occurrences(log: Log) -> list[redacting.Occurrence]:
    """Return the occurrences that remained when the clean fork with this `log` was created."""
    details = read_fork_details(log)
    if details is None or details.session_id != log.outline.header.id:
        return []
    return [
        redacting.Occurrence(kind, name)
        for kind, name in details.remaining
        if kind in redacting.DESCRIPTIONS
    ]


def _find_in_fork(fork: ForkLog, redactor: Redactor) -> Iterator[Location]:
    if redactor.has_match_in_json(fork.header):
        yield Location(
            "workspace_path" if redactor.has_match(fork.header.get("cwd", "")) else "fork_log"
        )
    for events in batched(fork.events, BATCH_EVENT_COUNT, strict=False):
        if redactor.has_match_in_json(list(events)):
            yield from (
                Location("event", e["type"]) for e in events if redactor.has_match_in_json(e)
            )


def _replace_snapshot_ids(user: User, log: Log, fork: ForkLog, redactor: Redactor) -> ForkLog:
    """Give each redacted snapshot a new id: any store or plugin may resolve the old one."""
    logged_codes: dict[str, snapshot_message.CodeSnippet] = {}
    for item in log.outline.iter_transcript():
        if item.name == snapshot_message.SOURCE_KIND:
            logged_codes |= snapshot_message.parse_snapshot_message(
                log.read_text(item, item.original_location)
            )
    new_ids: dict[str, str] = {}
    for old_id in stored_secrets.find_snapshot_ids(log):
        logged_code, code = logged_codes.get(old_id), code_quotes.find_snapshot(user, log, old_id)
        if any(
            c and stored_secrets.has_match_in_snapshot(c, redactor) for c in (logged_code, code)
        ):
            new_ids[old_id] = store.generate_redacted_id()
            if code and not logged_code:
                redacted_code = stored_secrets.redact_code(code, redactor)
                store.save_snapshot(user, redacted_code, token=new_ids[old_id])
    if not new_ids:
        return fork
    serialized = re.sub(
        f"(?<=#){tokens.ID_PATTERN}",
        lambda match: new_ids.get(match[0], match[0]),
        json.dumps(fork.events),
    )
    return ForkLog(fork.header, json.loads(serialized))
