"""A session's forks and subagents, and the items at which its branches diverge."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils.translation import ngettext

from config.accounts.models import User
from config.prepared_queries import AnyOf
from sessions.catalog.session_tree import MAX_GENERATIONS
from sessions.models import Session
from sessions.models.sessions import prepare_visibility_query

MAX_DISPLAY_DEPTH = 4  # deeper sessions are indented no further


class BranchPoint(NamedTuple):
    number: int
    total: int
    previous: Session
    next: Session


def format_fork_count(count: int) -> str:
    return ngettext("%(count)d fork", "%(count)d forks", count) % {"count": count}


def format_subagent_count(count: int) -> str:
    return ngettext("%(count)d subagent", "%(count)d subagents", count) % {"count": count}


def _include_ancestors(user: User, sessions: Iterable[Session]) -> dict[int, Session]:
    sessions_by_pk = {session.pk: session for session in sessions}
    queried_pks: set[int | None] = {None}
    while missing_pks := _get_missing_parent_pks(sessions_by_pk) - queried_pks:
        queried_pks |= missing_pks
        sessions_by_pk |= Session.objects.visible_to(user).in_bulk(missing_pks)
    return sessions_by_pk


def _get_missing_parent_pks(sessions_by_pk: dict[int, Session]) -> set[int | None]:
    return {session.parent_id for session in sessions_by_pk.values()} - sessions_by_pk.keys()


def get_related_sessions(user: User, session: Session) -> dict[int, Session]:
    """Return `session`, its ancestors, and their forks of every generation, by pk."""
    related_sessions = _include_ancestors(user, [session])
    fork_pks: set[int] = set()
    parent_pks = set(related_sessions)
    for _ in range(MAX_GENERATIONS):
        parent_pks = set(_fetch_fork_pks(user, parent_pks)) - fork_pks - related_sessions.keys()
        if not parent_pks:
            break
        fork_pks |= parent_pks
    if not fork_pks:
        return related_sessions
    return related_sessions | Session.objects.visible_to(user).in_bulk(fork_pks)


@prepare_visibility_query
def _fetch_fork_pks(user: User, parent_pks: set[int]) -> QuerySet[Session, int]:
    forks = Session.objects.visible_to(user).filter(AnyOf("parent", parent_pks), is_subagent=False)
    return forks.values_list("pk", flat=True)


def walk_tree(sessions: dict[int, Session]) -> Iterator[tuple[Session, int]]:
    """Yield (session, depth) depth-first. Trees are ordered by their first member in `sessions`."""
    children: dict[int | None, list[Session]] = defaultdict(list)
    for session in sorted(sessions.values(), key=lambda session: session.created_at):
        children[session.parent_id].append(session)
    visited_pks: set[int] = set()
    for session in sessions.values():
        stack = [(get_ancestry(sessions, session)[-1], 0)]
        while stack:
            member, depth = stack.pop()
            if member.pk not in visited_pks:
                visited_pks.add(member.pk)
                yield member, depth
                stack += [(child, depth + 1) for child in reversed(children[member.pk])]


def get_ancestry(sessions: dict[int, Session], session: Session) -> list[Session]:
    """Return `session` and its ancestors, nearest first. Parent ids in logs may form a cycle."""
    ancestry = {session.pk: session}
    while (parent := sessions.get(session.parent_id or 0)) and parent.pk not in ancestry:
        ancestry[parent.pk] = session = parent
    return list(ancestry.values())


def find_branch_points(
    related_sessions: dict[int, Session], session: Session
) -> dict[str, BranchPoint]:
    """Return branch points, keyed by the id of the last shared item, or by "" if there is none."""
    groups: dict[str, dict[int, Session]] = defaultdict(dict)
    for fork in sorted(related_sessions.values(), key=lambda member: member.created_at):
        if not fork.is_subagent and (parent := related_sessions.get(fork.parent_id or 0)):
            groups[fork.last_inherited_item_id] |= {parent.pk: parent, fork.pk: fork}
    ancestry, branch_points_by_item = get_ancestry(related_sessions, session), {}
    for item_id, group in groups.items():
        branches = list(group.values())
        if current_branch := next((member for member in ancestry if member.pk in group), None):
            index = branches.index(current_branch)
            branch_points_by_item[item_id] = BranchPoint(
                index + 1, len(group), branches[index - 1], branches[(index + 1) % len(group)]
            )
    return branch_points_by_item
