"""Random access to the text and events of a log, through the locations in its outline."""

import json
from contextlib import suppress
from pathlib import Path

from config.core.errors import ConflictError, DeskError, gettext_noop
from config.core.json_codec import decode_json
from sessions.log import events as ev
from sessions.log.editor_records import parse_targets
from sessions.log.outline import WHOLE_MESSAGE, Item, Outline, TextLocation
from sessions.log.row_reader import RowReader


class Log:
    """A log file and its outline. Instances are cheap, and last for one request or command."""

    def __init__(
        self, path: Path, outline: Outline, texts: dict[TextLocation, str] | None = None
    ) -> None:
        self.path = path
        self.outline = outline
        self._texts = texts or {}
        self._is_retaining_texts = False
        self._row_reader = RowReader(path, outline.generation, outline.end_offset)
        self._cached_message: tuple[ev.Event, ev.Message] | None = None
        self._cached_event: tuple[tuple[int, int], ev.Event] | None = None
        self._cached_raw_event: tuple[tuple[int, int], ev.Json] | None = None

    def get_item(self, item_id: str) -> Item:
        item = self.outline.items.get(item_id) or self.outline.items.get(f"{item_id}.0")
        if item is None:
            raise DeskError(gettext_noop("This session has no item %(item)s."), item=item_id)
        return item

    def read_text(self, item: Item, location: TextLocation | None = None) -> str:
        """Return the text of `item` at `location`, by default `item.display_location`."""
        location = location or item.display_location
        if (text := self._texts.get(location)) is None:
            text = self._parse_text(item, location)
            if self._is_retaining_texts:
                self._texts[location] = text
        return text

    def retain_texts(self) -> None:
        """Cache every text that is read from now on, for a caller that makes several passes."""
        self._is_retaining_texts = True

    def _parse_text(self, item: Item, location: TextLocation) -> str:
        event = self.read_event(location)
        if event.type == ev.EDITOR_RECORD:
            target = parse_targets(event)[location.block]
            return (target.thinking if item.kind == "reasoning" else target.text) or ""
        if item.kind in ("event", "ending"):
            data = (
                event.data
                if location.block == WHOLE_MESSAGE
                else self.read_blocks(item, location)[0]
            )
            return ev.SURROGATE_PATTERN.sub(
                "\ufffd", json.dumps(data, ensure_ascii=False, indent=2)
            )
        message = self._parse_message(event)
        return (
            message.text
            if location.block == WHOLE_MESSAGE
            else message.content[location.block].as_text
        )

    def read_event(self, location: TextLocation) -> ev.Event:
        # Cached, because callers read the blocks of one reply consecutively.
        key = (location.offset, location.row)
        if not self._cached_event or self._cached_event[0] != key:
            self._cached_event = key, ev.parse_event(self._read_row(location))
        return self._cached_event[1]

    def read_raw_event(self, location: TextLocation) -> ev.Json:
        """Return the event at `location` as unmodified JSON, for copying.

        The result is cached: callers must not mutate it.
        """
        key = (location.offset, location.row)
        if not self._cached_raw_event or self._cached_raw_event[0] != key:
            self._cached_raw_event = key, decode_json(self._read_row(location))
        return self._cached_raw_event[1]

    def read_blocks(self, item: Item, location: TextLocation | None = None) -> list[ev.Json]:
        """Return the content blocks of `item` at `location`, ready to be written to a new event.

        `location` defaults to `item.context_location`, the version that the model receives.
        """
        location = location or item.context_location
        event = self.read_raw_event(location)
        if event["type"] == ev.EDITOR_RECORD:
            original_blocks = (
                []
                if location == item.original_location
                else self.read_blocks(item, item.original_location)
            )
            return replace_text(original_blocks, self.read_text(item, location))
        content: list[ev.Json] = ev.normalize_message(event["type"], event["data"])["content"]
        if location.block != WHOLE_MESSAGE:
            return [content[location.block]]
        if not item.images:
            return list(content)
        image_indexes = [
            index for index, block in enumerate(content) if block.get("type") == "image"
        ]
        digests = item.images if location == item.context_location else ()
        offloaded_indexes = {
            index for index, digest in zip(image_indexes, digests, strict=False) if not digest
        }
        return [
            block | {"offloaded": True} if index in offloaded_indexes else block
            for index, block in enumerate(content)
        ]

    def read_attachments(self, item: Item) -> list[ev.Block]:
        location = (
            item.original_location
            if item.display_location.block != WHOLE_MESSAGE
            else item.display_location
        )
        return [
            block
            for block in self._parse_message(self.read_event(location)).content
            if block.attachment
        ]

    def read_queued_prompts(self) -> list[ev.Json]:
        locations = (entry.location for entry in self.outline.queued_prompts)
        return [
            self.read_event(location).data["inserted"][location.block] for location in locations
        ]

    def read_queued_texts(self) -> list[str]:
        with suppress(ValueError):
            return [
                ev.Message.model_validate(message).text for message in self.read_queued_prompts()
            ]
        return []

    def read_request_header(self) -> ev.RequestHeader:
        location = self.outline.settings.request_header_location
        return ev.RequestHeader.model_validate(
            self.read_event(location).data["header"] if location else {}
        )

    def _parse_message(self, event: ev.Event) -> ev.Message:
        if not self._cached_message or self._cached_message[0] is not event:
            self._cached_message = event, ev.parse_message(event)
        return self._cached_message[1]

    def _read_row(self, location: TextLocation) -> bytes:
        try:
            return self._row_reader.read_row(location)
        except (OSError, LookupError) as error:
            raise ConflictError(
                gettext_noop("The log changed while it was read. Try again.")
            ) from error


def replace_text(blocks: list[ev.Json], text: str) -> list[ev.Json]:
    """Return `blocks` with `text` in the first text block, and without the later text blocks."""
    text_indexes = [index for index, block in enumerate(blocks) if "text" in block]
    if not text_indexes:
        return [*blocks, {"type": "text", "text": text}]
    return [
        {**block, "text": text} if index == text_indexes[0] else block
        for index, block in enumerate(blocks)
        if index == text_indexes[0] or "text" not in block
    ]
