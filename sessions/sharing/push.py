"""The client side of a push: uploads the frames and attachments that the server does not have."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from config import limits
from config.core.errors import ConflictError, DeskError, gettext_noop
from sessions.export.secrets import Secret
from sessions.log.fold import read_header
from sessions.models import Session
from sessions.sharing.history import MirrorAheadError, read_message_keys
from sessions.sharing.log_scan import LogScan, find_new_secrets, scan_log
from sessions.sharing.protocol import (
    CommitRequest,
    CommitResponse,
    OfferRequest,
    RemoteState,
    UploadResponse,
    compute_digest,
)
from sessions.sharing.remote import RemoteClient

PART_BYTES = limits.MAX_REQUEST_BYTES // 8  # also the maximum that is resent after an interruption
type ConfirmSecrets = Callable[[Session, list[Secret]], bool]


class SecretsDetectedError(DeskError):
    """The session contains likely secrets, and the user did not confirm the push."""


class MirrorRemovedError(DeskError):
    """The mirror was removed from the server since the previous push."""


@dataclass(frozen=True, slots=True)
class PushResult:
    url: str
    sent_bytes: int
    damage_offset: int | None  # the offset of the first damaged frame, where the mirror ends


def push_session(
    client: RemoteClient,
    session: Session,
    confirm_secrets: ConfirmSecrets,
    *,
    expects_mirror: bool = False,
) -> PushResult:
    """Upload `session`, if it has no new secrets or `confirm_secrets` returns True for them.

    With `expects_mirror`, raise MirrorRemovedError if the server has no copy.
    """
    with tempfile.TemporaryDirectory() as temporary_directory:
        # DSH may append concurrently. The copy ensures that only scanned bytes are uploaded.
        log_path = Path(shutil.copy(session.log_file, temporary_directory))
        return _push_log(client, session, log_path, confirm_secrets, expects_mirror)


def _push_log(
    client: RemoteClient,
    session: Session,
    log_path: Path,
    confirm_secrets: ConfirmSecrets,
    expects_mirror: bool,
) -> PushResult:
    home_directory = session.home.directory
    read_header(log_path)
    log_scan = scan_log(home_directory, log_path)
    try:
        offer = OfferRequest(id=session.dsh_id, attachments=log_scan.attachments)
    except ValidationError:
        raise DeskError(
            gettext_noop("The session id “%(id)s” cannot be encoded as a directory name."),
            id=session.dsh_id,
        ) from None
    remote_state = _post_json(client, "push/offer/", offer, RemoteState)
    if expects_mirror and not remote_state.name:
        raise MirrorRemovedError(
            gettext_noop("It was removed from the server, and is no longer pushed.")
        )
    start, end = _get_resume_offset(log_path, log_scan, remote_state), log_scan.end_offset
    if remote_state.name and not start:
        _check_mirror_is_not_ahead(client, offer.id, log_path)
    # Only attachments that the log references are uploaded, even if the server requests others.
    requested_attachments = set(remote_state.missing_attachments)
    missing_paths = {
        attachment: attachment.get_path(home_directory)
        for attachment in log_scan.attachments
        if attachment in requested_attachments
    }
    damage_offset = end if log_scan.is_damaged else None
    is_renamed = bool(session.name) and remote_state.title not in (None, session.name)
    if start == end and not missing_paths and not is_renamed:
        return PushResult(client.build_url(remote_state.url), 0, damage_offset)

    secrets = find_new_secrets(log_path, start, end, missing_paths.values())
    if secrets and not confirm_secrets(session, secrets):
        raise SecretsDetectedError(
            gettext_noop("Held back for its likely secrets. --allow-secrets sends it as it is.")
        )
    damaged_attachments = {
        attachment
        for attachment, file_path in missing_paths.items()
        if compute_digest(file_path) != attachment.digest
    }
    sent_bytes = sum(
        _upload_range(client, attachment.digest, file_path, 0, file_path.stat().st_size)
        for attachment, file_path in missing_paths.items()
        if attachment not in damaged_attachments
    )
    frames_digest = compute_digest(log_path, start, end) if start < end else ""
    sent_bytes += _upload_range(client, frames_digest, log_path, start, end) if frames_digest else 0
    commit_request = CommitRequest(
        id=offer.id,
        attachments=[
            attachment
            for attachment in log_scan.attachments
            if attachment not in damaged_attachments
        ],
        name=log_path.name,
        base_digest=remote_state.digest if start else "",
        frames_digest=frames_digest,
        title=session.name,
    )
    commit_response = _post_json(client, "push/commit/", commit_request, CommitResponse)
    return PushResult(client.build_url(commit_response.url), sent_bytes, damage_offset)


def _get_resume_offset(log_path: Path, log_scan: LogScan, remote_state: RemoteState) -> int:
    """Return the mirror's size if the mirror is a prefix of `log_path` in whole frames, else 0."""
    is_prefix = (
        remote_state.name == log_path.name
        and remote_state.size in log_scan.frame_boundaries
        and compute_digest(log_path, 0, remote_state.size) == remote_state.digest
    )
    return remote_state.size if is_prefix else 0


def _check_mirror_is_not_ahead(client: RemoteClient, session_id: str, log_path: Path) -> None:
    """Raise MirrorAheadError if `log_path` does not contain the mirror's last message.

    This avoids a useless upload. The server compares all messages at commit.
    """
    offer = OfferRequest(id=session_id, is_replacement=True)
    last_key = _post_json(client, "push/offer/", offer, RemoteState).last_message_key
    if last_key and last_key not in read_message_keys(log_path):
        raise MirrorAheadError


def _post_json[Response: BaseModel](
    client: RemoteClient, path: str, body: BaseModel, response_type: type[Response]
) -> Response:
    return client.send_request("POST", path, response_type, json=body.model_dump())


def _upload_range(client: RemoteClient, digest: str, file_path: Path, start: int, end: int) -> int:
    """Upload bytes `start` to `end` of `file_path`, and return the number of bytes sent.

    An interrupted upload of the same `digest` is resumed.
    """

    def put_part(offset: int, part: bytes) -> int:
        path = f"push/parts/{digest}/?offset={offset}"
        return client.send_request("PUT", path, UploadResponse, content=part).size

    initial_offset = offset = put_part(0, b"")
    with file_path.open("rb") as stream:
        while offset < end - start:
            stream.seek(start + offset)
            uploaded_size = put_part(offset, stream.read(min(PART_BYTES, end - start - offset)))
            if uploaded_size <= offset:
                raise ConflictError(gettext_noop("The server lost a part of the push. Push again."))
            offset = uploaded_size
    return offset - initial_offset
