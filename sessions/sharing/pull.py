"""Serializes an edited session on the server, and imports it as a fork on the client."""

import base64
import hashlib
import re
from pathlib import Path

from config import limits
from config.accounts.models import User, record_audit_entry
from config.core.errors import DeskError, TooLargeError, gettext_noop
from config.core.files import write_atomically
from sessions.catalog.logs import open_log
from sessions.editing.fork import ForkLog, build_fork_header, generate_session_id
from sessions.editing.writer import get_time_ms
from sessions.log.events import Json
from sessions.models import Home, Session
from sessions.projection import forks
from sessions.sharing.protocol import Attachment, PullResponse, is_file_name

# httpx is slow to import, and the server does not use it.
lazy from sessions.sharing.remote import RemoteClient

SESSION_PATH_PATTERN = re.compile(r"/s/[^/?#]+/?(?:[?#]|$)")


def serialize_session(user: User, session: Session) -> Json:
    """Return a fork of `session`, with its edits and attachments, as the JSON of a PullResponse."""
    fork = forks.build_portable_fork(user, session, open_log(session))
    paths = [
        path
        for path in forks.get_attachment_files(session.home.directory, fork)
        if is_file_name(path.name)
    ]
    if sum(path.stat().st_size for path in paths) > limits.MAX_PULL_BYTES // 2:
        raise TooLargeError(
            gettext_noop("The attachments are over the limit of %(limit)s MB."),
            limit=limits.MAX_PULL_BYTES // 2 // limits.MB,
        )
    inline_attachments = [
        {
            "attachment": Attachment.from_path(path).model_dump(),
            "content": base64.b64encode(path.read_bytes()).decode(),
        }
        for path in paths
    ]
    record_audit_entry(user, "pulled", session.audit_reference)
    header_fields = {"parent": session.dsh_id, "preset": fork.header.get("agentPreset")}
    return header_fields | {"events": fork.events, "enclosed": inline_attachments}


def pull_session(user: User, url: str, cwd: Path) -> Session:
    if not SESSION_PATH_PATTERN.search(url.strip()):
        raise DeskError(
            gettext_noop("Invalid URL: expected the URL of a session's page, which ends in /s/ID/.")
        )
    with RemoteClient(url) as client:
        response = client.send_request("GET", "pull/", PullResponse)
    if any(
        hashlib.sha256(entry.content).hexdigest() != entry.attachment.digest
        for entry in response.inline_attachments
    ):
        raise DeskError(gettext_noop("An attachment from the server does not match its digest."))
    home = Home.objects.get_writable_home(user)
    for inline_attachment in response.inline_attachments:
        path = inline_attachment.attachment.get_path(home.directory)
        if not path.exists():
            write_atomically(path, inline_attachment.content)
    # The header is built locally, so that the server controls neither the session id nor `cwd`.
    header = build_fork_header(
        generate_session_id(),
        parent_id=response.parent,
        created_at_ms=get_time_ms(),
        cwd=str(cwd),
        preset=response.preset,
    )
    return forks.create_session(home, ForkLog(header, response.events))
