"""The outline of a session as it was at a past request.

The fold records the previous value of everything that it changes. Reversing those revisions reads
nothing from the log, and takes time linear in the number of items.
"""

from dataclasses import replace
from itertools import islice

from config.core.errors import DeskError, gettext_noop
from sessions.log.outline import FoldState, ItemKind, Outline, Request, SlotRevision
from sessions.log.reader import Log


class RequestNotFoundError(DeskError):
    status = 404


def get_request(outline: Outline, number: int) -> Request:
    if 1 <= number <= len(outline.requests):
        return outline.requests[number - 1]
    if not outline.requests:
        raise RequestNotFoundError(
            gettext_noop("There is no request %(number)s: this session has made no request."),
            number=number,
        )
    raise RequestNotFoundError(
        gettext_noop("There is no request %(number)s: expected a number from 1 to %(count)s."),
        number=number,
        count=len(outline.requests),
    )


def open_request_log(log: Log, request: Request) -> Log:
    return Log(log.path, get_outline_at(log.outline, request))


def get_outline_at(outline: Outline, request: Request) -> Outline:
    """Return `outline` as it was when `request` was sent. The fold cannot resume from the result."""
    items = dict(islice(outline.items.items(), request.item_count))
    slots = outline.surface_slots[: request.slot_count]
    for revision in reversed(outline.revisions[request.revision_count :]):
        if isinstance(revision, SlotRevision):
            if revision.slot < request.slot_count:
                slots[revision.slot] = revision.node
        elif revision.id in items:
            items[revision.id] = revision
    kind_tokens: dict[ItemKind, int] = {}
    for item in items.values():
        if item.is_in_context:
            kind_tokens[item.kind] = kind_tokens.get(item.kind, 0) + item.token_count
    live_tokens = sum(kind_tokens.values())
    edits = outline.edits[: request.edit_count]
    return replace(
        outline,
        settings=replace(
            outline.settings, route=request.route, request_header_location=request.header_location
        ),
        fold_state=FoldState(next_seq=request.seq, log_turn=request.log_turn, step=request.step),
        end_offset=request.location.offset + request.location.size,
        items=items,
        transcript_ids=[item_id for item_id in outline.transcript_ids if item_id in items],
        surface_slots=slots,
        slot_index_by_seq={node.seq: slot for slot, node in enumerate(slots) if node},
        inbox={},
        turn_count=request.turn,
        is_turn_open=False,
        edits=edits,
        compactions={key: value for key, value in outline.compactions.items() if key in items},
        unmigrated_item_ids=outline.unmigrated_item_ids
        & {item_id for edit in edits for item_id in edit.after},
        requests=outline.requests[: request.number - 1],
        compaction_count=request.compaction_count,
        revisions=outline.revisions[: request.revision_count],
        fixed_tokens=sum(request.kind_tokens) - live_tokens,
        live_tokens=live_tokens,
        kind_tokens=kind_tokens,
        calibration=request.calibration,
    )
