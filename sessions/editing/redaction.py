"""Computes the versions of a log's items from which secrets are removed."""

from collections.abc import Sequence, Set
from itertools import groupby
from pathlib import Path

from sessions.editing.changes import (
    DELETED,
    ItemVersion,
    TargetVersions,
    add_dependent_changes,
    compute_version_checksum,
    get_withheld_checksums,
    is_json_object,
)
from sessions.editing.redactor import ELLIPSIS, Redactor
from sessions.editing.replay_state import get_replay_state, has_embedded_reasoning
from sessions.log import layout
from sessions.log.events import Json
from sessions.log.outline import MESSAGE_KINDS, RANK_NOT_SENT, Item
from sessions.log.reader import Log


def redact_items(log: Log, secrets: Sequence[str], targets: TargetVersions) -> TargetVersions:
    """Return the versions that remove `secrets` from the context after `targets` is applied.

    Merge them as `targets | result`. They include the dependent deletes of tool calls, results and
    reasoning, and the compacted items, which return to the context if their compaction is undone.
    """
    redactor = Redactor(secrets)
    versions: TargetVersions = {}
    for item in log.outline.iter_transcript() if redactor else ():
        if item.rank == RANK_NOT_SENT:
            continue
        if item.kind not in MESSAGE_KINDS and not item.is_reply_block:
            continue
        if item.id in targets:
            blocks = targets[item.id].blocks
        else:
            blocks = None if item.is_deleted else log.read_blocks(item)
        if blocks is not None and (version := _redact_item(log, item, blocks, redactor)):
            is_digest = targets.get(item.id, item).text_state == "digest" and version.blocks
            versions[item.id] = version._replace(text_state="digest") if is_digest else version
    if not versions:
        return {}
    completed_versions = add_dependent_changes(log, targets | versions)
    # A version equal to the logged one is omitted above, but it must override `targets`.
    overrides = {
        item_id: DELETED if item.is_deleted else ItemVersion(log.read_blocks(item), item.text_state)
        for item_id in targets.keys() - completed_versions.keys()
        if (item := log.outline.items[item_id])
    }
    return {
        item_id: version._replace(
            is_compacted=item_id not in targets and bool(log.outline.items[item_id].summary_id)
        )
        for item_id, version in (completed_versions | overrides).items()
        if version != targets.get(item_id)
    }


def find_withheld_checksums(
    log: Log, secrets: Sequence[str], targets: TargetVersions, uncompacted_ids: Set[str]
) -> list[str]:
    """Return the checksums of the item versions that hold `secrets`, and that a removal skips.

    An undo or a restore would return them. They include what the removal's own edit deletes or
    replaces: the items of `targets`, unless it only redacts them, and the summaries `uncompacted_ids`.
    """
    redactor, items = Redactor(secrets), log.outline.items
    states = (state for edit in log.outline.edits for state in edit.before.values())
    locations = {(state.id, state.context_location): state for state in states}
    for item in items.values():
        is_changed = item.is_deleted or item.context_location != item.original_location
        if is_changed or item.id in targets or item.id in uncompacted_ids:
            for location in (item.original_location, item.context_location):
                locations[item.id, location] = item
    checksums = set()
    for (item_id, location), state in locations.items():
        if state.kind not in MESSAGE_KINDS:
            continue
        blocks, item = log.read_blocks(state, location), items[item_id]
        if not (redacted_version := _redact_item(log, state, blocks, redactor)):
            continue
        version = ItemVersion(blocks)
        if item.is_deleted or item_id in uncompacted_ids or targets.get(item_id) is DELETED:
            is_withheld = True
        elif item_id in targets:
            is_withheld = targets[item_id].text != redacted_version.text
        else:  # a checksum covers only the text, so it must not match the current version
            is_withheld = version.text != ItemVersion(log.read_blocks(item)).text
        if is_withheld:
            checksums.add(compute_version_checksum(item_id, version))
    return sorted(checksums)


def list_withheld_summary_ids(log: Log) -> list[str]:
    """Return the ids of the undone summaries that hold the text of an active removal."""
    summaries = map(log.outline.items.__getitem__, log.outline.compactions)
    undone_summaries = [summary for summary in summaries if summary.is_undone_summary]
    checksums = undone_summaries and get_withheld_checksums(log.outline.get_active_edits())
    return [
        summary.id
        for summary in (undone_summaries if checksums else ())
        if compute_version_checksum(summary.id, ItemVersion(log.read_blocks(summary))) in checksums
    ]


def get_home_directory(log: Log) -> Path:
    """Return `HOME`, given that `log.path` is `HOME/sessions/WORKSPACE/SESSION/FILE`."""
    return log.path.parents[3]


def has_match_in_attachment(
    home: Path, block: Json, redactor: Redactor, *, conclusive_only: bool = False
) -> bool:
    """Search the stored file that `block` refers to, if there is one."""
    file = layout.find_attachment_file(home, block)
    return file is not None and redactor.has_match_in_file(
        file.read_bytes(), conclusive_only=conclusive_only
    )


def _redact_item(
    log: Log, item: Item, blocks: list[Json], redactor: Redactor
) -> ItemVersion | None:
    """Return the redacted version of `item`, or None if `blocks` has no match."""
    if item.kind == "tool_call":
        return _redact_call(blocks[0], redactor)
    redacted_blocks = _redact_blocks(get_home_directory(log), blocks, redactor)
    if redacted_blocks == blocks:
        if item.kind == "reasoning" and _has_match_in_replay_state(log, item, blocks, redactor):
            # Changing the text forces the provider's copy in `replayState` to be rebuilt.
            return ItemVersion([blocks[0] | {"text": blocks[0]["text"] + ELLIPSIS}], "edited")
        return None
    nonempty_blocks = [block for block in redacted_blocks if block.get("text", ELLIPSIS).strip()]
    if nonempty_blocks:
        return ItemVersion(nonempty_blocks, "edited")
    if item.kind in ("reasoning", "tool_result"):  # a provider requires these
        block_type = "reasoning" if item.kind == "reasoning" else "text"
        return ItemVersion([{"type": block_type, "text": ELLIPSIS}], "edited")
    if item == log.outline.first_prompt:  # a conversation must not start with a reply
        return ItemVersion([{"type": "text", "text": ELLIPSIS}], "edited")
    return DELETED


def _redact_call(block: Json, redactor: Redactor) -> ItemVersion | None:
    if redactor.for_identifiers.has_match(block.get("name", "")):
        return DELETED
    arguments = redactor.redact_arguments(block.get("arguments", ""))
    if arguments == block.get("arguments", ""):
        return None
    if not is_json_object(arguments):
        return DELETED
    return ItemVersion([block | {"arguments": arguments}], "edited")


def _redact_blocks(home: Path, blocks: list[Json], redactor: Redactor) -> list[Json]:
    redacted_blocks: list[Json] = []
    for is_text, group in groupby(blocks, lambda block: isinstance(block.get("text"), str)):
        adjacent_blocks = list(group)
        if is_text:
            # A secret can span adjacent text blocks, which are displayed concatenated.
            text = "".join(block["text"] for block in adjacent_blocks)
            new_text = redactor.redact_text(text)
            if new_text == text and len(adjacent_blocks) > 1:
                redacted_blocks += [
                    block | {"text": redactor.redact_text(block["text"])}
                    for block in adjacent_blocks
                ]
            else:
                redacted_blocks.append(adjacent_blocks[0] | {"text": new_text})
            continue
        for block in adjacent_blocks:
            new_block = redactor.redact_json(block)
            # A file is stored under its name, so it cannot be renamed as an image can.
            is_renamed_file = block.get("type") == "file" and new_block != block
            if not is_renamed_file and not has_match_in_attachment(home, block, redactor):
                redacted_blocks.append(new_block)
    return redacted_blocks


def _has_match_in_replay_state(
    log: Log, item: Item, blocks: list[Json], redactor: Redactor
) -> bool:
    state = get_replay_state(log, item.original_location)
    return (
        has_embedded_reasoning(state)
        and blocks == log.read_blocks(item, item.original_location)
        and redactor.for_identifiers.has_match_in_json(state)
    )
