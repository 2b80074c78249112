"""The outline of a session: metadata and log locations of its items, without their text."""

import uuid
from bisect import bisect_left
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import attrgetter
from typing import Literal, NamedTuple, Self

import msgspec
from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from sessions.log.events import EditRecord, Header, Json, Route, TextState
from sessions.log.pin_records import PinRecord
from sessions.log.titles import join_title, truncate_title

TITLE_WORDS, TITLE_CHARS = 5, 40

ItemKind = Literal[
    "user", "assistant", "reasoning", "tool_call", "tool_result", "context", "summary",
    "system",  # the system prompt and its updates
    "event",  # an event or block of a type that Desk does not know
    "ending",  # the reason that a turn did not complete
]  # fmt: skip

MESSAGE_KINDS: tuple[ItemKind, ...] = (
    "user", "assistant", "reasoning", "tool_call", "tool_result", "context", "summary",
)  # fmt: skip
USER_ROLE_KINDS: tuple[ItemKind, ...] = ("user", "context", "summary")
TOKEN_KINDS: tuple[ItemKind, ...] = ("system", *MESSAGE_KINDS)
CACHE_MISS_MIN_TOKENS = 1024  # providers cache in blocks, and not below a minimum length
ContextState = Literal["sent", "trimmed", "summarized", "deleted"]
WHOLE_MESSAGE = -1
RANK_NOT_SENT = -1


class TextLocation(NamedTuple):
    """The location of a text: a frame's `offset` and `size`, a `row` index and a `block` index.

    `block` is WHOLE_MESSAGE if the text is that of the whole message.
    """

    offset: int
    size: int
    row: int
    block: int = WHOLE_MESSAGE


class FrozenStruct(msgspec.Struct, frozen=True, gc=False):
    """Like a NamedTuple, and several times faster to create, copy and unpickle."""

    def _replace(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)

    @classmethod
    def __get_pydantic_core_schema__(cls, _type: type, handler: GetCoreSchemaHandler) -> CoreSchema:
        """Convert to and from a tuple of the fields, for calls through `config.rpc`."""
        schema = core_schema.tuple_schema(
            [handler.generate_schema(member.type) for member in msgspec.structs.fields(cls)]
        )
        serializer = core_schema.plain_serializer_function_ser_schema(
            msgspec.structs.astuple, return_schema=schema
        )
        return core_schema.no_info_after_validator_function(
            lambda values: cls(*values), schema, serialization=serializer
        )


class Item(FrozenStruct, frozen=True):
    """One block of an assistant message, or one whole message of any other kind."""

    id: str
    kind: ItemKind
    turn: int
    log_turn: int  # DSH's turn number, which also counts turns that contain only an edit
    step: int
    time: float
    seq: int  # of its first event; sort key in the transcript
    rank: int  # sort key in the context: a summary has the lowest rank of the items it replaces
    original_location: TextLocation
    display_location: TextLocation  # the text after the latest user edit
    context_location: (
        TextLocation  # the text that the model receives, which DSH's pruning also changes
    )
    node_seq: int | None  # seq of its surface node
    changed_offset: int  # offset of the last frame that changed this item
    label: str = ""
    char_count: int = 0  # of the displayed text
    token_count: int = 0  # of the context text, uncalibrated
    name: str = ""  # of the tool, the model or the context's source
    paired_item_id: str = ""  # id of a tool call's result, or of a result's tool call
    has_failed: bool = False
    counts: tuple[int, ...] = ()  # of a tool call or result as first logged: see tool_labels.py
    duration: float = 0  # of a tool result: milliseconds since its call started
    images: tuple[str, ...] = ()  # digests; "" for an image that DSH has offloaded
    has_files: bool = False  # it was logged with an attachment that is not an image
    is_deleted: bool = False
    summary_id: str = ""  # id of the summary that replaced it
    # DSH pruned it or an unknown writer replaced it, so its context and display texts differ.
    is_altered: bool = False
    is_trimmed: bool = False  # its context text has the marker of a trim
    # Replaces `paired_item_id` on both items while a tool result is sent as a digest.
    digest_pair_id: str = ""
    text_hash: int = 0  # of the context text; valid only for a tool result

    @property
    def message_id(self) -> str:
        return self.id.rpartition(".")[0]

    @property
    def block_index(self) -> int:
        return int(self.id.rpartition(".")[2])

    @property
    def is_edited(self) -> bool:
        return self.display_location != self.original_location

    @property
    def text_state(self) -> TextState:
        if self.is_digest:
            return "digest"
        return "altered" if self.is_altered else "edited" if self.is_edited else "original"

    @property
    def is_digest(self) -> bool:
        """Whether this was a tool result, and is now a user-role message about deleted steps."""
        return self.kind == "context" and bool(self.digest_pair_id)

    @property
    def is_in_context(self) -> bool:
        """Whether the next model request includes this item."""
        return self.rank != RANK_NOT_SENT and not self.is_deleted and not self.summary_id

    @property
    def context_state(self) -> ContextState:
        if self.is_deleted:
            return "deleted"
        if self.summary_id:
            return "summarized"
        is_pruned = self.is_altered and self.kind == "tool_result"
        return "trimmed" if self.is_trimmed or is_pruned or self.is_digest else "sent"

    @property
    def is_undone_summary(self) -> bool:
        return self.kind == "summary" and self.rank == RANK_NOT_SENT

    @property
    def is_plugin_replacement(self) -> bool:
        """Whether a plugin wrote this item to replace other messages. DSH never displayed it."""
        return self.rank not in (self.seq, RANK_NOT_SENT) and self.kind != "summary"

    @property
    def is_reply_block(self) -> bool:
        return self.original_location.block != WHOLE_MESSAGE and self.kind not in (
            *USER_ROLE_KINDS,
            "tool_result",
        )


class SurfaceNode(FrozenStruct, frozen=True):
    """A message event on DSH's surface. If `item_ids` is empty, it is not sent to the model."""

    seq: int
    location: TextLocation
    item_ids: tuple[str, ...]


class Edit(NamedTuple):
    id: str
    author: str
    time: float
    action: str
    target_edit_id: str
    before: dict[str, Item]
    after: dict[str, Item]
    summary_ids: tuple[str, ...] = ()  # the summary items that it applied
    uncompacted_ids: tuple[str, ...] = ()  # the summary items whose compaction it undid
    is_removal: bool = False  # it removed a text everywhere
    withheld_checksums: frozenset[str] = frozenset()  # of the versions that may not be restored
    redacted_goals: tuple[Json, ...] = ()  # the goal revisions that a fork gets instead

    @property
    def sample_items(self) -> list[Item]:
        return list(islice(self.after.values(), 3))


class Compaction(NamedTuple):
    """The replacement of a range of the context by the item `summary_id`."""

    summary_id: str
    first_turn: int
    last_turn: int
    first_item_id: str
    replaced_token_count: int  # uncalibrated
    is_by_desk: bool
    released_items: tuple[Item, ...] = ()  # if undone: the items as they were just before
    outer_summary_id: str = ""  # if undone together with the summary that replaced it: its id


class PendingEdit(NamedTuple):
    """An edit record of which only the first `received_count` messages have been folded."""

    record: EditRecord
    time: float
    before: dict[str, Item]
    received_count: int = 0


class InboxMessage(NamedTuple):
    """A message in DSH's inbox that has not been logged in a turn yet."""

    id: str
    location: TextLocation
    is_prompt: bool


class Goal(NamedTuple):
    objective: str
    phase: str  # "active", "paused", "blocked" or "complete"
    round_count: int
    max_round_count: int
    blocked_reason: str


class TodoWrite(NamedTuple):
    """A version of the to-do list. It is valid while the item `item_id` is not deleted."""

    item_id: str
    # None if the item is a `todo_write` call. Otherwise, the `todo/write` event after the item.
    event_location: TextLocation | None = None


class DeskTitle(NamedTuple):
    """The origin of a logged title that Desk wrote. See titles.py."""

    prefix: str  # names the turn at which a fork diverges; empty for another session
    is_generated: bool  # False for the name that a fork gets when it is created
    # The (id, display location) of each prompt that it was derived from, when it was logged.
    prompt_versions: tuple[tuple[str, TextLocation], ...]


class LogWarning(NamedTuple):
    """A warning about a log: an untranslated message id and its interpolation values."""

    template: str
    values: dict[str, object]


class TokenUsage(NamedTuple):
    requests: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class SlotRevision(NamedTuple):
    """The `node` that the surface slot `slot` held before a change."""

    slot: int
    node: SurfaceNode | None


class Request(FrozenStruct, frozen=True):
    """A model request that got a reply."""

    number: int
    seq: int  # of the reply's event
    location: TextLocation  # of the reply's event
    turn: int
    log_turn: int
    step: int
    time: float
    model: str
    route: Route | None
    header_location: TextLocation | None
    # The provider's counts, or 0 if it reported none. `input_tokens` includes `cached_tokens`.
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    kind_tokens: tuple[int, ...]  # uncalibrated estimates, in the order of TOKEN_KINDS
    # The lengths of the outline's collections when the request was sent.
    edit_count: int
    compaction_count: int
    item_count: int
    slot_count: int
    revision_count: int

    @property
    def token_count(self) -> int:
        return self.input_tokens or sum(self.kind_tokens)

    @property
    def calibration(self) -> float:
        return self.token_count / (sum(self.kind_tokens) or 1)

    @property
    def tokens_by_kind(self) -> dict[ItemKind, int]:
        calibration = self.calibration
        return {
            kind: round(token_count * calibration)
            for kind, token_count in zip(TOKEN_KINDS, self.kind_tokens, strict=True)
        }


@dataclass(slots=True)
class FoldState:
    """The fold's cursor: what it needs to interpret the next event of the log."""

    next_seq: int = 0
    log_turn: int = 0  # see `Item.log_turn`
    step: int = 0
    previous_event_type: str = ""
    turn_has_edit: bool = False
    is_in_fork_seed: bool = False  # the messages are copies that Desk wrote into a fork
    has_foreign_upload_marker: bool = False  # an upload marker has the id of another session
    pending_edit: PendingEdit | None = None
    # DSH's call id -> item id, for each tool call that has no result yet.
    open_call_item_ids: dict[str, str] = field(default_factory=dict)
    call_start_times: dict[str, float] = field(default_factory=dict)  # by DSH's call id
    # `ForkRecord.blocks` of the latest fork record. It is replaced, never mutated.
    fork_block_indexes: dict[str, list[int]] = field(default_factory=dict)

    def __copy__(self) -> FoldState:
        return replace(
            self,
            open_call_item_ids=self.open_call_item_ids.copy(),
            call_start_times=self.call_start_times.copy(),
        )


@dataclass(slots=True)
class SessionSettings:
    """The settings that are in effect after the last event."""

    cwd: str | None = None
    # (first turn that started in cwd, cwd) for each change of the working directory.
    cwd_changes: tuple[tuple[int, str], ...] = ()
    preset: str | None = None
    permission: str = ""
    is_plan_mode: bool = False
    route: Route | None = None
    request_header_location: TextLocation | None = None
    context_window: int = 0


@dataclass(slots=True)
class Outline:
    """The result of folding a log. It is not mutated afterwards, so threads need no lock."""

    header: Header
    settings: SessionSettings = field(default_factory=SessionSettings)
    fold_state: FoldState = field(default_factory=FoldState)

    # A cache key that changes whenever the log is folded from its start.
    generation: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)
    end_offset: int = 0  # offset after the last complete frame
    fingerprint: int = 0  # compute_fingerprint() at `end_offset`
    updated_at: float = 0  # time of the last message, in milliseconds

    corruption_warning: LogWarning | None = None
    unknown_event: str = ""  # the first event type that DSH would reject
    newer_feature: str = ""  # the first feature that needs a DSH newer than the runtime
    has_prompt_sections: bool = False  # the last system message attributes its text to sections

    items: dict[str, Item] = field(default_factory=dict)
    transcript_ids: list[str] = field(default_factory=list)  # item ids in transcript order
    # A replacement sets slots to None instead of removing them, so its cost is linear in its span.
    surface_slots: list[SurfaceNode | None] = field(default_factory=list)
    slot_index_by_seq: dict[int, int] = field(default_factory=dict)
    inbox: dict[str, tuple[InboxMessage, ...]] = field(default_factory=dict)

    turn_count: int = 0
    is_turn_open: bool = False
    inherited_event_count: int = 0  # events with a lower seq were copied from the parent

    edits: list[Edit] = field(default_factory=list)
    compactions: dict[str, Compaction] = field(default_factory=dict)  # by summary item id
    # Items that a plugin's record changed, and that have no equivalent native edit yet.
    unmigrated_item_ids: set[str] = field(default_factory=set)
    pin_records: tuple[PinRecord, ...] = ()  # see pins.py
    has_cited_calls: bool = False
    goal: Goal | None = None
    has_goal_changes: bool = False  # even if the goal is cleared
    todo_writes: list[TodoWrite] = field(default_factory=list)  # oldest first

    requests: list[Request] = field(default_factory=list)
    compaction_count: int = 0
    # The previous value of each changed item and slot, oldest first. history.py reverses them.
    revisions: list[Item | SlotRevision] = field(default_factory=list)

    logged_title: str | None = None
    title_event_count: int = 0
    is_fallback_title: bool = False  # DSH truncated the first prompt, for lack of a title model
    desk_title: DeskTitle | None = None  # set if Desk wrote `logged_title`
    subagent_label: str = ""  # from `subagent/descriptor`; cleared by a later title from the user

    fixed_tokens: int = 0  # tool definitions, and the system prompt of older formats
    live_tokens: int = 0  # sum of `token_count` over the items in the context
    kind_tokens: dict[ItemKind, int] = field(default_factory=dict)  # `live_tokens` by kind
    # The provider's token count for the last request, divided by Desk's estimate for it.
    calibration: float = 1.0
    # Keyed by (start of the half hour in milliseconds, model).
    token_usage: dict[tuple[int, str], TokenUsage] = field(default_factory=dict)

    def __copy__(self) -> Outline:
        """Return a copy that the fold can extend without mutating this outline."""
        return replace(
            self,
            settings=replace(self.settings),
            fold_state=copy(self.fold_state),
            items=self.items.copy(),
            transcript_ids=self.transcript_ids.copy(),
            surface_slots=self.surface_slots.copy(),
            slot_index_by_seq=self.slot_index_by_seq.copy(),
            inbox=self.inbox.copy(),
            edits=self.edits.copy(),
            todo_writes=self.todo_writes.copy(),
            compactions=self.compactions.copy(),
            unmigrated_item_ids=self.unmigrated_item_ids.copy(),
            token_usage=self.token_usage.copy(),
            requests=self.requests.copy(),
            revisions=self.revisions.copy(),
            kind_tokens=self.kind_tokens.copy(),
        )

    def iter_transcript(self) -> Iterator[Item]:
        return map(self.items.__getitem__, self.transcript_ids)

    def iter_prompts(self) -> Iterator[Item]:
        return (item for item in self.iter_transcript() if item.kind == "user")

    @property
    def first_prompt(self) -> Item | None:
        return next((item for item in self.iter_prompts() if not item.is_deleted), None)

    @property
    def is_desk_title_stale(self) -> bool:
        """Whether a prompt that `desk_title` was derived from has since been edited or deleted."""
        return self.desk_title is not None and any(
            not (item := self.items.get(item_id))  # a past request's outline lacks later prompts
            or item.is_deleted
            or item.display_location != location
            for item_id, location in self.desk_title.prompt_versions
        )

    def iter_own_prompts(self) -> Iterator[Item]:
        """Iterate over the undeleted prompts that were not inherited from a parent."""
        prompts = (item for item in self.iter_prompts() if not item.is_deleted)
        return (item for item in prompts if item.seq >= self.inherited_event_count)

    @property
    def title(self) -> str | None:
        """The logged title.

        A fallback title is recomputed if the first prompt was changed. Otherwise it would keep text
        that an edit removed from that prompt. So is a stale title of Desk's. Until a model names it,
        a fork is named after its first own prompt.
        """
        if desk_title := self.desk_title:
            is_stale = self.is_desk_title_stale
            if desk_title.is_generated and not is_stale:
                return self.logged_title
            own_prompt = next(self.iter_own_prompts(), None)
            if not (own_prompt or is_stale):
                return self.logged_title
            prompt = own_prompt or self.first_prompt
            return join_title(desk_title.prefix, truncate_title(prompt.label if prompt else ""))
        original_prompt = next(self.iter_prompts(), None) if self.is_fallback_title else None
        if not original_prompt or not (original_prompt.is_edited or original_prompt.is_deleted):
            return self.logged_title
        prompt = self.first_prompt
        return " ".join(prompt.label.split()[:TITLE_WORDS])[:TITLE_CHARS] if prompt else None

    @property
    def change_count(self) -> int:
        """The number of items and edits. No other event increases it."""
        return len(self.transcript_ids) + len(self.edits)

    def iter_surface(self) -> Iterator[SurfaceNode]:
        return filter(None, self.surface_slots)

    def iter_context(self) -> Iterator[Item]:
        """Iterate over the items of the next model request, in order."""
        items = (self.items[item_id] for node in self.iter_surface() for item_id in node.item_ids)
        return (item for item in items if not item.is_deleted)

    def get_item_index(self, item: Item) -> int:
        start = bisect_left(
            self.transcript_ids, item.seq, key=lambda item_id: self.items[item_id].seq
        )
        return self.transcript_ids.index(item.id, start)

    def get_turn_start_index(self, turn: int) -> int:
        """Return the index in `transcript_ids` of the first item in or after `turn`."""
        return bisect_left(self.transcript_ids, turn, key=lambda item_id: self.items[item_id].turn)

    def get_cwd_before(self, turn: int | None) -> str | None:
        """Return the working directory in which `turn` started; for None, the current one."""
        cwds = [
            cwd
            for first_turn, cwd in self.settings.cwd_changes
            if turn is None or first_turn <= turn
        ]
        return cwds[-1] if cwds else self.header.cwd

    def get_turn_items(self, first_turn: int, last_turn: int) -> list[Item]:
        item_ids = self.transcript_ids[
            self.get_turn_start_index(first_turn) : self.get_turn_start_index(last_turn + 1)
        ]
        return [self.items[item_id] for item_id in item_ids]

    def get_turn_range(self, items: list[Item]) -> tuple[int, int]:
        """Return the first and last turn of `items`. A summary has the turns that it replaces."""
        turns: list[int] = []
        for item in items:
            compaction = self.compactions.get(item.id)
            turns += (compaction.first_turn, compaction.last_turn) if compaction else (item.turn,)
        return min(turns), max(turns)

    def get_message_items(self, item: Item) -> list[Item]:
        """Return all items of the message that contains `item`."""
        start = bisect_left(
            self.transcript_ids, item.seq, key=lambda item_id: self.items[item_id].seq
        )
        end = bisect_left(
            self.transcript_ids, item.seq + 1, start, key=lambda item_id: self.items[item_id].seq
        )
        return [self.items[item_id] for item_id in self.transcript_ids[start:end]]

    def find_request(self, item: Item) -> Request | None:
        """Return the request that produced `item`, or None unless this log has one."""
        index = bisect_left(self.requests, item.seq, key=attrgetter("seq"))
        is_match = index < len(self.requests) and self.requests[index].seq == item.seq
        return self.requests[index] if is_match else None

    def is_cache_miss(self, request: Request) -> bool:
        """Return whether under half of what `request` could share with its predecessor was cached.

        False if neither reports a cached token, as with a provider that has no cache.
        """
        if request.number == 1:
            return False
        previous = self.requests[request.number - 2]
        shared_tokens = min(previous.input_tokens, request.input_tokens)
        has_cache = bool(previous.cached_tokens or request.cached_tokens)
        is_cacheable = has_cache and shared_tokens >= CACHE_MISS_MIN_TOKENS
        return is_cacheable and request.cached_tokens < shared_tokens / 2

    def get_active_edits(self) -> list[Edit]:
        """Return the edits that are not undone, ordered by when they were last applied."""
        edits_by_id = {edit.id: edit for edit in self.edits if edit.action == "edit"}
        active_edits: dict[str, Edit] = {}
        for edit in self.edits:
            edit_id = edit.target_edit_id or edit.id
            active_edits.pop(edit_id, None)
            if edit.action != "undo" and edit_id in edits_by_id:
                active_edits[edit_id] = edits_by_id[edit_id]
        return list(active_edits.values())

    @property
    def queued_prompts(self) -> list[InboxMessage]:
        return [entry for entries in self.inbox.values() for entry in entries if entry.is_prompt]

    def calibrate_tokens(self, token_count: int) -> int:
        return round(token_count * self.calibration)

    @property
    def context_tokens(self) -> int:
        return self.calibrate_tokens(self.fixed_tokens + self.live_tokens)

    @property
    def is_subagent(self) -> bool:
        return self.header.origin == "subagent"


def is_cited_tool(name: str) -> bool:
    """Return whether `name` is one of Cited's tools, with or without a prefix."""
    return "cited_" in name
