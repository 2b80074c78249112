"""Proposes the least harmful changes that fit a context into a token budget, with no model call.

The passes run in order of harm, and each stops once the budget is met. Token counts are
uncalibrated, except in `TrimProposal`.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

from sessions.editing.changes import (
    Change,
    build_digest_change,
    get_target_item,
    get_target_text,
    is_item_retained,
)
from sessions.editing.composition import Composition
from sessions.editing.plan import build_plan, estimate_version_tokens
from sessions.editing.stale_reads import WRITE_TOOLS, find_stale_reads
from sessions.editing.trim_scope import Step, find_trim_scope, is_citation_source
from sessions.editing.trim_texts import (
    DigestCall,
    build_digest_text,
    build_omission_text,
    trim_arguments,
)
from sessions.editing.trimming import MIN_TRIMMED_CHARS, trim_text
from sessions.log.measure import build_label, estimate_tokens
from sessions.log.outline import RANK_NOT_SENT, Item
from sessions.log.pins import get_pinned_item_ids
from sessions.log.reader import Log

TrimReason = Literal["duplicate", "superseded", "failed", "output", "arguments", "steps"]
TRIM_REASONS: tuple[TrimReason, ...] = get_args(TrimReason)

MIN_SAVED_TOKENS = 20  # of one cut
MAX_DIGEST_STEPS = 25
MAX_REPLAYED_MESSAGES = 100  # above this, steps are removed instead of their arguments
MAX_LINES_PER_REASON = 50
NO_CHANGES = Composition([], {})


class Cut(NamedTuple):
    reason: TrimReason
    change: Change
    item: Item  # the first one that it changes
    subject: str  # the file or command; "" for steps
    saved_token_count: int
    step_count: int = 0


@dataclass(frozen=True, slots=True)
class TrimLine:
    """Cuts that are selected together. No two lines change the same item."""

    cuts: list[Cut]
    saved_token_count: int  # calibrated
    is_remainder: bool = False  # it combines the lines beyond `MAX_LINES_PER_REASON`

    @property
    def id(self) -> str:
        return self.cuts[0].change.item_id

    @property
    def reason(self) -> TrimReason:
        return self.cuts[0].reason

    @property
    def item_count(self) -> int:
        """The number of results, calls or steps."""
        return sum(cut.step_count or 1 for cut in self.cuts)


@dataclass(frozen=True, slots=True)
class TrimProposal:
    max_tokens: int
    tokens_before: int
    tokens_after: int  # the smallest size possible, if it exceeds `max_tokens`
    lines: list[TrimLine]

    @property
    def is_within_budget(self) -> bool:
        return self.tokens_after <= self.max_tokens

    @property
    def changes(self) -> list[Change]:
        return [cut.change for line in self.lines for cut in line.cuts]


def propose_trim(log: Log, max_tokens: int, staged: Composition = NO_CHANGES) -> TrimProposal:
    return TrimPlanner(log, staged).build_proposal(max_tokens)


class TrimPlanner:
    """Analyzes the context after `staged` once, for any number of proposals."""

    def __init__(self, log: Log, staged: Composition) -> None:
        outline = log.outline
        self.log, self.versions = log, staged.versions
        self.items, self.initial_token_count = _list_staged_context(log, staged)
        self.stale_reads = find_stale_reads(log, self.versions)
        duplicate_ids = {
            item_id for item_id, read in self.stale_reads.items() if read.reason == "duplicate"
        }
        self.scope = find_trim_scope(
            outline, self.items, get_pinned_item_ids(outline), duplicate_ids
        )

    def build_proposal(self, max_tokens: int) -> TrimProposal:
        """Return the changes that fit the next request into `max_tokens`, or make it smallest."""
        self.max_tokens, self.token_count = max_tokens, self.initial_token_count
        self.cuts: dict[str, Cut] = {}  # by the id of the changed item
        self._run_passes()
        calibrate_tokens = self.log.outline.calibrate_tokens
        return TrimProposal(
            max_tokens,
            calibrate_tokens(self.initial_token_count),
            calibrate_tokens(self.token_count - self._count_dropped_update_tokens()),
            _group_lines(self.log, self.cuts.values()),
        )

    def _run_passes(self) -> None:
        outputs = self.scope.outputs
        stale_outputs = [(i, read) for i in outputs if (read := self.stale_reads.get(i.id))]
        # These lose no information, so the latest go first: that keeps the longest cached prefix.
        for reason in ("duplicate", "superseded"):
            self._add_cuts(
                self._build_omission(item)
                for item, read in reversed(stale_outputs)
                if read.reason == reason and read.is_replaced
            )
        self._add_cuts(self._build_omission(i) for i, read in stale_outputs if not read.is_replaced)
        other_outputs = [item for item in outputs if item.id not in self.stale_reads]
        omissions = [self._build_omission(item) for item in other_outputs]
        if self._can_meet_budget(omissions):  # otherwise no excerpt would remain
            self._add_cuts(self._build_excerpt(item) for item in other_outputs if item.has_failed)
            self._add_cuts(self._build_excerpt(i) for i in other_outputs if not i.has_failed)
        self._add_cuts(omissions)
        if self._is_within_budget():
            return

        # Changing a call replays all later messages, so the latest go first. If steps must be
        # removed anyway, that needs no replay.
        replayable_ids = self._list_replayable_ids()
        argument_cuts = [
            self._build_argument_cut(call)
            for call in reversed(self.scope.calls)
            if call.id in replayable_ids
        ]
        if self._can_meet_budget(argument_cuts):
            return self._add_cuts(argument_cuts)
        removed_ids = set[str]()
        for run in self.scope.runs:
            for steps in batched(run, MAX_DIGEST_STEPS, strict=False):
                if not self._is_within_budget():
                    removed_ids.update(self._add_digest(steps))
        self._add_cuts(cut for cut in argument_cuts if cut and cut.item.id not in removed_ids)

    def _count_dropped_update_tokens(self) -> int:
        """Return the size of the prompt updates that the cuts hide. DSH logs the last one again."""
        ranks = [c.item.rank for c in self.cuts.values() if c.reason in ("arguments", "steps")]
        first_rank = min(ranks, default=math.inf)
        updates = [
            item
            for item in self.items
            if item.kind == "system" and item.name == "system-prompt" and item.rank > first_rank
        ]
        return sum(update.token_count for update in updates[:-1])

    def _is_within_budget(self, saved_token_count: int = 0) -> bool:
        token_count = self.token_count - saved_token_count
        return self.log.outline.calibrate_tokens(token_count) <= self.max_tokens

    def _get_extra_saving(self, cut: Cut) -> int:
        """Return what `cut` saves beyond the cut of the same item that it would replace."""
        previous_cut = self.cuts.get(cut.change.item_id)
        return cut.saved_token_count - (previous_cut.saved_token_count if previous_cut else 0)

    def _can_meet_budget(self, cuts: Iterable[Cut | None]) -> bool:
        return self._is_within_budget(sum(self._get_extra_saving(cut) for cut in cuts if cut))

    def _add_cuts(self, cuts: Iterable[Cut | None]) -> None:
        """Add `cuts` in order until the budget is met."""
        if self._is_within_budget():
            return
        selected_cuts, saved_token_count = [], 0
        for cut in cuts:
            if cut and (saving := self._get_extra_saving(cut)) > 0:
                selected_cuts.append((cut, saving))
                saved_token_count += saving
                if self._is_within_budget(saved_token_count):
                    break
        # The last cut may make others unnecessary. Skipping the earliest extends the cached prefix.
        for cut, saving in sorted(selected_cuts, key=lambda entry: entry[0].item.rank):
            if self._is_within_budget(saved_token_count - saving):
                saved_token_count -= saving
            else:
                self.cuts[cut.change.item_id] = cut
        self.token_count -= saved_token_count

    def _add_digest(self, steps: Sequence[Step]) -> list[str]:
        """Replace the fewest leading `steps` that meet the budget. Return their items' ids."""
        items: list[Item] = []
        remaining_token_count = 0  # of `items`, after their own cuts
        for step_count, step in enumerate(steps, 1):
            items += step.items
            for item in step.items:
                cut = self.cuts.get(item.id)
                remaining_token_count += item.token_count - (cut.saved_token_count if cut else 0)
            if step_count < len(steps) and not self._is_within_budget(remaining_token_count):
                continue
            text = build_digest_text(step_count, list(self._iter_digest_calls(items)))
            saving = remaining_token_count - estimate_tokens(text)
            if self._is_within_budget(saving):
                break
        results = [item for item in reversed(items) if item.kind == "tool_result"]
        if saving <= 0 or not results:
            return []
        for item in items:
            self.cuts.pop(item.id, None)
        # The digest overwrites one result, so prefer one that no citation or diff is read from.
        result = min(results, key=lambda item: (is_citation_source(item), item.name in WRITE_TOOLS))
        change = build_digest_change(result, text, items)
        total_saving = sum(item.token_count for item in items) - estimate_tokens(text)
        self.cuts[change.item_id] = Cut("steps", change, items[0], "", total_saving, step_count)
        self.token_count -= saving
        return [item.id for item in items]

    def _iter_digest_calls(self, items: list[Item]) -> Iterator[DigestCall]:
        failed_call_ids = {item.paired_item_id for item in items if item.has_failed}
        for item in items:
            if item.kind == "tool_call":
                yield DigestCall(item.name, self._get_subject(item), item.id in failed_call_ids)

    def _list_replayable_ids(self) -> set[str]:
        seqs = sorted({item.seq for item in self.items})[-MAX_REPLAYED_MESSAGES:]
        return {item.id for item in self.items if item.seq >= seqs[0]}

    def _build_omission(self, item: Item) -> Cut | None:
        if item.kind != "tool_result":  # nothing else identifies it, so it keeps an excerpt
            return self._build_excerpt(item)
        text = build_omission_text(item, self._get_reason(item))
        return self._build_cut(self._get_reason(item), item, Change(item.id, "omit", text), text)

    def _build_excerpt(self, item: Item) -> Cut | None:
        if item.images:
            return self._build_omission(item) if item.kind == "tool_result" else None
        if item.char_count <= MIN_TRIMMED_CHARS and item.id not in self.versions:
            return None
        text = trim_text(item, get_target_text(self.log, item, self.versions))
        return self._build_cut(self._get_reason(item), item, Change(item.id, "trim"), text)

    def _build_argument_cut(self, call: Item) -> Cut | None:
        if call.char_count <= MIN_TRIMMED_CHARS and call.id not in self.versions:
            return None
        text = trim_arguments(call, get_target_text(self.log, call, self.versions))
        return self._build_cut("arguments", call, Change(call.id, "omit", text), text)

    def _build_cut(self, reason: TrimReason, item: Item, change: Change, text: str) -> Cut | None:
        saving = item.token_count - estimate_tokens(text)
        if saving < MIN_SAVED_TOKENS:
            return None
        call = (
            self.log.outline.items.get(item.paired_item_id) if item.kind == "tool_result" else None
        )
        return Cut(reason, change, item, self._get_subject(call or item), saving)

    def _get_reason(self, output: Item) -> TrimReason:
        if stale_read := self.stale_reads.get(output.id):
            return stale_read.reason
        return "failed" if output.has_failed else "output"

    def _get_subject(self, item: Item) -> str:
        version = self.versions.get(item.id)
        return build_label(item.kind, version.text, item.name) if version else item.label


def _list_staged_context(log: Log, staged: Composition) -> tuple[list[Item], int]:
    """Return the context's items after `staged`, with their new sizes, and the request's size.

    The items of a staged summary's range are not listed, nor those of a staged uncompaction.
    """
    outline, versions = log.outline, staged.versions
    plan = build_plan(outline, versions, staged.range_changes)
    summarized_ranks = [
        range(log.get_item(c.item_id).rank, log.get_item(c.last_item_id or c.item_id).rank + 1)
        for c in staged.range_changes
    ]
    items = []
    for item in outline.items.values():
        if item.rank == RANK_NOT_SENT or item.summary_id or not is_item_retained(item, versions):
            continue
        if any(item.rank in ranks for ranks in summarized_ranks):
            continue
        if version := versions.get(item.id):
            item = get_target_item(outline, item, versions)._replace(
                token_count=estimate_version_tokens(version)
            )
        items.append(item)
    items.sort(key=attrgetter("rank", "seq"))
    return items, outline.fixed_tokens + outline.live_tokens - plan.saved_token_count


def _group_lines(log: Log, cuts: Iterable[Cut]) -> list[TrimLine]:
    """Return a line for each digest, and for each subject within any other reason."""

    def build_line(cuts: list[Cut], *, is_remainder: bool = False) -> TrimLine:
        saving = log.outline.calibrate_tokens(sum(cut.saved_token_count for cut in cuts))
        return TrimLine(cuts, saving, is_remainder)

    groups: dict[TrimReason, dict[object, list[Cut]]] = defaultdict(lambda: defaultdict(list))
    for cut in sorted(cuts, key=lambda cut: cut.item.rank):
        key = cut.change.item_id if cut.reason == "steps" else (cut.item.name, cut.subject)
        groups[cut.reason][key].append(cut)
    lines: list[TrimLine] = []
    for reason in TRIM_REASONS:
        reason_lines = [build_line(group) for group in groups[reason].values()]
        if reason != "steps":
            reason_lines.sort(key=attrgetter("saved_token_count"), reverse=True)
        if len(reason_lines) > MAX_LINES_PER_REASON:
            remainder = [c for line in reason_lines[MAX_LINES_PER_REASON - 1 :] for c in line.cuts]
            reason_lines[MAX_LINES_PER_REASON - 1 :] = [build_line(remainder, is_remainder=True)]
        lines += reason_lines
    return lines
