"""Masks secrets in a Document before it is rendered, so that every format masks every field."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import fields, is_dataclass, replace
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from django.utils.crypto import salted_hmac

from config.core.text import strip_ansi_escapes
from sessions.export.detection.values import is_common_value
from sessions.export.document import Attachment, Document
from sessions.export.file_text import read_file_text
from sessions.export.secrets import MASK, PREFIX_CHARS, Secret, SecretIndex, replace_occurrences

UNMASKED_FIELDS = ("kind",)  # not from the log, and the formats branch on it
FINDING_ID_CHARS = 12


class ExportFinding(NamedTuple):
    id: str
    secret: Secret
    occurrence_count: int
    is_masked: bool


def mask_document(
    document: Document, context_texts: Iterable[str] = (), unmasked_ids: Collection[str] = ()
) -> tuple[Document, list[ExportFinding]]:
    """Mask the secrets in `document`, except the findings whose id is in `unmasked_ids`.

    `context_texts` are not exported, but may identify a value in `document` as a secret.
    """
    texts = dict.fromkeys(context_texts)
    _collect_texts(document, texts)
    image_texts = {
        attachment.image: read_file_text(attachment.image)
        for entry in document.entries
        for attachment in entry.attachments
        if attachment.image
    }
    index = SecretIndex([*texts, *image_texts.values()])
    if not index.secrets:
        return document, []
    ids = {secret: _get_finding_id(document, secret) for secret in index.secrets}
    unmasked = {secret for secret in index.secrets if ids[secret] in unmasked_ids}
    occurrence_counts: Counter[Secret] = Counter()

    def mask_text(text: str) -> str:
        if not index.has_occurrence(text):
            return text
        masked_text, text_counts = index.mask_text(text, unmasked)
        occurrence_counts.update(text_counts)
        return masked_text

    def mask_attachment(attachment: Attachment) -> Attachment:
        """Omit an image whose metadata holds a secret, since HTML embeds the whole file."""
        text = image_texts[attachment.image] if attachment.image else ""
        return attachment if mask_text(text) == text else replace(attachment, image=None)

    title, title_counts = _mask_title(document.title, texts, index, unmasked)
    occurrence_counts.update(title_counts)
    document = _map_texts(replace(document, title=""), mask_text)
    entries = tuple(
        replace(entry, attachments=tuple(map(mask_attachment, entry.attachments)))
        if entry.attachments
        else entry
        for entry in document.entries
    )
    return replace(document, title=title, entries=entries), [
        ExportFinding(ids[secret], secret, count, secret not in unmasked)
        for secret, count in occurrence_counts.most_common()
    ]


def _mask_title(
    title: str, texts: Iterable[str], index: SecretIndex, unmasked: Collection[Secret]
) -> tuple[str, Counter[Secret]]:
    """Mask `title`, which may be a prompt that was joined into one line and truncated."""
    stem = title.rstrip("….")
    source_pattern = re.compile(r"\s*" + r"\s+".join(map(re.escape, stem.split())))
    for text in texts:
        # The prompt has the line structure and the whole values that identify its secrets.
        if text != title and (match := source_pattern.match(strip_ansi_escapes(text))):
            occurrences = index.find_occurrences(text, unmasked)
            occurrences = [entry for entry in occurrences if entry.start < match.end()]
            if to_mask := [entry for entry in occurrences if entry.secret not in unmasked]:
                masked_stem = " ".join(replace_occurrences(match[0], to_mask).split())
                return masked_stem + title[len(stem) :], Counter(
                    occurrence.secret for occurrence in occurrences
                )
    title, occurrence_counts = index.mask_text(title, unmasked)
    stem = title.rstrip("….")
    for secret in index.secrets:
        start = stem.find(secret.value[:PREFIX_CHARS])
        if start < 0 or secret in unmasked or is_common_value(secret.value):
            continue
        if " ".join(secret.value.split()).startswith(stem[start:]):
            return stem[:start] + MASK, occurrence_counts + Counter([secret])
    return title, occurrence_counts


def _get_finding_id(document: Document, secret: Secret) -> str:
    """Return a stable id for URLs. It is keyed, so it cannot be used to test guessed passwords."""
    message = f"{document.id}\0{secret.value}".encode(errors="surrogatepass")
    return salted_hmac("export-finding", message, algorithm="sha256").hexdigest()[:FINDING_ID_CHARS]


def _collect_texts(container: Any, texts: dict[str, None]) -> None:
    """Add to `texts` the strings that `_map_texts` would transform in a tuple or dataclass."""
    if not isinstance(container, tuple):
        container = _get_field_getter(container.__class__)(container)
    for value in filter(None, container):
        if isinstance(value, str):
            texts[value] = None
        elif not isinstance(value, (int, float)):
            _collect_texts(value, texts)


def _map_texts(value: Any, transform: Callable[[str], str]) -> Any:
    """Return `value` with `transform` applied to each non-empty string in it, at any depth."""
    if not value:
        return value
    if isinstance(value, str):
        return transform(value)
    if isinstance(value, tuple):
        return tuple(_map_texts(member, transform) for member in value)
    names = _get_masked_fields(value.__class__)
    changes = {
        name: new_value
        for name in names
        if (old_value := getattr(value, name))
        and (new_value := _map_texts(old_value, transform)) is not old_value
    }
    return replace(value, **changes) if changes else value


@cache
def _get_masked_fields(value_type: type) -> tuple[str, ...]:
    """Return the names of the fields to mask, or () if `value_type` is not a dataclass."""
    names = (field.name for field in fields(value_type)) if is_dataclass(value_type) else ()
    return tuple(name for name in names if name not in UNMASKED_FIELDS)


@cache
def _get_field_getter(value_type: type) -> Callable[[Any], Iterable[Any]]:
    names = _get_masked_fields(value_type)
    if len(names) > 1:
        return attrgetter(*names)
    return lambda value: [getattr(value, name) for name in names]
