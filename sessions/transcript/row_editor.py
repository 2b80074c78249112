"""Build the editor that opens in a row, and stage the removal of a row or a group."""

from collections.abc import Mapping
from dataclasses import dataclass

from config.accounts.models import User
from config.core.errors import DeskError
from config.core.text import normalize_form_text
from sessions.catalog.logs import open_log
from sessions.editing.changes import Change, build_message_deletes, is_item_retained
from sessions.log.outline import Item
from sessions.models import Session
from sessions.projection import applying, previews, staging
from sessions.projection.staged_state import StagedState, load_staged, lock_staged
from sessions.transcript import display
from sessions.transcript.row_groups import GroupFinder


@dataclass(frozen=True, slots=True)
class RowEditor:
    item: Item
    mode: str
    staged: StagedState
    text: str
    base_checksum: str  # of the text that a submitted rewrite may replace
    is_bound: bool  # True if `text` is the submitted value of a rejected request
    conflict_html: str
    display_override: display.DisplayOverride
    paired_item: Item | None
    has_sibling_blocks: bool
    is_turn_prompt: bool

    @property
    def is_staged_for_deletion(self) -> bool:
        return self.staged.is_staged_for_deletion(self.item)


def build_editor(
    user: User,
    session: Session,
    item_id: str,
    mode: str,
    error: DeskError | None = None,
    submitted_data: Mapping[str, str] = frozendict(),
) -> RowEditor:
    """Return the editor of `item_id`. It keeps `submitted_data`, which `error` rejected."""
    log = open_log(session)
    staged, item = load_staged(user, session, log), log.get_item(item_id)
    override = display.get_overrides(user, session, log).get(item.id, display.NO_OVERRIDE)
    current_text = normalize_form_text(
        (override.text or log.read_text(item)) if mode == "display" else staged.get_text(item)
    )
    text = normalize_form_text(submitted_data.get("text", current_text))
    base_checksum, conflict_html = staged.get_text_checksum(item), ""
    if isinstance(error, staging.StaleEditorError):
        conflict_html = previews.render_diff(current_text, text)
    else:
        base_checksum = submitted_data.get("base", base_checksum)
    return RowEditor(
        item=item,
        mode=mode,
        staged=staged,
        text=text,
        base_checksum=base_checksum,
        is_bound="text" in submitted_data,
        conflict_html=conflict_html,
        display_override=override,
        paired_item=log.outline.items.get(item.paired_item_id),
        has_sibling_blocks=len(log.outline.get_message_items(item)) > 1,
        is_turn_prompt=applying.get_turn_prompt(log, item.turn) is item,
    )


def stage_group_deletion(user: User, session: Session, item_id: str) -> None:
    """Stage the deletion of each call in the group of `item_id`, with the thinking before it."""
    with lock_staged(user, session) as staged:
        log, item = staged.log, staged.log.get_item(item_id)
        is_displayed = item.kind != "system"
        finder = GroupFinder(log.outline)
        group = finder.find_group(log.outline.get_item_index(item)) if is_displayed else None
        calls = [call for call in (group.calls if group else [item]) if call.is_in_context]
        call_ids = {call.id for call in calls}
        changes: list[Change] = []
        for call in {call.seq: call for call in calls}.values():
            blocks = [
                block
                for block in log.outline.get_message_items(call)
                if block.kind != "reasoning" and is_item_retained(block, staged.versions)
            ]
            if all(block.id in call_ids for block in blocks):
                changes += build_message_deletes(log, call) if blocks else ()
            else:
                changes += (Change(block.id, "delete") for block in blocks if block.id in call_ids)
        staging.add_changes(user, session, staged, changes)


def list_staged_items(user: User, session: Session) -> dict[str, bool]:
    """Map the id of each item that `user`'s staged changes affect to whether it is retained."""
    staged = load_staged(user, session, open_log(session))
    items = staged.log.outline.items
    return {
        item_id: is_item_retained(items[item_id], staged.versions)
        for item_id in [*(change.item_id for change in staged.changes), *staged.versions]
        if item_id in items
    }
