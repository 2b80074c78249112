"""Stores the files attached to drafts until their message is sent."""

from collections.abc import Iterable

from django.db import transaction

from config import limits
from config.accounts.models import User
from config.core.errors import TooLargeError, gettext_noop
from config.core.text import sanitize_text
from sessions.composer.chips import DraftMessage, FileChip
from sessions.models import Draft, OutgoingMessage, Upload

IMAGE_SIGNATURES = frozendict(
    {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
)


def create_upload(user: User, name: str, content: bytes) -> FileChip:
    if len(content) > limits.MAX_ATTACHMENT_BYTES:
        raise TooLargeError(
            gettext_noop("%(name)s is over the limit of %(limit)s MB for an attachment."),
            name=name,
            limit=limits.MAX_ATTACHMENT_BYTES // limits.MB,
        )
    _prune_uploads(user)
    upload = Upload(
        owner=user, name=sanitize_text(name), media_type=detect_image_type(content), content=content
    )
    upload.save()
    return FileChip(id=upload.pk, name=upload.name)


def _prune_uploads(user: User) -> None:
    """Delete unused uploads except the newest, which an unsaved draft may refer to."""
    retained_count = limits.MAX_ATTACHMENTS_PER_MESSAGE * 2
    older_uploads = Upload.objects.filter(owner=user).order_by("-pk")[retained_count:]
    delete_unused_uploads(user, older_uploads.values_list("pk", flat=True))


def delete_unused_uploads(user: User, upload_ids: Iterable[int]) -> None:
    """Delete those of `upload_ids` that no draft or unsent message of `user` refers to."""
    if unused_ids := set(upload_ids):
        with transaction.atomic():
            # One query, so that a message that moves between the two tables is seen in either.
            stored_drafts, stored_messages = (
                model.objects.filter(user=user)
                .exclude(message="")
                .values_list("message", flat=True)
                for model in (Draft, OutgoingMessage)
            )
            for message_json in stored_drafts.union(stored_messages, all=True):
                unused_ids.difference_update(
                    DraftMessage.model_validate_json(message_json).upload_ids
                )
            Upload.objects.filter(owner=user, pk__in=unused_ids).delete()


def detect_image_type(content: bytes) -> str:
    """Return the media type by file signature, or "" if it is not PNG, JPEG, GIF or WebP.

    Only these types are safe to serve inline, and DSH accepts no others.
    """
    if content.startswith(b"RIFF") and content[8:12] == b"WEBP":
        return "image/webp"
    for signature, media_type in IMAGE_SIGNATURES.items():
        if content.startswith(signature):
            return media_type
    return ""
