"""Queries for the lists of sessions and workspaces."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from django.db.models import Count, Max, Q, QuerySet

from config.accounts.models import User
from config.prepared_queries import AnyOf, prepare_query
from sessions.catalog.query_cache import cache_for_user
from sessions.models import HAS_LOG, Draft, Home, Session, build_flag_filter
from sessions.models.sessions import SessionQuerySet, prepare_visibility_query

MAX_LABEL_COMPONENTS = 16
_PATH_COMPONENT = re.compile(r"[^/\\]+")


class Workspace(NamedTuple):
    cwd: str
    label: str  # see `build_workspace_labels`
    session_count: int  # excludes archived sessions, and subagents that have a parent


def get_listed_sessions(user: User, current_session_pk: int = 0) -> SessionQuerySet:
    """Return the sessions visible to `user` that have a log, or a non-empty draft by `user`.

    The session `current_session_pk` needs neither.
    """
    drafts = Draft.objects.filter(user=user).exclude(message="").values("session")
    is_listed = HAS_LOG | Q(pk__in=drafts)
    if current_session_pk:
        is_listed |= Q(pk=current_session_pk)
    return Session.objects.visible_to(user).filter(is_listed)


def load_sessions_for_display(user: User, pks: Collection[int]) -> dict[int, Session]:
    """Return those of the sessions `pks` that `user` can see, by pk.

    Requests share them, so they are read-only.
    """
    loaded_sessions = _get_loaded_sessions(user)
    if missing_pks := [pk for pk in pks if pk not in loaded_sessions]:
        sessions = _fetch_sessions(user, missing_pks)
        # A join would create a Home and a User for each session.
        homes = {home.pk: home for home in _fetch_homes({item.home_id for item in sessions})}
        for session in sessions:
            if home := homes.get(session.home_id):  # else it was deleted between the queries
                session.home = home
                loaded_sessions[session.pk] = session
    return {pk: loaded_sessions[pk] for pk in pks if pk in loaded_sessions}


@cache_for_user
def _get_loaded_sessions(user: User) -> dict[int, Session]:
    """Return the dict that `load_sessions_for_display` fills. After a write, it is a new one."""
    return {}


@prepare_visibility_query
def _fetch_sessions(user: User, pks: Collection[int]) -> QuerySet[Session]:
    return Session.objects.visible_to(user).select_related(None).filter(AnyOf("pk", pks))


@prepare_query
def _fetch_homes(pks: Collection[int]) -> QuerySet[Home]:
    return Home.objects.filter(AnyOf("pk", pks)).select_related("owner")


@prepare_visibility_query
def filter_visible_pks(user: User, pks: Collection[int]) -> QuerySet[Session, int]:
    return Session.objects.visible_to(user).filter(AnyOf("pk", pks)).values_list("pk", flat=True)


def has_archived_sessions(user: User, cwd: str) -> bool:
    """Return whether `user` can see an archived session in `cwd`, or anywhere if it is empty."""
    sessions = get_listed_sessions(user).filter(build_flag_filter("archived", True))
    return (sessions.filter(cwd=cwd) if cwd else sessions).exists()


@cache_for_user
def get_workspaces(user: User) -> tuple[Workspace, ...]:
    """Return the workspaces of the sessions listed for `user`, most recently updated first."""
    counts_by_cwd = dict(_fetch_workspace_counts(user))
    labels = build_workspace_labels(counts_by_cwd)
    return tuple(Workspace(cwd, labels[cwd], count) for cwd, count in counts_by_cwd.items())


@prepare_visibility_query
def _fetch_workspace_counts(user: User) -> QuerySet[Session, tuple[str, int]]:
    has_no_parent = Q(parent=None) | Q(parent__in=Session.objects.filter(is_missing=True))
    is_counted = build_flag_filter("archived", False) & (Q(is_subagent=False) | has_no_parent)
    directories = get_listed_sessions(user).exclude(cwd="").values_list("cwd")
    rows = directories.annotate(session_count=Count("pk", filter=is_counted))
    return rows.alias(last_updated_at=Max("updated_at")).order_by("-last_updated_at")


def build_workspace_labels(paths: Iterable[str]) -> dict[str, str]:
    """Map each POSIX or Windows path to its shortest suffix that no other of `paths` ends with.

    A suffix consists of whole components, and is compared without regard to case or separator. A
    path that has no such suffix is its own label.
    """
    labels = {path: path for path in paths}
    components_by_path = {path: list(_PATH_COMPONENT.finditer(path)) for path in labels}
    for depth in range(1, MAX_LABEL_COMPONENTS + 1):
        suffixes = {
            path: tuple(match[0].casefold() for match in components[-depth:])
            for path, components in components_by_path.items()
        }
        suffix_counts = Counter(suffixes.values())
        for path, suffix in suffixes.items():
            if len(suffix) < depth:
                del components_by_path[path]
            elif suffix_counts[suffix] == 1:
                components = components_by_path.pop(path)
                labels[path] = path[components[-depth].start() : components[-1].end()]
    return labels


@cache_for_user
def count_unindexed_sessions(user: User) -> int:
    """Return the number of sessions visible to `user` that have a log and were never indexed."""
    return len(_fetch_unindexed_pks(user))


@prepare_visibility_query
def _fetch_unindexed_pks(user: User) -> QuerySet[Session, int]:
    return Session.objects.visible_to(user).filter_unindexed().values_list("pk", flat=True)
