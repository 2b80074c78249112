"""Build the template data for the session list, the sidebar and the new-session page."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal, NamedTuple

from django.conf import settings
from django.urls import get_script_prefix
from django.utils import timezone
from django.utils.translation import get_language, gettext

from config.accounts.models import User
from config.core.errors import DeskError
from config.database_cache import cache_until_write
from sessions import permissions
from sessions.agent import external_runs
from sessions.agent.run_manager import run_manager
from sessions.catalog import listing, read_marks, session_tree
from sessions.catalog.query_cache import cache_for_user
from sessions.catalog.session_tree import SessionTrees, TreeNode
from sessions.composer import preconditions
from sessions.formatting import format_age
from sessions.models import Home, Session
from sessions.transcript import lineage

PAGE_SIZE = 50
MAX_PAGE_SIZE = 5000
MAX_RECENT_DIRECTORIES = 12
AGE_RESOLUTION = timedelta(minutes=1)  # of `format_age`
GROUP_RANKS = frozendict(waiting=-2, running=-1)  # these precede the other groups

type GroupKind = Literal["waiting", "running", "pinned", "workspace", "samples", "archived"]


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionListQuery:
    limit: int
    is_archived: bool
    cwd: str  # empty for every workspace
    current_session_pk: int
    expanded_pks: frozenset[int]


class SessionListEntry(NamedTuple):
    """All that a row displays. It is hashable, so that its group's HTML can be cached."""

    pk: int
    dsh_id: str
    url: str
    title: str
    is_subagent: bool
    is_fork: bool
    depth: int
    status: str  # see `_get_status`
    read_error: str
    owner_name: str  # empty for the user's own sessions
    turn_count: int
    age: str  # at the top level, of the latest update in the session's tree
    is_current: bool
    is_expanded: bool
    fork_count: int
    subagent_count: int

    @property
    def children_label(self) -> str:
        labels = [
            lineage.format_fork_count(self.fork_count) if self.fork_count else "",
            lineage.format_subagent_count(self.subagent_count) if self.subagent_count else "",
        ]
        return " · ".join(filter(None, labels))


class SessionGroup(NamedTuple):
    kind: GroupKind
    cwd: str  # empty unless `kind` is "workspace"
    label: str
    entries: tuple[SessionListEntry, ...]


@dataclass(frozen=True, slots=True)
class SessionList:
    query: SessionListQuery
    workspace_label: str  # of `query.cwd`
    groups: list[SessionGroup]
    next_limit: int | None  # None if every matching session is listed
    has_external_run: bool  # if its process is killed, no event reports that


@dataclass(frozen=True, slots=True, eq=False)
class _ListRows:
    """All that a list reads from the database. As a cache key, it is compared by identity."""

    trees: SessionTrees
    visible_nodes: set[TreeNode]
    sessions: dict[int, Session]
    unread_pks: set[int]


def build_session_list(
    user: User, query: SessionListQuery, workspaces: Iterable[listing.Workspace] = ()
) -> SessionList:
    """Return the recent sessions that match `query`, with forks and subagents nested under them.

    A collapsed session hides its children, except those that lead to the current session. A group's
    label differs from those of the other groups and of `workspaces`.
    """
    rows = _load_rows(user, query)
    run_statuses = run_manager.get_activity().statuses
    external_pks = external_runs.find_running_pks(rows.sessions.values()) - run_statuses.keys()
    statuses = frozendict(dict.fromkeys(external_pks, "running") | run_statuses)
    workspace_cwds = tuple(workspace.cwd for workspace in workspaces)
    groups, workspace_label = _build_groups(
        user, query, rows, statuses, workspace_cwds, _get_display_key(rows)
    )
    next_limit = query.limit + PAGE_SIZE * 2 if rows.trees.has_more else None
    return SessionList(
        query, workspace_label, groups, next_limit, has_external_run=bool(external_pks)
    )


@cache_for_user
def _load_rows(user: User, query: SessionListQuery) -> _ListRows:
    trees = session_tree.load_trees(
        user,
        query.limit,
        is_archived=query.is_archived,
        cwd=query.cwd,
        current_session_pk=query.current_session_pk,
    )
    visible_nodes = _select_visible_nodes(trees, query.expanded_pks)
    open_turn_pks = {
        node.pk for root in trees.roots for node in root.iter_subtree() if node.is_turn_open
    }
    pks = open_turn_pks | {node.pk for node in visible_nodes}
    unread_pks = read_marks.get_unread_pks(user) - {query.current_session_pk}
    return _ListRows(trees, visible_nodes, listing.load_sessions_for_display(user, pks), unread_pks)


def _get_display_key(rows: _ListRows) -> Hashable:
    """Return all that the ages, translations and URLs of `rows` depend on."""
    now, update_times = timezone.now(), rows.trees.update_times
    ages = tuple(
        (now - update_times.get(pk, session.updated_at)) // AGE_RESOLUTION
        for pk, session in rows.sessions.items()
    )
    return ages, timezone.get_current_timezone(), get_language(), get_script_prefix()


@cache_until_write
def _build_groups(
    user: User,
    query: SessionListQuery,
    rows: _ListRows,
    statuses: Mapping[int, str],
    workspace_cwds: tuple[str, ...],
    _display_key: Hashable,
) -> tuple[list[SessionGroup], str]:
    """Return the groups of `rows`, and the label of `query.cwd`."""
    trees, visible_nodes, sessions = rows.trees, rows.visible_nodes, rows.sessions
    entries_by_group: dict[tuple[GroupKind, str], list[SessionListEntry]] = {}
    for root in trees.roots:
        group_key = _get_group_key(root, sessions.get(root.pk), query, statuses)
        for node, depth in _walk_visible_nodes(root, visible_nodes, sessions):
            session = sessions[node.pk]
            status = _get_status(node, session, statuses, rows.unread_pks, visible_nodes)
            updated_at = trees.update_times.get(node.pk, session.updated_at)
            entry = _build_entry(user, query, node, session, depth, status, updated_at)
            entries_by_group.setdefault(group_key, []).append(entry)
    labels = listing.build_workspace_labels(
        [query.cwd, *(cwd for _kind, cwd in entries_by_group), *workspace_cwds]
    )
    groups = [
        SessionGroup(kind, cwd, labels[cwd], tuple(entries))
        for (kind, cwd), entries in entries_by_group.items()
    ]
    groups.sort(key=lambda group: GROUP_RANKS.get(group.kind, 0))
    return groups, labels[query.cwd]


def _build_entry(
    user: User,
    query: SessionListQuery,
    node: TreeNode,
    session: Session,
    depth: int,
    status: str,
    updated_at: datetime,
) -> SessionListEntry:
    has_title = session.metadata_signature or not session.log_path
    subagent_count = sum(child.is_subagent for child in node.children)
    error = session.read_error and DeskError(session.read_error[0], **session.read_error[1])
    return SessionListEntry(
        pk=session.pk,
        dsh_id=session.dsh_id,
        url=session.get_absolute_url(),
        title=str(session) if has_title else session.dsh_id,
        is_subagent=node.is_subagent,
        is_fork=bool(session.parent_dsh_id) and not node.is_subagent,
        depth=min(depth, lineage.MAX_DISPLAY_DEPTH),
        status=status,
        read_error=error.translate_message(gettext) if error else "",
        owner_name="" if permissions.is_owner(user, session) else str(session.home.owner),
        turn_count=session.turn_count,
        age=format_age(updated_at),
        is_current=session.pk == query.current_session_pk,
        is_expanded=session.pk in query.expanded_pks,
        fork_count=len(node.children) - subagent_count,
        subagent_count=subagent_count,
    )


def _select_visible_nodes(trees: SessionTrees, expanded_pks: frozenset[int]) -> set[TreeNode]:
    visible_nodes, node = set(trees.roots), trees.current_node
    while node:
        visible_nodes.add(node)
        node = node.list_parent
    stack = list(visible_nodes)
    while stack:
        if (node := stack.pop()).pk in expanded_pks:
            stack += [child for child in node.children if child not in visible_nodes]
            visible_nodes.update(node.children)
    return visible_nodes


def _walk_visible_nodes(
    root: TreeNode, visible_nodes: set[TreeNode], sessions: dict[int, Session]
) -> Iterator[tuple[TreeNode, int]]:
    """Yield (node, depth) depth-first: forks before subagents, and each in order of creation.

    A node is absent from `sessions` if it was deleted or unshared between the two queries.
    """
    stack = [(root, 0)] if root.pk in sessions else []
    while stack:
        node, depth = stack.pop()
        yield node, depth
        children = [
            child for child in node.children if child in visible_nodes and child.pk in sessions
        ]
        children.sort(key=lambda child: (child.is_subagent, sessions[child.pk].created_at))
        stack += [(child, depth + 1) for child in reversed(children)]


def _get_status(
    node: TreeNode,
    session: Session,
    statuses: Mapping[int, str],
    unread_pks: set[int],
    visible_nodes: set[TreeNode],
) -> str:
    """Return the status of a run of `node` or its hidden descendants, else "failed", "unread" or ""."""
    hidden_children = (child for child in node.children if child not in visible_nodes)
    pks = [node.pk, *(member.pk for child in hidden_children for member in child.iter_subtree())]
    if run_statuses := [statuses[pk] for pk in pks if pk in statuses]:
        return "waiting" if "waiting" in run_statuses else run_statuses[0]
    if session.has_failed:
        return "failed"
    return "" if unread_pks.isdisjoint(pks) else "unread"


def _get_group_key(
    root: TreeNode, session: Session | None, query: SessionListQuery, statuses: Mapping[int, str]
) -> tuple[GroupKind, str]:
    if run_statuses := {statuses[node.pk] for node in root.iter_subtree() if node.pk in statuses}:
        return "waiting" if "waiting" in run_statuses else "running", ""
    if root.is_archived and not query.is_archived:  # listed only because it is the current session
        return "archived", ""
    if root.is_pinned:
        return "pinned", ""
    is_sample = not root.cwd and session and session.home.kind == Home.Kind.SAMPLES
    return "samples" if is_sample else "workspace", root.cwd


def get_suggested_directories(user: User) -> list[str]:
    """Return the recent workspaces and default directories in which `user` can run the agent."""
    workspaces = listing.get_workspaces(user)[:MAX_RECENT_DIRECTORIES]
    defaults = user.agent_directories.splitlines() if settings.TEAM_MODE else [str(Path.cwd())]
    directories = dict.fromkeys([*(workspace.cwd for workspace in workspaces), *defaults])
    return [path for path in directories if not preconditions.get_directory_error(user, path)]
