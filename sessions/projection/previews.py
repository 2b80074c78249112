"""Computes what applying the staged changes would do."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from rapidfuzz.distance import Indel, Postfix, Prefix

from config.accounts.models import User
from config.core.errors import DeskError
from config.core.text import sanitize_text
from config.database import start_database_thread
from config.rpc import try_in_agent_process
from config.server.roles import ProcessRole, get_process_role
from sessions import permissions
from sessions.catalog.logs import open_log
from sessions.composer import preconditions
from sessions.editing.changes import RANGE_ACTIONS, TRIM_ACTIONS, ItemVersion
from sessions.editing.goal_redaction import has_match_in_goals
from sessions.editing.occurrences import Location
from sessions.editing.pin_messages import estimate_pin_message_tokens, find_pins_displaced_by_plan
from sessions.editing.plan import EditPlan, build_plan, estimate_version_tokens
from sessions.editing.redactor import Redactor
from sessions.log.outline import Item
from sessions.log.pin_records import Pin
from sessions.markdown.diff import render_prose_diff
from sessions.models import Price, Session
from sessions.projection import edits, redacting, stored_secrets
from sessions.projection.staged_state import StagedRow, StagedState, load_staged
from sessions.usage.prices import get_price

LONG_REPLAY_MESSAGES = 50  # above this, DSH's UI would show too many duplicates: prefer a fork
DIFFED_CHARS = 200_000
DIFF_CONTEXT_CHARS = 60
EXCERPT_CHARS = 300
MAX_OPEN_DIFFS = 3  # with more entries, every diff is folded


class PreviewEntry(NamedTuple):
    item: Item
    rows: list[StagedRow]  # empty if only a removal or another item's change affects `item`
    diff_html: str
    action: str  # "deleted", "restored", "trimmed", "redacted", "reverted", "edited" or ""
    old_token_count: int  # calibrated
    new_token_count: int
    digested_items: Sequence[Item] = ()  # deleted for the digest that `item` holds


@dataclass(frozen=True, slots=True)
class Preview:
    entries: list[PreviewEntry]
    omitted_count: int
    plan: EditPlan | None
    error: DeskError | None  # prevents applying in place; a fork may still be possible
    can_apply_in_place: bool = False
    stored_copies: Sequence[redacting.Occurrence] = ()  # which applying in place also redacts
    displaced_pins: Sequence[Pin] = ()  # which get a pin message, so they stay in the context
    saved_token_count: int = 0
    context_token_count: int = 0  # after the changes
    uncached_token_count: int = 0
    price: Price | None = None

    @property
    def added_token_count(self) -> int:
        return max(0, -self.saved_token_count)

    @property
    def are_diffs_open(self) -> bool:
        return len(self.entries) + self.omitted_count <= MAX_OPEN_DIFFS

    @property
    def replayed_count(self) -> int:
        return len(self.plan.replayed_messages) if self.plan else 0

    @property
    def prefers_fork(self) -> bool:
        return not self.plan or bool(self.error) or self.replayed_count > LONG_REPLAY_MESSAGES

    @property
    def cache_cost(self) -> float:
        """The extra cost of the next request for the tokens that lose the provider's cache."""
        price = self.price
        return (
            self.uncached_token_count * (price.cache_miss - price.cache_hit) / 1e6 if price else 0
        )

    @property
    def break_even_request_count(self) -> int | None:
        saving_per_request = (
            self.saved_token_count * self.price.cache_hit / 1e6 if self.price else 0
        )
        return (
            max(1, round(self.cache_cost / saving_per_request)) if saving_per_request > 0 else None
        )


@try_in_agent_process(fallback=lambda: None)
def _prevalidate_in_agent_process(user: User, session: Session) -> None:
    """Build the staged plan again in a background thread, since a plan is not serializable."""

    def prevalidate_staged() -> None:
        with suppress(DeskError):
            staged = load_staged(user, session, open_log(session))
            if (plan := build_staged_plan(staged)) and not isinstance(plan, DeskError):
                edits.prevalidate_plan(user, session, staged.log, plan)

    start_database_thread(prevalidate_staged)


def start_prevalidation(
    user: User, session: Session, staged: StagedState, preview: Preview
) -> None:
    """Validate the plan of `preview` in the background, so that applying it is fast."""
    if preview.plan and not preview.error:
        if get_process_role() == ProcessRole.WEB:
            _prevalidate_in_agent_process(user, session)
        else:
            edits.prevalidate_plan(user, session, staged.log, preview.plan)


def build_preview(user: User, session: Session, staged: StagedState, max_entries: int) -> Preview:
    outline = staged.log.outline
    entries, omitted_count = _build_entries(staged, max_entries)
    plan = build_staged_plan(staged)
    if isinstance(plan, DeskError):
        return Preview(entries, omitted_count, None, plan)
    error = preconditions.get_edit_error(user, session, outline)
    # A title, a draft or a goal can hold a secret that no message in the context does.
    redactor = Redactor(staged.secrets)
    locations = list(
        stored_secrets.find_in_stores(user, session, staged.log, redactor) if redactor else ()
    )
    if has_match_in_goals(staged.log, staged.secrets):
        locations.append(Location("goal"))
    is_owner = permissions.is_owner(user, session)
    stored_copies = redacting.describe_locations(
        (location for location in locations if is_owner or location.kind != "title"), redactor
    )
    displaced_pins = find_pins_displaced_by_plan(staged.log, plan)
    saved_token_count = count_saved_tokens(plan, displaced_pins)
    uncached_token_count = max(0, outline.live_tokens - saved_token_count - plan.cached_token_count)
    return Preview(
        entries,
        omitted_count,
        plan,
        error,
        can_apply_in_place=bool(plan or stored_copies or staged.file_rows) and not error,
        stored_copies=stored_copies,
        displaced_pins=[] if staged.secrets else displaced_pins,
        saved_token_count=outline.calibrate_tokens(saved_token_count),
        context_token_count=outline.context_tokens - outline.calibrate_tokens(saved_token_count),
        uncached_token_count=outline.calibrate_tokens(uncached_token_count),
        price=get_price(outline.settings.route.model) if outline.settings.route else None,
    )


def build_staged_plan(staged: StagedState) -> EditPlan | DeskError:
    """Return the plan that applies `staged` in place, or the error that prevents one."""
    try:
        composition = staged.require_composition()
        return build_plan(staged.log.outline, composition.versions, composition.range_changes)
    except DeskError as error:
        return error


def count_saved_tokens(plan: EditPlan, displaced_pins: Sequence[Pin]) -> int:
    """Return the uncalibrated decrease of each request. It is negative if the context grows."""
    return plan.saved_token_count - estimate_pin_message_tokens(displaced_pins)


def render_trim_diff(old_text: str, new_text: str) -> str:
    """Return the diff by whole lines, as escaped HTML. Long removed and unchanged runs are elided.

    A diff by words would match the words of the trim's marker with those of the removed lines.
    """
    old_lines, new_lines = old_text.splitlines(keepends=True), new_text.splitlines(keepends=True)
    parts: list[str] = []
    margin, old_index, new_index = 2 * DIFF_CONTEXT_CHARS, 0, 0
    for block in Indel.opcodes(old_lines, new_lines).as_matching_blocks():
        removed_text = "".join(old_lines[old_index : block.a])
        added_text = "".join(new_lines[new_index : block.b])
        old_index, new_index = block.a + block.size, block.b + block.size
        unchanged_text = "".join(old_lines[block.a : old_index])
        parts += (
            removed_text and f"<del>{escape(_elide_middle(removed_text, margin))}</del>",
            added_text and f"<ins>{escape(_elide_middle(added_text))}</ins>",
            escape(_elide_middle(unchanged_text, margin)),
        )
    return sanitize_text("".join(parts))


def render_diff(old_text: str, new_text: str) -> str:
    """Return the diff as escaped HTML. `DIFFED_CHARS` limits only the range that differs."""
    if not old_text or not new_text:  # a deleted or restored message is shown as an excerpt
        text = old_text or new_text
        excerpt = text if len(text) <= EXCERPT_CHARS else f"{text[:EXCERPT_CHARS]}…"
        return render_prose_diff(
            old_text and sanitize_text(excerpt), new_text and sanitize_text(excerpt)
        )
    margin = 2 * DIFF_CONTEXT_CHARS
    start = max(0, Prefix.similarity(old_text, new_text) - margin)
    old_text, new_text = old_text[start:], new_text[start:]
    if len(old_text) > DIFFED_CHARS or len(new_text) > DIFFED_CHARS:
        suffix_length = max(0, Postfix.similarity(old_text, new_text) - margin)
        old_text, new_text = (
            _elide_middle(text[: len(text) - suffix_length]) for text in (old_text, new_text)
        )
    return render_prose_diff(sanitize_text(old_text), sanitize_text(new_text), DIFF_CONTEXT_CHARS)


def _elide_middle(text: str, max_chars: int = DIFFED_CHARS) -> str:
    half_limit = max_chars // 2
    return text if len(text) <= max_chars else f"{text[:half_limit]}…{text[-half_limit:]}"


def _build_entries(staged: StagedState, max_entries: int) -> tuple[list[PreviewEntry], int]:
    log, versions = staged.log, staged.versions
    rows_by_item: dict[str, list[StagedRow]] = defaultdict(list)
    for row in staged.rows:
        if row.item_id in log.outline.items and row.action not in RANGE_ACTIONS:
            rows_by_item[row.item_id].append(row)
    digested_ids = {item.id for items in staged.digested_items.values() for item in items}
    item_ids = (versions.keys() | rows_by_item.keys()) - digested_ids
    items = [log.outline.items[item_id] for item_id in item_ids]
    items.sort(key=lambda item: (item.seq, item.block_index))
    entries = []
    for item in items[:max_entries]:
        version, rows = versions.get(item.id), rows_by_item[item.id]
        digested_items = staged.digested_items.get(item.id, ())
        is_new_text = item.is_deleted or digested_items
        old_text = "" if is_new_text else log.read_text(item, item.context_location)
        action = _classify_change(item, version, rows)
        render = render_trim_diff if action == "trimmed" else render_diff
        diff_html = render(old_text, version.text) if version else ""
        old_count = item.token_count if item.is_in_context else 0
        new_count = old_count
        if version and not version.is_compacted:
            new_count = estimate_version_tokens(version)
        old_count += sum(digested_item.token_count for digested_item in digested_items)
        old_count, new_count = map(log.outline.calibrate_tokens, (old_count, new_count))
        entries.append(
            PreviewEntry(item, rows, diff_html, action, old_count, new_count, digested_items)
        )
    return entries, len(items) - len(entries)


def _classify_change(item: Item, version: ItemVersion | None, rows: list[StagedRow]) -> str:
    """Return the value of `PreviewEntry.action`; "" if `rows` have no effect on `item`."""
    if version is None:
        return ""
    if version.blocks is None:
        return "deleted"
    if item.is_deleted:
        return "restored"
    if not rows:
        return "redacted"
    if rows[-1].action in TRIM_ACTIONS:
        return "trimmed"
    return "reverted" if rows[-1].action == "revert" else "edited"
