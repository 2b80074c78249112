"""Summarizes a user's staged changes for the bar above the composer."""

from typing import NamedTuple

from config.accounts.models import User
from config.core.errors import DeskError
from sessions.composer import preconditions
from sessions.editing.pin_messages import find_pins_displaced_by_plan
from sessions.formatting import format_count
from sessions.models import Session
from sessions.projection import previews
from sessions.projection.staged_state import StagedState


class StagedSummary(NamedTuple):
    key: str  # see `get_staged_key`
    change_count: int = 0
    file_count: int = 0  # of the workspace files that Apply restores
    token_delta: str = ""  # see `format_token_delta`
    digest: str = ""
    can_apply_in_place: bool = False
    has_removals: bool = False


def format_token_delta(token_delta: int) -> str:
    """Return `token_delta` with its sign, such as "−61k", or "" if it is 0."""
    sign = "+" if token_delta > 0 else "−"
    return f"{sign}{format_count(abs(token_delta))}" if token_delta else ""


def get_staged_key(staged: StagedState) -> str:
    """Return a value that differs whenever a row of `staged` is added or deleted."""
    pk_lists = [row.pk for row in staged.rows], [removal.pk for removal in staged.removals]
    return ".".join(f"{len(pks)}-{max(pks, default=0)}" for pks in pk_lists)


def build_staged_summary(user: User, session: Session, staged: StagedState) -> StagedSummary:
    if not staged:
        return StagedSummary(get_staged_key(staged))
    outline, plan = staged.log.outline, previews.build_staged_plan(staged)
    saved_token_count, can_apply_in_place = 0, False
    if not isinstance(plan, DeskError):
        displaced_pins = find_pins_displaced_by_plan(staged.log, plan)
        saved_token_count = previews.count_saved_tokens(plan, displaced_pins)
        can_apply_in_place = not preconditions.get_edit_error(user, session, outline)
    return StagedSummary(
        get_staged_key(staged),
        change_count=len(staged),
        file_count=len(staged.file_rows),
        token_delta=format_token_delta(-outline.calibrate_tokens(saved_token_count)),
        digest=staged.digest,
        can_apply_in_place=can_apply_in_place,
        has_removals=bool(staged.removals),
    )
