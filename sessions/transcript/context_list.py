"""Builds one page of the Context pane's list: groups, or the rows of a group or a filter."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PureWindowsPath
from typing import NamedTuple

from django.utils.translation import gettext

from config.accounts.models import User
from sessions import permissions
from sessions.formatting import get_kind_label
from sessions.log.outline import MESSAGE_KINDS, Item
from sessions.models import Session
from sessions.projection.staged_state import StagedState
from sessions.search import queries
from sessions.transcript import context_groups, disk_changes
from sessions.transcript.context_groups import ContextGroup, ContextRow

PAGE_SIZE = 25
MAX_SEARCH_HITS = 500
FILTERS = ("order", "duplicate", "stale", "changed", *MESSAGE_KINDS)  # besides "", for the groups


class RowEntry(NamedTuple):
    row: ContextRow
    token_count: int  # calibrated
    is_duplicate: bool
    is_superseded: bool
    is_stale: bool
    is_staged: bool

    @property
    def turn(self) -> str:
        return _format_turns(self.row.item.turn, self.row.item.turn)

    @property
    def is_selectable(self) -> bool:
        return self.row.item.is_in_context and self.row.item.kind != "system"


class GroupEntry(NamedTuple):
    group: ContextGroup
    token_count: int  # calibrated
    duplicate_count: int
    superseded_count: int
    stale_count: int
    staged_count: int
    only_row: RowEntry | None  # displayed instead of a group that has no other row

    @property
    def row_count(self) -> str:
        return str(len(self.group.rows))  # a string, so that it is not localized

    @property
    def turns(self) -> str:
        rows = self.group.rows
        return _format_turns(*sorted((rows[0].item.turn, rows[-1].item.turn)))

    @property
    def title(self) -> str:
        if self.group.category == "file":
            return self._path.name
        return get_kind_label(self.group.name) if self.group.category == "kind" else self.group.name

    @property
    def directory(self) -> str:
        return self._path.parent.name if self.group.category == "file" else ""

    @property
    def _path(self) -> PureWindowsPath:
        return PureWindowsPath(self.group.rows[-1].item.label)  # accepts either separator


class ListPage(NamedTuple):
    groups: Sequence[GroupEntry]
    rows: Sequence[RowEntry]
    next_start: int | None


@dataclass
class ContextList:
    """The context of `session` as `user` sees it. It lasts for one request."""

    user: User
    session: Session
    staged: StagedState

    def build_page(
        self, *, filter_name: str = "", search_text: str = "", group_key: str = "", start: int = 0
    ) -> ListPage:
        """Return up to `PAGE_SIZE` entries from index `start`: groups, unless a parameter is set."""
        end = start + PAGE_SIZE
        if not (filter_name or search_text or group_key):
            groups = list(self._context.groups.values())
            group_entries = list(map(self._build_group_entry, groups[start:end]))
            return ListPage(group_entries, (), end if end < len(groups) else None)
        if group_key:
            group = self._context.groups.get(group_key)
            rows = group.rows if group else []
        else:
            rows = self._filter_rows(filter_name, search_text)
        row_entries = list(map(self._build_row_entry, rows[start:end]))
        return ListPage((), row_entries, end if end < len(rows) else None)

    @cached_property
    def _context(self) -> context_groups.GroupedContext:
        return context_groups.get_grouped_context(self.staged.log)

    @cached_property
    def _staged_ids(self) -> set[str]:
        return self.staged.versions.keys() | {row.item_id for row in self.staged.rows}

    @cached_property
    def _staged_counts(self) -> Counter[str]:
        """The number of staged rows, by the key of their group."""
        outline = self.staged.log.outline
        items = filter(None, map(outline.items.get, self._staged_ids))
        rows = context_groups.build_rows(outline, (item for item in items if item.is_in_context))
        return Counter(context_groups.get_group_key(outline, row.item) for row in rows)

    @cached_property
    def _disk_changes(self) -> disk_changes.DiskChanges:
        root = permissions.get_readable_workspace(self.user, self.session)
        return disk_changes.DiskChanges(self.staged.log, self._context, root)

    def _filter_rows(self, filter_name: str, search_text: str) -> list[ContextRow]:
        """Return rows in context order, or newest first if they may be outside the context."""
        outline, context = self.staged.log.outline, self._context
        match filter_name:
            case "order":
                rows = context.rows
            case "duplicate":
                item_ids = context.duplicate_ids | context.superseded_ids
                rows = [row for row in context.rows if row.text_item.id in item_ids]
            case "stale":
                rows = list(filter(self._is_stale, context.rows))
            case _:
                items = (i for i in outline.iter_transcript() if _is_filter_match(i, filter_name))
                rows = context_groups.build_rows(outline, items)[::-1]
        if not search_text:
            return rows
        filters = queries.SearchFilters(self.session)
        hits = queries.search_sessions(self.user, search_text, filters, MAX_SEARCH_HITS).hits
        hit_ids, substring = {hit.item_id for hit in hits}, search_text.casefold()
        return [
            row
            for row in rows
            if any(item.id in hit_ids or substring in item.label.casefold() for item in row.items)
        ]

    def _is_stale(self, row: ContextRow) -> bool:
        return row.text_item.id in self._context.stale_ids or (
            row.item.name == "read" and self._disk_changes.is_stale(row)
        )

    def _is_staged(self, row: ContextRow) -> bool:
        return row.item.id in self._staged_ids or row.text_item.id in self._staged_ids

    def _build_row_entry(self, row: ContextRow) -> RowEntry:
        return RowEntry(
            row,
            self.staged.log.outline.calibrate_tokens(row.token_count),
            is_duplicate=row.text_item.id in self._context.duplicate_ids,
            is_superseded=row.text_item.id in self._context.superseded_ids,
            is_stale=self._is_stale(row),
            is_staged=self._is_staged(row),
        )

    def _build_group_entry(self, group: ContextGroup) -> GroupEntry:
        rows, duplicate_ids = group.rows, self._context.duplicate_ids
        superseded_ids = self._context.superseded_ids
        tool_rows = () if group.category == "kind" else rows
        return GroupEntry(
            group,
            self.staged.log.outline.calibrate_tokens(group.token_count),
            duplicate_count=sum(row.text_item.id in duplicate_ids for row in tool_rows),
            superseded_count=sum(row.text_item.id in superseded_ids for row in tool_rows),
            stale_count=sum(map(self._is_stale, tool_rows)),
            staged_count=self._staged_counts[group.key],
            only_row=self._build_row_entry(rows[0]) if len(rows) == 1 else None,
        )


def _format_turns(first_turn: int, last_turn: int) -> str:
    if first_turn == last_turn:
        return gettext("Turn %(turn)s") % {"turn": first_turn}
    return gettext("Turns %(first)s–%(last)s") % {"first": first_turn, "last": last_turn}


def _is_filter_match(item: Item, filter_name: str) -> bool:
    if item.kind not in MESSAGE_KINDS or item.is_undone_summary:
        return False
    if filter_name == "changed":
        return item.is_edited or item.is_deleted
    return filter_name in ("", item.kind)
