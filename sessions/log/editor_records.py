"""Applies the rewrite records of dsh-chat-editor-plus during the fold.

DSH ignores these records without the plugin, so the ids of the changed items are added to
`Outline.unmigrated_item_ids` until a native edit replaces them.
"""

from pydantic import TypeAdapter

from sessions.log import events as ev
from sessions.log.outline import Item, SurfaceNode, TextLocation
from sessions.log.surface import Surface


def apply_record(surface: Surface, event: ev.Event, seq: int, location: TextLocation) -> None:
    outline = surface.outline
    items_before: dict[str, Item] = {}

    def mark_changed(item: Item) -> str:
        items_before.setdefault(item.id, item)
        outline.unmigrated_item_ids.add(item.id)
        return item.id

    def delete_with_pair(item: Item) -> None:
        for item_to_delete in (item, outline.items.get(item.paired_item_id)):
            if item_to_delete and item_to_delete.is_in_context:
                surface.update_item(
                    mark_changed(item_to_delete), is_deleted=True, changed_offset=location.offset
                )

    for index, target in enumerate(parse_targets(event)):
        node = surface.find_node(target.seq)
        items = [outline.items[item_id] for item_id in node.item_ids] if node else []
        items = [item for item in items if item.is_in_context and item.kind != "system"]
        if not node or not items:
            continue
        target_location = location._replace(block=index)
        if target.is_deletion:
            for item in items:
                delete_with_pair(item)
            continue
        reasoning_items = [item for item in items if item.kind == "reasoning"]
        if target.thinking and reasoning_items:
            surface.set_item_text(
                mark_changed(reasoning_items[0]),
                target_location,
                target.thinking,
                update_display=True,
            )
        if target.text is not None:
            text_items = [
                item for item in items if item.kind not in ("reasoning", "tool_call", "event")
            ]
            if target.text.strip() or items[0].kind == "tool_result" or items[0].images:
                text_item = (
                    text_items.pop(0)
                    if text_items
                    else _add_text_item(surface, node, target_location)
                )
                surface.set_item_text(
                    mark_changed(text_item), target_location, target.text, update_display=True
                )
                surface.update_item(text_item.id, is_deleted=False)
            for item in text_items:
                delete_with_pair(item)
    if items_before:
        surface.record_external_edit(seq, ev.EDITOR_PLUGIN, event.time, items_before)


def parse_targets(event: ev.Event) -> list[ev.EditorTarget]:
    return TypeAdapter(list[ev.EditorTarget]).validate_python(event.data["targets"])


def _add_text_item(surface: Surface, node: SurfaceNode, location: TextLocation) -> Item:
    """Add a text item to a reply that has none, and return it.

    The item is created as deleted, so that undoing the edit deletes it again.
    """
    outline = surface.outline
    last_item = outline.get_message_items(outline.items[node.item_ids[-1]])[-1]
    item = last_item._replace(
        id=f"{last_item.message_id}.{last_item.block_index + 1}",
        kind="assistant", original_location=location, node_seq=node.seq, name="", paired_item_id="", is_deleted=True,
    )  # fmt: skip
    outline.transcript_ids.insert(outline.get_item_index(last_item) + 1, item.id)
    surface.set_slot(
        outline.slot_index_by_seq[node.seq], node._replace(item_ids=(*node.item_ids, item.id))
    )
    surface.put_item(item)
    return item
