"""Selects the sessions of a list, and nests forks and subagents under their parents.

- A subagent is nested under its parent, and is archived whenever its parent is.
- A fork is nested under its oldest ancestor that has the same workspace and archived state, so one
  expansion shows forks of every generation. Archiving a session does not archive its forks.
- A pinned session is not nested, and takes its own forks and subagents with it. The exception is a
  subagent that is archived through its parent.
"""

from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from django.db.models import Func, IntegerField, Q, QuerySet
from django.db.models.functions import Coalesce

from config.accounts.models import User
from config.prepared_queries import AnyOf, prepare_query
from sessions.catalog import listing
from sessions.models import HAS_LOG, Session, build_flag_filter
from sessions.models.sessions import prepare_visibility_query

MAX_GENERATIONS = 100
EXPECTED_TREE_SIZE = 8  # sessions read for each requested tree, in the first attempt
WINDOW_GROWTH_FACTOR = 4
MAX_WINDOW_SIZE = 25_000
MAX_PINNED_COUNT = 5000
IS_PINNED = build_flag_filter("pinned", True)
HAS_NO_METADATA = Q(metadata_signature="") & HAS_LOG
HAS_METADATA = ~HAS_NO_METADATA
# Selects the sessions of the subquery `expressions`, their ancestors, and all descendants of those.
# UNION terminates on a cycle.
RELATED_PKS_SQL = """(
    WITH RECURSIVE ancestor(id, parent_id) AS (
        SELECT id, parent_id FROM %(table)s WHERE id IN %(expressions)s
        UNION SELECT s.id, s.parent_id FROM %(table)s s JOIN ancestor ON s.id = ancestor.parent_id
    ), related(id) AS (
        SELECT id FROM ancestor
        UNION SELECT s.id FROM %(table)s s JOIN related ON s.parent_id = related.id
    )
    SELECT id FROM related
)"""


@dataclass(slots=True, eq=False)
class TreeNode:
    pk: int
    parent_pk: int | None
    cwd: str
    is_subagent: bool
    is_turn_open: bool
    is_pinned: bool
    is_archived: bool  # a subagent inherits True from its parent
    parent: TreeNode | None = None  # as in the log; None if it is not visible or closes a cycle
    list_parent: TreeNode | None = None  # the node that this one is nested under
    list_root: TreeNode | None = None  # None if this node is at the top level
    children: list[TreeNode] = field(default_factory=list)  # the inverse of `list_parent`

    @property
    def root(self) -> TreeNode:
        return self.list_root or self

    def iter_subtree(self) -> Iterator[TreeNode]:
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack += node.children


class SessionTrees(NamedTuple):
    roots: list[TreeNode]  # pinned ones first, then by the latest update in each tree
    update_times: dict[int, datetime]  # by root pk, where a descendant was updated after the root
    current_node: TreeNode | None
    has_more: bool


def load_trees(
    user: User, limit: int, *, is_archived: bool, cwd: str, current_session_pk: int = 0
) -> SessionTrees:
    """Return the pinned trees, the `limit` most recent others, and that of `current_session_pk`.

    An empty `cwd` matches every workspace. Only the trees of a window of recent sessions are read,
    and the window grows until it holds enough of them.
    """
    fetch_candidates = partial(
        _fetch_candidates, user, cwd, is_archived=is_archived, has_cwd=bool(cwd)
    )
    pinned_pks = dict(fetch_candidates(condition=IS_PINNED, limit=MAX_PINNED_COUNT))
    window_size = (limit + 1) * EXPECTED_TREE_SIZE
    while True:
        window_size = min(window_size, MAX_WINDOW_SIZE)
        candidates = dict(fetch_candidates(condition=HAS_METADATA, limit=window_size))
        # Sessions whose metadata is not read yet have no title, so they come last.
        if remaining_count := window_size - len(candidates):
            rows = fetch_candidates(condition=HAS_NO_METADATA, limit=window_size)
            candidates.update(rows[:remaining_count])
        # The trees of the later candidates would not be listed.
        first_pks = _take_until_root_count(candidates, pinned_pks, limit + 1)
        nodes = _load_nodes(user, [*first_pks, *pinned_pks], current_session_pk)
        latest_pks: dict[TreeNode, int] = {}
        for pk in [*candidates, *pinned_pks]:
            root = nodes[pk].root if pk in nodes else None
            if root and root.is_archived == is_archived and cwd in ("", root.cwd):
                latest_pks.setdefault(root, pk)
        unpinned_roots = [root for root in latest_pks if not root.is_pinned]
        has_more = len(unpinned_roots) > limit
        if has_more or len(candidates) < window_size or window_size == MAX_WINDOW_SIZE:
            break
        window_size *= WINDOW_GROWTH_FACTOR
    roots = [root for root in latest_pks if root.is_pinned] + unpinned_roots[:limit]
    current_node = nodes.get(current_session_pk)
    if current_node and current_node.root not in roots:
        roots.append(current_node.root)
    return SessionTrees(roots, _load_update_times(roots, latest_pks), current_node, has_more)


@prepare_visibility_query
def _fetch_candidates(
    user: User, cwd: str, *, is_archived: bool, has_cwd: bool, condition: Q, limit: int
) -> QuerySet[Session, tuple[int, int | None]]:
    """Return (pk, parent pk) of the sessions that match by their own fields, newest first."""
    sessions = listing.get_listed_sessions(user).filter(build_flag_filter("archived", is_archived))
    sessions = sessions.filter(cwd=cwd) if has_cwd else sessions
    return sessions.filter(condition).order_by("-updated_at").values_list("pk", "parent")[:limit]


def _take_until_root_count(
    candidates: dict[int, int | None], pinned_pks: Container[int], root_count: int
) -> list[int]:
    """Return the pks of the first `candidates`, until `root_count` of them are unpinned roots."""
    pks = []
    for pk, parent_pk in candidates.items():
        pks.append(pk)
        root_count -= parent_pk is None and pk not in pinned_pks
        if not root_count:
            break
    return pks


def _load_update_times(
    roots: list[TreeNode], latest_pks: dict[TreeNode, int]
) -> dict[int, datetime]:
    root_pks = {
        latest_pks[root]: root.pk for root in roots if latest_pks.get(root, root.pk) != root.pk
    }
    return {root_pks[pk]: updated_at for pk, updated_at in _fetch_update_times(root_pks)}


@prepare_query
def _fetch_update_times(pks: Collection[int]) -> QuerySet[Session, tuple[int, datetime]]:
    return Session.objects.filter(AnyOf("pk", pks)).values_list("pk", "updated_at")


@prepare_visibility_query
def _fetch_related_rows(
    user: User, pks: list[int], current_session_pk: int
) -> QuerySet[Session, tuple[Any, ...]]:
    related_pks = Func(
        Session.objects.filter(AnyOf("pk", pks)).values("pk"),
        template=RELATED_PKS_SQL,
        table=Session._meta.db_table,
        output_field=IntegerField(),
    )
    sessions = listing.get_listed_sessions(user, current_session_pk).filter(pk__in=related_pks)
    return sessions.values_list(
        "pk", "parent", "cwd", "is_subagent", "is_turn_open",
        Coalesce("pinned", "dsh_pinned"), Coalesce("archived", "dsh_archived"),
    )  # fmt: skip


def _load_nodes(user: User, pks: list[int], current_session_pk: int) -> dict[int, TreeNode]:
    """Return linked nodes, by pk, for the sessions related to `pks` or `current_session_pk`."""
    rows = _fetch_related_rows(user, [*pks, current_session_pk], current_session_pk)
    nodes = {row[0]: TreeNode(*row) for row in rows}
    linked_pks: set[int] = set()
    for pk in sorted(nodes):  # sorted, so that a cycle is always cut at the same node
        if pk in linked_pks:
            continue
        unlinked_ancestry: dict[int, TreeNode] = {}
        while pk in nodes and pk not in linked_pks and pk not in unlinked_ancestry:
            unlinked_ancestry[pk] = nodes[pk]
            pk = nodes[pk].parent_pk or 0
        for node in reversed(unlinked_ancestry.values()):
            if node.parent_pk in linked_pks:
                _link_node(node, nodes[node.parent_pk])
            linked_pks.add(node.pk)
    return nodes


def _link_node(node: TreeNode, parent: TreeNode) -> None:
    node.parent = parent
    if node.is_subagent:
        if parent.is_archived and not node.is_archived:
            # Its own row matches no query for archived sessions, so it cannot be a root.
            node.is_archived, node.is_pinned = True, False
        list_parent = parent if parent.is_archived == node.is_archived else None
    else:
        list_parent = _find_fork_root(node)
    if list_parent and not node.is_pinned:
        node.list_parent, node.list_root = list_parent, list_parent.root
        list_parent.children.append(node)


def _find_fork_root(fork: TreeNode) -> TreeNode | None:
    for ancestor in islice(_iter_ancestors(fork), MAX_GENERATIONS):
        is_same_group = (ancestor.cwd, ancestor.is_archived) == (fork.cwd, fork.is_archived)
        if is_same_group and not ancestor.is_subagent:
            return ancestor.root
    return None


def _iter_ancestors(node: TreeNode) -> Iterator[TreeNode]:
    while node.parent:
        yield (node := node.parent)
