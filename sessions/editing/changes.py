"""Resolves requested changes into item versions that form a valid provider request."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from config import limits
from config.core.errors import ConflictError, DeskError, TooLargeError, gettext_noop
from sessions.editing.trimming import trim_text
from sessions.log.digests import convert_result
from sessions.log.events import Block, Json, TextState
from sessions.log.outline import MESSAGE_KINDS, Edit, Item, Outline
from sessions.log.reader import Log, replace_text

# "replace" sets the text like "rewrite", but never restores a deleted item.
ChangeAction = Literal[
    "rewrite", "replace", "trim", "delete", "restore", "revert", "drop_images",
    "omit",  # replaces the text and images with a marker
    "digest",  # turns a tool result into a user-role message that describes deleted steps
    "summarize", "uncompact", "restore_file",
]  # fmt: skip
RANGE_ACTIONS = ("summarize", "uncompact")
FILE_ACTION = "restore_file"  # `Change.item_id` is a path
TRIM_ACTIONS = ("trim", "omit", "digest")


class ItemCompactedError(ConflictError):
    """The item was compacted, so it can be changed only in a fork."""


@dataclass(frozen=True, slots=True)
class Change:
    item_id: str
    action: ChangeAction
    text: str = ""
    last_item_id: str = ""  # the inclusive end of a range that starts at `item_id`
    options: str = ""  # a JSON object, whose keys depend on `action`


class ItemVersion(NamedTuple):
    """The target content of an item. `blocks` is None if the item is to be deleted."""

    blocks: list[Json] | None
    text_state: TextState = "original"
    is_compacted: bool = False  # the item is summarized, so the version is logged but not sent

    @property
    def text(self) -> str:
        return "".join(Block.model_validate(block).as_text for block in self.blocks or [])


TargetVersions = dict[str, ItemVersion]
DELETED = ItemVersion(None)


def resolve_changes(log: Log, changes: Iterable[Change]) -> TargetVersions:
    """Return the versions that `changes` produce. Changes to one item apply in order."""
    requested: TargetVersions = {}
    undeleted_versions: TargetVersions = {}  # survives a delete, so a later restore returns the edited text
    for change in _expand_digests(changes):
        if change.action in (*RANGE_ACTIONS, FILE_ACTION):
            continue
        item = log.get_item(change.item_id)
        is_deleted = requested[item.id] is DELETED if item.id in requested else item.is_deleted
        version = _apply_change(log, item, undeleted_versions.get(item.id), change)
        if version is not DELETED:
            undeleted_versions[item.id] = version
        if not is_deleted or change.action not in ("replace", *TRIM_ACTIONS):
            requested[item.id] = version
    targets = add_dependent_changes(log, requested)
    # `add_dependent_changes` reverts a delete only for reasoning that a retained reply requires.
    for item_id, version in requested.items():
        item = log.outline.items[item_id]
        if version is DELETED and not item.is_deleted and targets.get(item_id) is not DELETED:
            raise _build_reasoning_required_error()
    _reject_withheld_versions(targets, log.outline.get_active_edits())
    return targets


def build_digest_change(result: Item, text: str, step_items: Iterable[Item]) -> Change:
    """Return one change that replaces `step_items` with `text`, at the position of `result`."""
    deleted_ids = [item.id for item in step_items if item.id != result.id]
    return Change(result.id, "digest", text, options=json.dumps({"deletes": deleted_ids}))


def list_digested_ids(digest_change: Change) -> list[str]:
    return list(json.loads(digest_change.options)["deletes"])


def _expand_digests(changes: Iterable[Change]) -> Iterator[Change]:
    for change in changes:
        if change.action == "digest":
            yield from (Change(item_id, "delete") for item_id in list_digested_ids(change))
        yield change


def reverse_edit(log: Log, edit: Edit, *, redo: bool = False) -> TargetVersions:
    """Return the versions that undo `edit`, or that reapply it if `redo` is true.

    Each item of `edit` is recomputed from the edits that are active afterwards.
    """
    original_edits = [other for other in log.outline.edits if other.action == "edit"]
    other_active_edits = [other for other in log.outline.get_active_edits() if other.id != edit.id]
    active_edits = [*other_active_edits, edit] if redo else other_active_edits
    edits_through_target = original_edits[: original_edits.index(edit) + 1]
    targets: TargetVersions = {}
    for item_id in edit.after:
        prior_states = [
            other.before[item_id] for other in edits_through_target if item_id in other.before
        ]
        text_source = next(
            (item for item in reversed(prior_states) if not item.is_edited), prior_states[0]
        )
        is_deleted = prior_states[0].is_deleted
        for before, after in (
            (e.before[item_id], e.after[item_id]) for e in active_edits if item_id in e.after
        ):
            if after.is_deleted != before.is_deleted:
                is_deleted = after.is_deleted
            if not after.is_deleted and (after.display_location, after.is_altered) != (
                before.display_location,
                before.is_altered,
            ):
                text_source = after
        targets[item_id] = DELETED if is_deleted else _get_current_version(log, text_source)
    targets = add_dependent_changes(log, targets)
    _reject_withheld_versions(targets, other_active_edits)
    if redo and edit.withheld_checksums:
        _reject_incomplete_removal(log, edit, targets)
    return targets


def compute_version_checksum(item_id: str, version: ItemVersion) -> str:
    return hashlib.sha256(ascii((item_id, version.text)).encode()).hexdigest()[:16]


def get_withheld_checksums(active_edits: Iterable[Edit]) -> frozenset[str]:
    return frozenset[str]().union(*(edit.withheld_checksums for edit in active_edits))


def _reject_withheld_versions(targets: TargetVersions, active_edits: Iterable[Edit]) -> None:
    checksums = get_withheld_checksums(active_edits)
    if checksums and any(
        version.blocks is not None and compute_version_checksum(item_id, version) in checksums
        for item_id, version in targets.items()
    ):
        raise ConflictError(
            gettext_noop(
                "That would bring back a text that was later removed everywhere. "
                "Undo the removal first, and repeat it afterwards."
            )
        )


def _reject_incomplete_removal(log: Log, removal: Edit, targets: TargetVersions) -> None:
    """Raise if a version that `removal` withheld was restored, and `targets` does not replace it."""
    outline = log.outline
    item_ids = {item_id for edit in outline.edits for item_id in (*edit.after, *edit.summary_ids)}
    items = (outline.items[i] for i in item_ids.difference(targets, removal.uncompacted_ids))
    if any(
        compute_version_checksum(item.id, _get_current_version(log, item))
        in removal.withheld_checksums
        for item in items
        if not item.is_deleted
    ):
        raise ConflictError(
            gettext_noop(
                "The context now has a copy of that text that Redo would not remove. "
                "Remove the text everywhere again."
            )
        )


def add_dependent_changes(log: Log, requested: TargetVersions) -> TargetVersions:
    """Return `requested` plus dependent deletes and restores, without no-op versions.

    A tool call and its result depend on each other, and a reply depends on its reasoning. A digest
    takes the position of a result, so it requires that result's call to be deleted.
    """
    items, targets = log.outline.items, dict(requested)
    unmigrated_items = [items[item_id] for item_id in log.outline.unmigrated_item_ids]

    def is_retained(item: Item) -> bool:
        return is_item_retained(item, targets)

    def is_digest(item: Item) -> bool:
        return is_retained(item) and targets.get(item.id, item).text_state == "digest"

    def iter_pairs(item_ids: Iterable[str]) -> Iterator[tuple[Item, Item]]:
        for item in [items[item_id] for item_id in item_ids]:
            if paired_item := items.get(item.paired_item_id or item.digest_pair_id):
                yield item, paired_item

    for item, paired_item in iter_pairs(requested):
        if (is_digest(item) and paired_item.id not in requested) or (
            is_retained(paired_item) and not is_retained(item) and not is_digest(paired_item)
        ):
            targets[paired_item.id] = DELETED
    for item, paired_item in iter_pairs(targets):
        if is_retained(item) and not is_retained(paired_item) and not is_digest(item):
            targets[paired_item.id] = _get_current_version(log, paired_item)
    for item, result in iter_pairs(targets):
        if is_retained(item) and is_digest(result):
            targets[result.id] = _get_undigested_version(log, result)

    changed_items = (*map(items.__getitem__, targets), *unmigrated_items)
    for reply_items in _list_replies(log.outline, changed_items):
        reasoning_items = [item for item in reply_items if item.kind == "reasoning"]
        other_items = [item for item in reply_items if item.kind != "reasoning"]
        if any(map(is_retained, other_items)):
            targets |= {
                item.id: _get_current_version(log, item)
                for item in reasoning_items
                if not is_retained(item)
            }
        elif other_items:
            targets |= {reasoning_item.id: DELETED for reasoning_item in reasoning_items}
    return {
        item_id: version
        for item_id, version in targets.items()
        if _is_changed(log, items[item_id], version)
    }


def _list_replies(outline: Outline, items: Iterable[Item]) -> list[list[Item]]:
    """Return all items of each reply that contains one of `items`."""
    replies = {item.seq: item for item in items if item.is_reply_block}
    items_by_seq: dict[int, list[Item]] = {seq: [] for seq in replies}
    turns = [item.turn for item in replies.values()]
    for item in outline.get_turn_items(min(turns), max(turns)) if turns else ():
        if item.seq in items_by_seq:
            items_by_seq[item.seq].append(item)
    return list(items_by_seq.values())


def is_item_retained(item: Item, versions: TargetVersions) -> bool:
    """Return whether `item` is undeleted after `versions` is applied."""
    return versions[item.id].blocks is not None if item.id in versions else not item.is_deleted


def get_target_item(outline: Outline, item: Item, versions: TargetVersions) -> Item:
    """Return `item` with the kind that it has after `versions` is applied."""
    version = versions.get(item.id, DELETED)
    if version.blocks is None or (version.text_state == "digest") == item.is_digest:
        return item
    return convert_result(outline, item, is_digest=not item.is_digest)


def get_target_text(log: Log, item: Item, versions: TargetVersions) -> str:
    """Return the text of `item` after `versions` is applied; if deleted, its logged text."""
    version = versions.get(item.id, DELETED)
    return log.read_text(item, item.context_location) if version.blocks is None else version.text


def build_turn_changes(
    log: Log,
    first_turn: int,
    last_turn: int,
    action: ChangeAction = "delete",
    versions: TargetVersions | None = None,
) -> list[Change]:
    """Return an `action` change for each message item in `first_turn` to `last_turn`, inclusive.

    `action` is "delete" or "restore". Items that have that state after `versions` are skipped.
    """
    # A summary is logged in one turn, but replaces the items of earlier turns.
    return [
        Change(item.id, action)
        for item in log.outline.get_turn_items(first_turn, last_turn)
        if item.kind in MESSAGE_KINDS
        and item.kind != "summary"
        and is_item_retained(item, versions or {}) != (action == "restore")
    ]


def build_message_deletes(log: Log, item: Item) -> list[Change]:
    return [Change(sibling.id, "delete") for sibling in log.outline.get_message_items(item)]


def _apply_change(log: Log, item: Item, current: ItemVersion | None, change: Change) -> ItemVersion:
    """Return `item` after `change`. `current` is the result of earlier changes to it, or None."""
    if item.kind not in MESSAGE_KINDS and not item.is_reply_block:
        raise DeskError(gettext_noop("That item is not a message, so it cannot be edited."))
    if change.action == "delete":
        return DELETED
    if change.action == "digest":
        if not item.is_digest and not (item.kind == "tool_result" and item.paired_item_id):
            raise ValueError(f"Item {item.id!r} cannot hold a digest: expected a tool result.")
        return ItemVersion([{"type": "text", "text": change.text}], "digest")
    if change.action == "omit" and item.kind == "tool_result":
        return ItemVersion([{"type": "text", "text": change.text}], "edited")
    current = current or _get_current_version(log, item)
    match change.action:
        case "restore":
            return current
        case "revert":
            return ItemVersion(log.read_blocks(item, item.original_location))
        case "drop_images":
            other_blocks = [block for block in current.blocks or [] if block.get("type") != "image"]
            if not other_blocks and item.kind != "tool_result":
                return DELETED
            return ItemVersion(other_blocks, "edited")
        case "trim":
            text = trim_text(item, current.text)
            if text == current.text:
                return current
            return _build_rewritten_version(log, item, current, text)
        case "rewrite" | "replace" | "omit":
            return _build_rewritten_version(log, item, current, change.text)
        case _:
            raise ValueError(f"Action {change.action!r} does not apply to an item.")


def _build_rewritten_version(log: Log, item: Item, current: ItemVersion, text: str) -> ItemVersion:
    blocks = current.blocks or []
    if len(text) > limits.MAX_MESSAGE_CHARS:
        raise TooLargeError(
            gettext_noop("The text is over the limit of %(limit)s characters."),
            limit=limits.MAX_MESSAGE_CHARS,
        )
    if not text.strip():
        if item.kind == "reasoning":
            raise _build_reasoning_required_error()
        raise DeskError(gettext_noop("A message cannot be empty. Delete it instead."))
    if item.kind == "tool_call":
        arguments = text.removeprefix(f"{item.name} ")
        if not is_json_object(arguments):
            raise DeskError(gettext_noop("A tool call's arguments must be a JSON object."))
        blocks = [{**blocks[0], "arguments": arguments}]
    else:
        blocks = replace_text(blocks, text)
    if current.text_state == "digest":
        return ItemVersion(blocks, "digest")
    is_original_text = ItemVersion(blocks).text == log.read_text(item, item.original_location)
    return ItemVersion(blocks, "original" if is_original_text else "edited")


def _get_current_version(log: Log, item: Item) -> ItemVersion:
    return ItemVersion(log.read_blocks(item), item.text_state)


def _get_undigested_version(log: Log, result: Item) -> ItemVersion:
    """Return `result` after the active edits other than digests, so that a redaction persists."""
    edits = reversed(log.outline.get_active_edits())
    for item in (edit.after[result.id] for edit in edits if result.id in edit.after):
        if not item.is_digest and not item.is_deleted:
            return _get_current_version(log, item)
    return ItemVersion(log.read_blocks(result, result.original_location))


def _is_changed(log: Log, item: Item, version: ItemVersion) -> bool:
    if version.blocks is None or item.is_deleted:
        return (version.blocks is None) != item.is_deleted
    return version.text_state != item.text_state or _strip_block_ids(
        version.blocks
    ) != _strip_block_ids(log.read_blocks(item))


def _strip_block_ids(blocks: list[Json]) -> list[Json]:
    """Return `blocks` without their `id` keys, since each copy of a tool call has a new id."""
    return [{key: value for key, value in block.items() if key != "id"} for block in blocks]


def is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError, RecursionError:
        return False


def _build_reasoning_required_error() -> DeskError:
    return DeskError(
        gettext_noop(
            "The provider refuses a reply without its thinking. "
            "Shorten the thinking, or delete the whole step."
        )
    )
