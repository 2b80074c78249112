"""Converts between a tool result and a digest.

A digest is a user-role message that describes deleted steps. It takes over the item of one of their
tool results, so it has a position in the transcript and in the context, and undoing it is an
ordinary change of that item.
"""

from sessions.log.outline import Item, Outline

DIGEST_NAME = "digest"


def convert_result(outline: Outline, item: Item, *, is_digest: bool) -> Item:
    """Return `item`, a tool result or a digest, as a digest if `is_digest`, else as a result."""
    call = outline.items[item.paired_item_id or item.digest_pair_id]
    if is_digest:
        return item._replace(
            kind="context", name=DIGEST_NAME, paired_item_id="", digest_pair_id=call.id
        )
    return item._replace(
        kind="tool_result", name=call.name, paired_item_id=call.id, digest_pair_id=""
    )


def pair_call(outline: Outline, item: Item) -> Item:
    """Return the tool call of `item`, linked to it in the way that `item` is linked to the call."""
    return outline.items[item.paired_item_id or item.digest_pair_id]._replace(
        paired_item_id=item.paired_item_id and item.id,
        digest_pair_id=item.digest_pair_id and item.id,
    )
