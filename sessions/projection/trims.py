"""Proposes, stages and applies a trim to a token budget."""

from collections.abc import Collection
from typing import NamedTuple

from config.accounts.models import User
from config.core.errors import ConflictError, DeskError, gettext_noop
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.editing.trim_proposal import TrimPlanner, TrimProposal, propose_trim
from sessions.models import Session
from sessions.projection import edits, staging
from sessions.projection.staged_state import load_staged, lock_staged

DEFAULT_BUDGET_SHARE = 0.5  # of the current size


class BudgetTooSmallError(DeskError):
    def __init__(self, proposal: TrimProposal) -> None:
        super().__init__(
            gettext_noop(
                "The smallest size possible is %(smallest)s tokens, which exceeds the budget of "
                "%(budget)s. Prompts, final answers, pins, instructions and the latest steps are "
                "never trimmed; summarize turns to save more."
            ),
            smallest=proposal.tokens_after,
            budget=proposal.max_tokens,
        )


class StaleProposalError(ConflictError):
    def __init__(self) -> None:
        super().__init__(
            gettext_noop("The context has changed since this proposal. Review the new one.")
        )


class TrimOffer(NamedTuple):
    proposal: TrimProposal
    smallest_token_count: int
    digest: str  # of the staged state that `proposal` builds on


def build_trim_offer(user: User, session: Session, max_tokens: int | None) -> TrimOffer:
    """Return a proposal on top of the user's staged changes.

    `max_tokens` defaults to half of the current size or of the context window, whichever is less.
    """
    staged = load_staged(user, session, open_log(session))
    planner = TrimPlanner(staged.log, staged.require_composition())
    smallest = planner.build_proposal(0)
    if max_tokens is None:
        window = staged.log.outline.settings.context_window or smallest.tokens_before
        default_budget = int(min(smallest.tokens_before, window) * DEFAULT_BUDGET_SHARE)
        max_tokens = max(round(default_budget, -3), smallest.tokens_after)
    return TrimOffer(planner.build_proposal(max_tokens), smallest.tokens_after, staged.digest)


def stage_trim(
    user: User, session: Session, max_tokens: int, line_ids: Collection[str], digest: str
) -> None:
    """Stage the lines `line_ids` of the proposal that was offered with `digest`."""
    if not line_ids:
        raise DeskError(gettext_noop("Select at least one line of the proposal."))
    with lock_staged(user, session) as staged:
        if digest != staged.digest:
            raise StaleProposalError
        proposal = propose_trim(staged.log, max_tokens, staged.require_composition())
        lines = [line for line in proposal.lines if line.id in line_ids]
        if len(lines) != len(set(line_ids)):
            raise StaleProposalError
        changes = (cut.change for line in lines for cut in line.cuts)
        staging.add_changes(user, session, staged, changes)


def trim_session(
    user: User, session: Session, max_tokens: int, *, dry_run: bool = False
) -> TrimProposal:
    """Fit the context into `max_tokens` as one edit. Staged changes are neither used nor changed."""
    with run_manager.get_lock(session):
        log = open_log(session)
        proposal = propose_trim(log, max_tokens)
        if not proposal.is_within_budget:
            raise BudgetTooSmallError(proposal)
        if proposal.lines and not dry_run:
            edits.apply_changes(user, session, proposal.changes, edits.get_revision(log))
    return proposal
