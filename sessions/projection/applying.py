"""Applies staged changes, in place or in a fork, and forks from a turn.

`digest` is the `StagedState.digest` of the displayed preview. None skips the check, for a caller
that displayed no preview.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from config.rpc import run_in_agent_process
from sessions.agent.errors import SessionBusyError
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.composer import drafts, preconditions
from sessions.editing.changes import Change
from sessions.editing.goal_redaction import has_match_in_goals
from sessions.editing.redactor import Redactor
from sessions.log.outline import Edit
from sessions.models import Session
from sessions.projection import edits, forks, redacting, rewinding, staged_rewinds, stored_secrets
from sessions.projection.rewind_plans import get_turn_prompt as get_turn_prompt
from sessions.projection.staged_state import check_digest, clear_staged, lock_staged


class AppliedChanges(NamedTuple):
    edit: Edit | None  # None if the removed texts were not in the model's context
    remaining_occurrences: list[redacting.Occurrence]  # of the removed texts


@dataclass(frozen=True, slots=True)
class TurnForkOptions:
    turn: int
    # How to handle the turn's prompt. An edited prompt is never dropped.
    prompt_action: Literal["drop", "draft", "send"] = "drop"
    text: str | None = None  # replaces the prompt's text, unless `item_id` names another item
    item_id: str | None = None
    includes_staged: bool = False
    digest: str | None = None
    file_choice: rewinding.FileChoice | None = None  # None leaves the files as they are


@run_in_agent_process
def apply_staged_changes(
    user: User, session: Session, digest: str | None, *, keep_draft: bool = False
) -> AppliedChanges:
    """With `keep_draft`, a rewind does not return its prompt to the composer."""
    with lock_staged(user, session) as staged:
        if error := preconditions.get_edit_error(user, session, staged.log.outline):
            raise error
        if run_manager.has_run(session):
            raise SessionBusyError
        if digest is not None:
            check_digest(staged, digest)
        versions, edit = staged.require_composition().versions, None
        rewind = staged_rewinds.build_staged_plan(user, session, staged)
        if rewind and keep_draft:
            rewind = replace(rewind, prompt_item_id="")
        has_changes = (
            versions
            or staged.range_changes
            or rewind
            or has_match_in_goals(staged.log, staged.secrets)
        )
        if has_changes or not (staged.secrets or staged.file_rows):
            revision = edits.get_revision(staged.log)
            edit = edits.apply_versions(
                user,
                session,
                lambda log: versions,
                revision,
                secrets=staged.secrets,
                range_changes=staged.range_changes,
                rewind=rewind,
            )
        remaining_occurrences = redacting.finish_redaction(user, session, staged.secrets)
        clear_staged(staged)
    return AppliedChanges(edit, remaining_occurrences)


@run_in_agent_process
def fork_staged_changes(user: User, session: Session, digest: str | None) -> Session:
    with lock_staged(user, session) as staged:
        if digest is not None:
            check_digest(staged, digest)
        changes = staged.require_composition().changes
        rewind = staged_rewinds.build_staged_plan(user, session, staged)
        options = forks.ForkOptions(changes=changes, secrets=staged.secrets)
        child = rewinding.fork_and_rewind(user, session, options, rewind)
        if rewind and (redactor := Redactor(staged.secrets)):  # the prompt is from the old log
            stored_secrets.redact_unsent_messages(user, child, staged.log, redactor)
        clear_staged(staged)
    return child


@run_in_agent_process
def fork_without_text(user: User, session: Session, text: str) -> Session:
    """Create a clean fork without `text` and the staged removals, which remain staged."""
    secret = redacting.validate_secret(text)
    with lock_staged(user, session) as staged:
        secrets = list(dict.fromkeys([*staged.secrets, secret]))
        return forks.fork_session(user, session, forks.ForkOptions(secrets=secrets))


@run_in_agent_process
def undo_in_fork(user: User, session: Session, edit_id: str) -> Session:
    edit = edits.find_edit(open_log(session), edit_id, is_active=True)
    return forks.fork_session(user, session, forks.ForkOptions(edit_to_undo=edit))


@run_in_agent_process
def fork_before_turn(user: User, session: Session, options: TurnForkOptions) -> Session:
    """Fork from before `options.turn`. Staged changes are kept, since later turns need them."""
    with lock_staged(user, session) as staged:
        log, prompt = staged.log, get_turn_prompt(staged.log, options.turn)
        if options.prompt_action == "send" and not prompt:
            raise DeskError(gettext_noop("That turn has no prompt to send again."))
        changes: list[Change] = []
        secrets: list[str] = []
        if options.includes_staged:
            if options.digest is not None:  # turns appended since then are not in this fork
                check_digest(staged, options.digest, check_revision=False)
            changes, secrets = staged.require_composition().changes, staged.secrets
        rewind = None
        if options.file_choice:
            rewind = rewinding.build_fork_plan(
                user, session, log, options.turn, options.file_choice
            )
        fork_options = forks.ForkOptions(options.turn, changes, secrets)
        child = rewinding.fork_and_rewind(user, session, fork_options, rewind)
    if prompt:
        text = logged_text = log.read_text(prompt)
        if options.text is not None and options.item_id in (None, prompt.id):
            text = options.text
        if options.prompt_action != "drop" or text != logged_text.replace("\r\n", "\n"):
            message = drafts.rebuild_draft_message(
                user, child, session, log, log.read_blocks(prompt), text
            )
            drafts.save_draft(user, child, message)
            if redactor := Redactor(secrets):  # the draft and its snapshots come from the old log
                stored_secrets.redact_unsent_messages(user, child, log, redactor)
                stored_secrets.redact_derived_copies(user, session, log, redactor)
    return child
