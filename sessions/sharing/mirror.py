"""The server side of a push: stores read-only copies of logs in the user's mirror home."""

import shutil
from collections import deque
from contextlib import suppress
from pathlib import Path

from config import limits
from config.accounts.models import User, record_audit_entry
from config.core.errors import ConflictError, DeskError, TooLargeError, gettext_noop
from config.core.files import replace_atomically
from config.core.text import sanitize_text
from quotes import snapshot_message, store
from sessions.catalog import discovery, outline_cache
from sessions.catalog.logs import open_log
from sessions.log import layout
from sessions.log.events import parse_event
from sessions.log.fold import read_header
from sessions.log.frames import read_frames
from sessions.models import Home, Session
from sessions.search import watcher
from sessions.sharing import history, quota, uploads
from sessions.sharing.protocol import (
    Attachment,
    CommitRequest,
    OfferRequest,
    RemoteState,
    compute_digest,
)

# In each session directory. Lists attachment digests, so that a removal need not parse every log.
MANIFEST_FILE = "attachments.txt"
# In each session directory. Holds the last pushed title; a server-side rename lasts until it changes.
TITLE_FILE = "title.txt"
MAX_TITLE_CHARS = 200


def get_mirror_home(user: User) -> Home:
    return Home.objects.get_or_create_managed(user, Home.Kind.PUSHED)


def get_mirror_directory(home: Home, dsh_id: str) -> Path:
    """Return the session directory of `dsh_id` in `home`.

    DSH derives the parent directory's name from `cwd`. A pushed `cwd` is untrusted, so it is unused.
    """
    return home.directory / "sessions" / "pushed" / layout.encode_id(dsh_id)


def read_manifest(directory: Path) -> set[str]:
    with suppress(FileNotFoundError):
        return set((directory / MANIFEST_FILE).read_text().split())
    return set()


def get_remote_state(user: User, offer: OfferRequest) -> RemoteState:
    home = get_mirror_home(user)
    with uploads.get_home_lock(home.directory):
        missing_attachments = _find_missing_attachments(home, offer)
        log_path = layout.find_current_log(get_mirror_directory(home, offer.id))
        session = discovery.sync_session(home, offer.id, log_path) if log_path else None
        if not log_path or not session:
            return RemoteState(missing_attachments=missing_attachments)
        size, url = log_path.stat().st_size, session.get_absolute_url()
        last_keys = deque(
            history.read_message_keys(log_path) if offer.is_replacement else (), maxlen=1
        )
        return RemoteState(
            name=log_path.name,
            size=size,
            digest=compute_digest(log_path),
            missing_attachments=missing_attachments,
            url=url,
            title=_read_pushed_title(log_path.parent),
            last_message_key="".join(last_keys),
        )


def commit_push(user: User, commit_request: CommitRequest) -> Session:
    home = get_mirror_home(user)
    directory = get_mirror_directory(home, commit_request.id)
    log_path = directory / commit_request.name
    with uploads.get_home_lock(home.directory):
        previous_log_path = layout.find_current_log(directory)
        if commit_request.base_digest and (
            previous_log_path != log_path or compute_digest(log_path) != commit_request.base_digest
        ):
            raise ConflictError(
                gettext_noop("The server's copy changed during the push. Push again.")
            )
        start_offset = log_path.stat().st_size if commit_request.base_digest else 0
        frames_path = (
            _get_validated_frames(home, commit_request, start_offset)
            if commit_request.frames_digest or not commit_request.base_digest
            else None
        )
        try:
            if frames_path and previous_log_path and not commit_request.base_digest:
                history.check_replacement(previous_log_path, frames_path)
            _store_attachments(home, directory, commit_request)
            if frames_path and commit_request.base_digest:
                _append_frames(log_path, frames_path)
            elif frames_path:
                _replace_log(home, commit_request.id, log_path, frames_path)
        finally:
            if frames_path:
                frames_path.unlink(missing_ok=True)
        session = discovery.sync_session(home, commit_request.id, log_path)
        assert session
        _update_title(session, directory, commit_request.title)
        _import_snapshots(user, session, start_offset)
    # Appends are not audited, because `--watch` makes one every few seconds.
    if not commit_request.base_digest:
        record_audit_entry(user, "pushed", session.audit_reference)
    watcher.notify_session_changed(session.pk)
    return session


def _find_missing_attachments(home: Home, offer: OfferRequest) -> list[Attachment]:
    return [
        attachment
        for attachment in offer.attachments
        if not attachment.get_path(home.directory).is_file()
    ]


def _read_pushed_title(directory: Path) -> str:
    with suppress(FileNotFoundError):
        return (directory / TITLE_FILE).read_text(encoding="utf-8", errors="replace")
    return ""


def _update_title(session: Session, directory: Path, raw_title: str) -> None:
    """Rename `session` if `raw_title` differs from the last pushed title.

    An empty `raw_title` is ignored, because a second client does not have the first client's title.
    """
    title = " ".join(sanitize_text(raw_title).split())[:MAX_TITLE_CHARS]
    previous_title = _read_pushed_title(directory)
    if not title or title == previous_title:
        return
    # With no previous title, an existing name may have been chosen on the server.
    if previous_title or not session.name:
        session.name = title
        Session.objects.filter(pk=session.pk).mark_index_stale(name=title)
    (directory / TITLE_FILE).write_text(title, encoding="utf-8")


def _get_validated_frames(home: Home, commit_request: CommitRequest, start_offset: int) -> Path:
    if not commit_request.frames_digest:
        raise DeskError(gettext_noop("The push has no log: “frames” is empty."))
    upload_path = uploads.get_verified_file(home.directory, commit_request.frames_digest)
    # `read_frames` selects its decoder by the file suffix.
    frames_path = upload_path.replace(upload_path.with_name(commit_request.name))
    try:
        _validate_frames(frames_path, commit_request, start_offset)
    except BaseException:
        frames_path.unlink()
        raise
    return frames_path


def _validate_frames(frames_path: Path, commit_request: CommitRequest, start_offset: int) -> None:
    size, valid_size = frames_path.stat().st_size, 0
    if start_offset + size > limits.MAX_LOG_BYTES:
        raise TooLargeError(
            gettext_noop("A log can be at most %(limit)s MB."),
            limit=limits.MAX_LOG_BYTES // limits.MB,
        )
    if not start_offset and read_header(frames_path)[0].id != commit_request.id:
        raise DeskError(
            gettext_noop("The session id in the log's header is not “%(id)s”."),
            id=commit_request.id,
        )
    for frame in read_frames(frames_path):
        try:
            for row in frame.rows:
                parse_event(row)
        except ValueError:
            break
        valid_size = frame.offset + frame.size
    if valid_size != size:
        raise DeskError(
            gettext_noop("The pushed log has an invalid or incomplete event at byte %(offset)s."),
            offset=start_offset + valid_size,
        )


def _store_attachments(home: Home, directory: Path, commit_request: CommitRequest) -> None:
    missing_attachments = _find_missing_attachments(home, commit_request)
    upload_paths = {
        attachment.digest: uploads.get_verified_file(home.directory, attachment.digest)
        for attachment in missing_attachments
    }
    # Uploads are already counted, but one upload can be stored under many names.
    sizes = {digest: path.stat().st_size for digest, path in upload_paths.items()}
    copy_bytes = sum(sizes[attachment.digest] for attachment in missing_attachments)
    if extra_bytes := copy_bytes - sum(sizes.values()):
        quota.check_quota(home.directory, extra_bytes)
    digests = read_manifest(directory) | {
        attachment.digest for attachment in commit_request.attachments
    }
    temporary_directory = uploads.create_upload_directory(home.directory)
    with replace_atomically(directory / MANIFEST_FILE, temporary_directory) as temporary_path:
        temporary_path.write_text("\n".join(sorted(digests)))
    for attachment in missing_attachments:  # copied: two attachments can share one digest
        target_path = attachment.get_path(home.directory)
        with replace_atomically(target_path, temporary_directory) as temporary_path:
            shutil.copyfile(upload_paths[attachment.digest], temporary_path)
    for path in upload_paths.values():
        path.unlink()


def _append_frames(log_path: Path, frames_path: Path) -> None:
    """Append `frames_path` to `log_path`.

    A crash leaves an incomplete last frame. Readers ignore it, and the next push replaces the log.
    """
    with log_path.open("ab") as target, frames_path.open("rb") as source:
        shutil.copyfileobj(source, target)


def _replace_log(home: Home, dsh_id: str, log_path: Path, frames_path: Path) -> None:
    log_paths = [
        path for path in log_path.parent.iterdir() if layout.LOG_NAME_PATTERN.fullmatch(path.name)
    ]
    frames_path.replace(log_path)
    for path in log_paths:
        outline_cache.evict_outline(path)
        if path != log_path:
            path.unlink()
    home.sessions.filter(dsh_id=dsh_id).reset_index_offset()


def _import_snapshots(user: User, session: Session, start_offset: int) -> None:
    log = open_log(session)
    for item in log.outline.iter_transcript():
        if (
            item.name != snapshot_message.SOURCE_KIND
            or item.original_location.offset < start_offset
        ):
            continue
        snapshots = snapshot_message.parse_snapshot_message(
            log.read_text(item, item.original_location)
        )
        for token, code in snapshots.items():
            with suppress(TooLargeError):  # the log still holds it
                store.save_snapshot(user, code, token=token)
        url = f"{session.get_absolute_url()}?turn={item.turn}"
        store.record_use(user, snapshots, url, str(session))
