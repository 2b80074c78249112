"""Plans an in-place edit as events that unmodified DSH accepts.

A user-role message or a tool result is replaced at its position. DSH accepts no replacement for a
reply, so all messages from the first changed reply on are hidden and appended again (the replay).
A summary replaces its range as a native compaction, and undoing a compaction is a replay.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from config.core.errors import ConflictError, DeskError, gettext_noop
from sessions.editing.changes import (
    DELETED,
    Change,
    ItemCompactedError,
    ItemVersion,
    TargetVersions,
    get_target_item,
    is_item_retained,
)
from sessions.editing.compactions import (
    PlannedSummary,
    ResolvedRanges,
    SummaryOptions,
    resolve_ranges,
)
from sessions.editing.writer import EventWriter, ItemContent, generate_id
from sessions.log import events as ev
from sessions.log.measure import IMAGE_TOKENS, estimate_tokens
from sessions.log.outline import RANK_NOT_SENT, USER_ROLE_KINDS, Edit, Item, Outline
from sessions.log.pins import is_pin_message
from sessions.log.reader import Log


@dataclass(slots=True)
class _PlannedMessage:
    node_seq: int | None
    retained_items: list[Item]  # the items that the message contains after the edit
    is_dirty: bool
    first_item: Item
    # For a new summary: the nodes of the messages that it replaces.
    summarized_seqs: list[int] | None = None


class RangeEffect(NamedTuple):
    """What one range change does. Token counts are uncalibrated."""

    change: Change
    first_turn: int
    last_turn: int
    tokens_before: int
    tokens_after: int


@dataclass(slots=True)
class EditPlan:
    """The surface operations of one edit. Built from the outline, without reading the log file."""

    targets: TargetVersions
    range_changes: Sequence[Change]
    ranges: ResolvedRanges
    compacted_items: list[Item] = field(default_factory=list)  # changed, but behind a summary
    # Summary item id -> the seqs of the nodes that it replaces. A replayed summary is not listed.
    compacted_seqs: dict[str, list[int]] = field(default_factory=dict)
    context_items: list[Item] = field(default_factory=list)  # after the edit
    replacements: list[tuple[Item, int]] = field(default_factory=list)  # (item, node seq)
    hidden_ranges: list[list[int]] = field(default_factory=list)  # seqs of adjacent nodes
    replayed_messages: list[list[Item]] = field(default_factory=list)
    cached_token_count: int = 0  # of the unchanged prefix, which the provider has cached

    def __bool__(self) -> bool:
        return bool(
            self.replacements
            or self.hidden_ranges
            or self.replayed_messages
            or self.compacted_seqs
            or self.compacted_items
        )

    @property
    def has_changes(self) -> bool:
        return bool(self.targets or self.range_changes)

    @property
    def saved_token_count(self) -> int:
        """The uncalibrated decrease of the context. It is negative if the context grows."""
        changed_items = [item for item in self.context_items if item.id in self.targets]
        token_count = _sum_tokens(self.context_items) - _sum_tokens(changed_items)
        token_count += sum(map(self._count_tokens, changed_items))
        return self.ranges.outline.live_tokens - token_count

    @property
    def range_effects(self) -> list[RangeEffect]:
        outline, effects = self.ranges.outline, []
        for change in self.range_changes:
            if change.action == "uncompact":
                compaction = outline.compactions[change.item_id]
                turns = compaction.first_turn, compaction.last_turn
                token_count = outline.items[change.item_id].token_count
                effects.append(
                    RangeEffect(change, *turns, token_count, compaction.replaced_token_count)
                )
        for change, summary_item, _, range_items in self.ranges.summaries:
            options = SummaryOptions.from_change(change)
            turns = options.first_turn, options.last_turn
            retained_items = (item for item in range_items if is_item_retained(item, self.targets))
            token_count = sum(map(self._count_tokens, retained_items))
            effects.append(RangeEffect(change, *turns, token_count, summary_item.token_count))
        return effects

    def _count_tokens(self, item: Item) -> int:
        version = self.targets.get(item.id)
        return estimate_version_tokens(version) if version else item.token_count


def _sum_tokens(items: Iterable[Item]) -> int:
    return sum(map(attrgetter("token_count"), items))


def estimate_version_tokens(version: ItemVersion) -> int:
    if version.blocks is None:
        return 0
    image_count = sum(b.get("type") == "image" and not b.get("offloaded") for b in version.blocks)
    return estimate_tokens(version.text) + IMAGE_TOKENS * image_count


def build_plan(
    outline: Outline,
    targets: TargetVersions,
    range_changes: Sequence[Change] = (),
    dropped_update_ids: Collection[str] = (),
) -> EditPlan:
    """Return the plan for the changes. If there are none, only migrate a plugin's changes.

    An undo passes `dropped_update_ids`, the prompt updates that it should restore if possible.
    """
    ranges = resolve_ranges(outline, range_changes, targets)
    if ranges.uncompacted_ids:
        targets = {k: version for k, version in targets.items() if k not in ranges.uncompacted_ids}
    _require_uncompacted(ranges.outline, targets)
    has_only_targets = targets and not (range_changes or outline.unmigrated_item_ids)
    if has_only_targets and all(_is_replacement(outline, *entry) for entry in targets.items()):
        return _plan_replacements(targets, ranges)
    messages = _group_messages(outline, ranges, targets)
    for summary in ranges.summaries:
        messages = _merge_summarized_messages(messages, summary)
    restores_updates = not range_changes and _restore_prompt_updates(messages, dropped_update_ids)
    plan = EditPlan(targets, range_changes, ranges)
    plan.compacted_items = _list_compacted_items(ranges, targets)
    plan.context_items = [item for message in messages for item in message.retained_items]
    first_dirty_index = next(
        (index for index, message in enumerate(messages) if message.is_dirty), None
    )
    plan.cached_token_count = sum(
        i.token_count for m in messages[:first_dirty_index] for i in m.retained_items
    )
    if first_dirty_index is None:
        return plan
    leading_items = (
        m.first_item for m in messages if m.retained_items and m.first_item.kind != "system"
    )
    validate_first_item(outline, next(leading_items, None))
    if not restores_updates:
        _drop_prompt_updates(messages)

    nodes_to_hide: set[int] = set()
    slot_index, is_replaying = 0, False
    for message in messages:
        if message.summarized_seqs and not is_replaying:
            first_slot_index = outline.slot_index_by_seq[message.summarized_seqs[0]]
            slot_index = outline.slot_index_by_seq[message.summarized_seqs[-1]]
            nodes = filter(None, outline.surface_slots[first_slot_index : slot_index + 1])
            plan.compacted_seqs[message.first_item.id] = [node.seq for node in nodes]
            continue
        if message.summarized_seqs is not None:
            nodes_to_hide.update(message.summarized_seqs)
            is_replaying = True
        if message.node_seq is not None:
            slot_index = outline.slot_index_by_seq[message.node_seq]
        if message.is_dirty and message.retained_items and not is_replaying:
            target_seq = _find_replaceable_node(outline, message, slot_index)
            is_replaying = target_seq is None
            if target_seq is not None:
                plan.replacements.append((message.retained_items[0], target_seq))
                slot_index = outline.slot_index_by_seq[target_seq]
        is_replayable = restores_updates or message.first_item.kind != "system"
        if is_replaying and message.retained_items and is_replayable:
            plan.replayed_messages.append(message.retained_items)
        if message.node_seq is not None and (is_replaying or not message.retained_items):
            nodes_to_hide.add(message.node_seq)
    node_groups = groupby((node.seq for node in outline.iter_surface()), nodes_to_hide.__contains__)
    plan.hidden_ranges = [list(node_range) for is_hidden, node_range in node_groups if is_hidden]
    return plan


def _is_replacement(outline: Outline, item_id: str, version: ItemVersion) -> bool:
    """Return whether `version` only changes the content of a node that DSH can replace."""
    item = outline.items[item_id]
    return (
        item.is_in_context
        and item.node_seq is not None
        and item.kind in (*USER_ROLE_KINDS, "tool_result")
        and version.blocks is not None
        and get_target_item(outline, item, {item_id: version}) is item
    )


def _plan_replacements(targets: TargetVersions, ranges: ResolvedRanges) -> EditPlan:
    """Plan the most common edit, in which no message moves, without grouping every message."""
    items = [item for item in _list_ranked_items(ranges.outline) if not item.is_deleted]
    indexes = [index for index, item in enumerate(items) if item.id in targets]
    changed_items = (items[index] for index in indexes)
    return EditPlan(
        targets,
        (),
        ranges,
        context_items=items,
        replacements=[(i, i.node_seq) for i in changed_items if i.node_seq is not None],
        cached_token_count=_sum_tokens(items[: indexes[0]]),
    )


def _list_ranked_items(outline: Outline) -> list[Item]:
    """Return the items in context order, including deleted ones but not summarized ones."""
    items = [i for i in outline.items.values() if i.rank != RANK_NOT_SENT and not i.summary_id]
    items.sort(key=attrgetter("seq"))
    items.sort(key=attrgetter("rank"))  # two stable sorts are faster than one by a tuple
    return items


def build_plan_events(
    log: Log, plan: EditPlan, author: str, action: str = "edit", reversed_edit_id: str = ""
) -> list[ev.Json]:
    """Return the events to append: Desk's edit record, then the native events that it describes."""
    outline = log.outline
    writer = EventWriter(log, outline.fold_state.next_seq, outline.fold_state.log_turn)
    copies: list[ev.Json] = []
    changes = {
        item_id: _get_change_type(log, outline.items[item_id], version)
        for item_id, version in plan.targets.items()
    }
    record = {
        "version": 1,
        "id": generate_id(),
        "author": author,
        "action": action,
        "of": reversed_edit_id,
    }
    writer.add_event(
        ev.EDIT_RECORD,
        {**record, "changes": changes, "copies": copies, **_describe_ranges(plan)},
        ignorable=True,
    )
    new_summaries = {s.item.id: s.version for s in plan.ranges.summaries if s.version}
    versions = plan.targets | new_summaries

    def record_copy(items: list[Item], message_id: str = "") -> str:
        if items and items[0].id in new_summaries:
            message_id = items[0].message_id
        copies.append({"id": message_id or generate_id(), "items": [item.id for item in items]})
        return str(copies[-1]["id"])

    for item in plan.compacted_items:
        writer.add_version_record(record_copy([item]), plan.targets[item.id].blocks or [])
    for item, node_seq in plan.replacements:
        content = get_item_content(log, plan.targets, item)
        if item.kind in USER_ROLE_KINDS:
            writer.replace_nodes(
                ev.USER_MESSAGE, writer.build_user_message(record_copy([item]), content), [node_seq]
            )
        else:  # DSH allows only a result's content to change, and only inside a turn
            writer.ensure_step()
            current_node = outline.surface_slots[outline.slot_index_by_seq[node_seq]]
            assert current_node
            data = log.read_raw_event(current_node.location)["data"]
            data = data | {"message": data["message"] | {"content": content.blocks}}
            record_copy([item], data["message"]["id"])
            writer.replace_nodes(ev.TOOL_RESULT, data, [node_seq])
    for node_range in plan.hidden_ranges:
        writer.add_tombstone(record_copy([]), node_range)
    for items in plan.replayed_messages:
        writer.append_message(
            record_copy(items), [get_item_content(log, versions, item) for item in items]
        )
    if outline.has_prompt_sections and _has_hidden_system_message(outline, plan):
        _request_prompt_rebuild(writer)
    writer.end_turn()
    for change, item, _, range_items in plan.ranges.summaries:
        if node_seqs := plan.compacted_seqs.get(item.id):
            options = SummaryOptions.from_change(change)
            writer.add_compaction(
                record_copy([item]),
                get_item_content(log, versions, item).blocks,
                node_seqs,
                token_count=sum(i.token_count for i in range_items if i.node_seq is not None),
                route=ev.Route(provider=options.provider, model=options.model),
            )
    return writer.events


def _describe_ranges(plan: EditPlan) -> ev.Json:
    """Return the `summaries` and `uncompacted` fields of the edit record."""
    summaries = [
        {
            "id": summary.item.id,
            "items": [i.id for i in summary.range_items if is_item_retained(i, plan.targets)],
            "deletedItems": [
                i.id for i in summary.range_items if not is_item_retained(i, plan.targets)
            ],
        }
        for summary in plan.ranges.summaries
    ]
    return {"summaries": summaries, "uncompacted": sorted(plan.ranges.uncompacted_ids)}


def _list_compacted_items(ranges: ResolvedRanges, targets: TargetVersions) -> list[Item]:
    """Return the items whose new version no native event holds, since a summary replaces them."""
    items = [item for item in map(ranges.outline.items.__getitem__, targets) if item.summary_id]
    return items + [
        item
        for summary in ranges.summaries
        for item in summary.range_items
        if targets.get(item.id, DELETED).blocks is not None
    ]


def _merge_summarized_messages(
    messages: list[_PlannedMessage], summary: PlannedSummary
) -> list[_PlannedMessage]:
    """Return `messages` with one message for `summary` instead of those in its range."""
    first_rank, last_rank = summary.range_items[0].rank, summary.range_items[-1].rank
    indexes = [i for i, m in enumerate(messages) if first_rank <= m.first_item.rank <= last_rank]
    node_seqs = [seq for index in indexes if (seq := messages[index].node_seq) is not None]
    message = _PlannedMessage(None, [summary.item], True, summary.item, node_seqs)
    return [*messages[: indexes[0]], message, *messages[indexes[-1] + 1 :]]


def _has_hidden_system_message(outline: Outline, plan: EditPlan) -> bool:
    nodes = (
        outline.surface_slots[outline.slot_index_by_seq[seq]]
        for node_range in (*plan.hidden_ranges, *plan.compacted_seqs.values())
        for seq in node_range
    )
    item_ids = (item_id for node in nodes if node for item_id in node.item_ids)
    return any(outline.items[item_id].kind == "system" for item_id in item_ids)


def _request_prompt_rebuild(writer: EventWriter) -> None:
    """Append an empty system message, which makes DSH log the whole system prompt again.

    A DSH that logs its system prompt by section does not log a hidden update again, unless the last
    system message has no sections.
    """
    message = {
        "id": generate_id(),
        "role": "system",
        "source": {"kind": "system-prompt"},
        "content": [],
    }
    writer.add_event(
        ev.SYSTEM_MESSAGE, {**writer.ensure_step(), "message": message}, surfaceOp="append"
    )


def _get_change_type(log: Log, item: Item, version: ItemVersion) -> str:
    if version.blocks is None:
        return "deleted"
    return (
        "restored"
        if item.is_deleted and version == ItemVersion(log.read_blocks(item), item.text_state)
        else version.text_state
    )


def get_item_content(log: Log, targets: TargetVersions, item: Item) -> ItemContent:
    blocks = targets[item.id].blocks if item.id in targets else None
    return ItemContent(item, log.read_blocks(item) if blocks is None else blocks)


def _group_messages(
    outline: Outline, ranges: ResolvedRanges, targets: TargetVersions
) -> list[_PlannedMessage]:
    """Return the messages in context order, with deleted ones at their original positions."""
    items = _list_ranked_items(ranges.outline)
    changed_ids = targets.keys() | outline.unmigrated_item_ids
    if ranges.uncompacted_ids:
        targets = targets | dict.fromkeys(ranges.uncompacted_ids, DELETED)
        changed_ids |= ranges.uncompacted_ids
        changed_ids |= {item.id for item in items if outline.items[item.id].summary_id}
    messages: list[_PlannedMessage] = []
    previous_seq = None
    for item in items:
        if item.seq != previous_seq:
            message, previous_seq = _PlannedMessage(None, [], False, item), item.seq
            messages.append(message)
        if item.node_seq is not None:
            message.node_seq = item.node_seq
        is_retained = not item.is_deleted
        if item.id in changed_ids:
            message.is_dirty, is_retained = True, is_item_retained(item, targets)
            item = get_target_item(outline, item, targets)
        if is_retained:
            message.retained_items.append(item)
    return messages


def _find_replaceable_node(
    outline: Outline, message: _PlannedMessage, previous_slot_index: int
) -> int | None:
    """Return the seq of the node that the new version of `message` can replace, or None."""
    if message.first_item.is_reply_block:
        return None
    if message.node_seq is not None or message.first_item.kind not in USER_ROLE_KINDS:
        return message.node_seq
    slots = outline.surface_slots
    next_node = next(
        filter(None, (slots[index] for index in range(previous_slot_index + 1, len(slots)))), None
    )
    return next_node.seq if next_node and not next_node.item_ids else None


def find_dropped_update_ids(outline: Outline, edit: Edit) -> set[str]:
    """Return the ids of the system prompt and tool updates that were hidden from `edit` on."""
    if outline.has_prompt_sections or not edit.after:  # DSH rebuilds a prompt that has sections
        return set()
    edit_offset = min(item.changed_offset for item in edit.after.values())
    return {
        item.id
        for item in outline.items.values()
        if item.kind == "system" and item.is_deleted and item.changed_offset >= edit_offset
    }


def _restore_prompt_updates(messages: list[_PlannedMessage], update_ids: Collection[str]) -> bool:
    """Restore the updates `update_ids` if there is a replay anyway. Return whether it did.

    Only pin messages may be deleted, so that each update has its adjacent user message.
    """
    deleted_items = (m.first_item for m in messages if not m.retained_items)
    if not (
        update_ids
        and any(m.is_dirty and m.first_item.is_reply_block for m in messages)
        and all(item.kind == "system" or is_pin_message(item) for item in deleted_items)
    ):
        return False
    for message in messages:
        if message.first_item.id in update_ids:
            message.retained_items, message.is_dirty = [message.first_item], True
    return True


def _drop_prompt_updates(messages: list[_PlannedMessage]) -> None:
    """Drop the system prompt updates from the first deleted or restored message's step on.

    DSH cannot send an update without an adjacent user message, and logs a dropped one again.
    """
    moved_indexes = (
        index
        for index, m in enumerate(messages)
        if m.is_dirty and not m.summarized_seqs and (m.node_seq is None or not m.retained_items)
    )
    start = next(moved_indexes, len(messages))
    if start == len(messages):
        return
    while start > 1 and not (
        messages[start - 1].first_item.is_reply_block and messages[start - 1].retained_items
    ):
        start -= 1
    for message in messages[max(start, 1) :]:
        if message.first_item.kind == "system":
            message.retained_items = []


def _require_uncompacted(outline: Outline, targets: TargetVersions) -> None:
    for item_id, version in targets.items():
        item = outline.items[item_id]
        if item.is_undone_summary:
            raise ConflictError(
                gettext_noop("That summary was undone, so the model no longer reads it.")
            )
        if item.summary_id and not version.is_compacted:
            raise ItemCompactedError(
                gettext_noop(
                    "A compaction has summarised that message, so the model no longer reads it. "
                    "Undo the compaction, edit its summary, or make the change in a fork."
                )
            )


def validate_first_item(outline: Outline, new_first_item: Item | None) -> None:
    """Raise if `new_first_item` would make the conversation start with a reply."""
    old_first_item = next((item for item in outline.iter_context() if item.kind != "system"), None)
    if (
        new_first_item
        and new_first_item.is_reply_block
        and not (old_first_item and old_first_item.is_reply_block)
    ):
        raise DeskError(
            gettext_noop(
                "The conversation would start with a reply, which providers may refuse. "
                "Delete the whole turn, or rewrite its prompt."
            )
        )
