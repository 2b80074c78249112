"""Combines staged changes and staged removals into one result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sessions.editing.changes import (
    RANGE_ACTIONS,
    Change,
    TargetVersions,
    get_target_text,
    resolve_changes,
)
from sessions.editing.redaction import redact_items
from sessions.editing.redactor import Redactor
from sessions.editing.trimming import trim_text
from sessions.log.reader import Log


class Composition(NamedTuple):
    changes: list[Change]  # for a fork, which applies the removals itself
    versions: TargetVersions  # the result of the changes and the removals
    range_changes: Sequence[Change] = ()  # disjoint, in context order, without the removed texts


def compose_changes(log: Log, changes: Sequence[Change], secrets: Sequence[str]) -> Composition:
    """Apply `changes` in order, then remove `secrets` from the result."""
    item_changes = [change for change in changes if change.action not in RANGE_ACTIONS]
    range_changes = _select_range_changes(log, changes)
    if secrets and range_changes:
        redactor = Redactor(secrets)
        range_changes = [replace(c, text=redactor.redact_text(c.text)) for c in range_changes]
    composition = _compose_item_changes(log, item_changes, secrets)
    return Composition([*composition.changes, *range_changes], composition.versions, range_changes)


def _select_range_changes(log: Log, changes: Sequence[Change]) -> list[Change]:
    """Return the uncompactions, then the summaries that no later one overlaps, in context order."""
    uncompactions = {change.item_id: change for change in changes if change.action == "uncompact"}
    selected: list[tuple[int, int, Change]] = []
    for change in reversed(changes):
        if change.action == "summarize":
            first = log.get_item(change.item_id).rank
            last = log.get_item(change.last_item_id).rank
            if all(last < start or end < first for start, end, _ in selected):
                selected.append((first, last, change))
    selected.sort(key=lambda entry: entry[0])
    return [*uncompactions.values(), *(change for *_, change in selected)]


def _compose_item_changes(
    log: Log, changes: Sequence[Change], secrets: Sequence[str]
) -> Composition:
    """Resolve `changes` and remove `secrets`.

    A trim works on text that is already redacted, so that it cannot split a secret.
    """

    def resolve_and_redact(changes: Sequence[Change]) -> TargetVersions:
        versions = resolve_changes(log, changes)
        return versions | redact_items(log, secrets, versions) if secrets else versions

    text_actions = {
        change.item_id: change.action
        for change in changes
        if change.action not in ("delete", "restore")
    }
    trimmed_items = [
        log.get_item(item_id) for item_id, action in text_actions.items() if action == "trim"
    ]
    if not secrets or not trimmed_items:
        return Composition(list(changes), resolve_and_redact(changes))
    composed_changes = [change for change in changes if change.action != "trim"]
    versions = resolve_and_redact(composed_changes)
    for item in trimmed_items:
        text = get_target_text(log, item, versions)
        if (trimmed_text := trim_text(item, text)) != text:
            composed_changes.append(Change(item.id, "replace", trimmed_text))
    return Composition(composed_changes, resolve_and_redact(composed_changes))
