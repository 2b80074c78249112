"""Groups a context into steps, and decides which of them a trim may change."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import groupby

from sessions.log.outline import Item, Outline, is_cited_tool

MIN_LATEST_STEPS = 3  # typically the final answer and the two steps before it
MAX_LATEST_STEPS = 6
LATEST_STEP_TOKENS = 3000  # more than the minimum is retained only within this total

# Their results are instructions, or the user's own answers and approvals.
INSTRUCTION_TOOLS = frozenset(["skill", "ask_user_question", "exit_plan_mode"])
INSTRUCTION_FILE = re.compile(r"(?:^|[/\\])(?:AGENTS|CLAUDE|SKILL)(?:\.local)?\.md$", re.IGNORECASE)
# The sources of injected context that is the output of a subagent or a background job.
OUTPUT_SOURCE = re.compile(r"subagent-settled|subagent-report|(?:plugin:)?tool-jobs")


@dataclass(slots=True)
class Step:
    """A reply and its tool results."""

    reply_items: list[Item]
    run_index: int  # equal for steps that no prompt, summary or turn boundary separates
    results: list[Item] = field(default_factory=list)
    is_removable: bool = True

    @property
    def items(self) -> list[Item]:
        return [*self.reply_items, *self.results]

    @property
    def calls(self) -> list[Item]:
        return [item for item in self.reply_items if item.kind == "tool_call"]


@dataclass(frozen=True, slots=True)
class TrimScope:
    """What a trim may change. Each list is in context order."""

    outputs: list[Item]
    calls: list[Item]
    runs: list[list[Step]]  # of adjacent steps that a digest may replace


def find_trim_scope(
    outline: Outline, items: list[Item], pinned_ids: Collection[str], duplicate_ids: Collection[str]
) -> TrimScope:
    """Return the scope in the context `items`. A duplicate of loaded instructions is within it."""
    steps = _group_steps(items)
    retained_ids = set(pinned_ids)
    retained_ids.update(item.id for step in _select_latest_steps(steps) for item in step.items)
    calls = [call for step in steps for call in step.calls]
    # DSH resets the to-do list at each turn, so only that of the last turn is current.
    todo_calls = [c for c in calls if c.name == "todo_write" and c.turn == outline.turn_count]
    for call in [*filter(_is_instruction_call, calls), *todo_calls[-1:]]:
        if call.paired_item_id not in duplicate_ids:
            retained_ids.update((call.id, call.paired_item_id))

    # If a turn was interrupted, its last text is in a step with tool calls.
    answer_ids = {item.turn: item.id for item in items if item.kind == "assistant"}.values()
    required_ids = retained_ids.union(answer_ids)
    for step in steps:
        # A reply that was stopped or truncated while thinking has no text and no call.
        is_only_reasoning = all(item.kind == "reasoning" for item in step.reply_items)
        step.is_removable = bool(step.results or is_only_reasoning) and required_ids.isdisjoint(
            item.id for item in step.items
        )
    return TrimScope(
        outputs=[item for item in items if _is_output(item) and item.id not in retained_ids],
        calls=[call for call in calls if call.id not in retained_ids],
        runs=_group_runs(steps),
    )


def _group_steps(items: Iterable[Item]) -> list[Step]:
    steps: list[Step] = []
    steps_by_call_id: dict[str, Step] = {}
    run_index = 0
    for item in items:
        if item.is_reply_block:
            previous_item = steps[-1].reply_items[0] if steps else None
            if previous_item and previous_item.turn != item.turn:
                run_index += 1
            if not previous_item or previous_item.seq != item.seq:
                steps.append(Step([], run_index))
            steps[-1].reply_items.append(item)
            steps_by_call_id[item.id] = steps[-1]
        elif item.kind == "tool_result" and item.paired_item_id in steps_by_call_id:
            steps_by_call_id[item.paired_item_id].results.append(item)
        elif item.kind in ("user", "summary") or item.is_digest:
            run_index += 1
    return steps


def _select_latest_steps(steps: list[Step]) -> list[Step]:
    latest_steps = steps[-MAX_LATEST_STEPS:]
    while (
        len(latest_steps) > MIN_LATEST_STEPS
        and sum(item.token_count for step in latest_steps for item in step.items)
        > LATEST_STEP_TOKENS
    ):
        del latest_steps[0]
    return latest_steps


def _group_runs(steps: list[Step]) -> list[list[Step]]:
    groups = groupby(steps, lambda step: (step.is_removable, step.run_index))
    return [list(run) for (is_removable, _), run in groups if is_removable]


def _is_instruction_call(call: Item) -> bool:
    return call.name in INSTRUCTION_TOOLS or (
        call.name == "read" and bool(INSTRUCTION_FILE.search(call.label))
    )


def is_citation_source(result: Item) -> bool:
    """Return whether `[n]` in a reply is resolved from `result`, even once it is deleted."""
    return is_cited_tool(result.name)


def _is_output(item: Item) -> bool:
    if item.kind == "tool_result":
        return not is_citation_source(item)
    return item.kind == "context" and bool(OUTPUT_SOURCE.fullmatch(item.name))
