"""Moves what users stored about a session to its new home, after DSH's directory has moved.

A session has moved if its log is in the new home and no separate copy remains in the old one. So
two homes that both exist stay apart, even if one is a copy of the other.
"""

import os
from contextlib import suppress
from pathlib import Path

from django.db import IntegrityError, models, transaction

from sessions.log import layout
from sessions.log.fold import read_header
from sessions.log.frames import UnreadableLogError
from sessions.models import Home, Session, Share, Usage
from sessions.signals import sessions_merging

OWNER_FIELDS = ("name", "pinned", "archived", "permission", "route")


def relocate_sessions(home: Home) -> bool:
    """Reassign to `home` the sessions whose logs moved there. Return whether there were any."""
    has_moved = False
    for old_home in Home.objects.filter(kind=Home.Kind.DSH).exclude(pk=home.pk).order_by("-pk"):
        if moved_pks := _find_moved_sessions(old_home, home):
            has_moved |= _move_sessions(old_home, home, moved_pks)
    return has_moved


def _find_moved_sessions(old_home: Home, home: Home) -> set[int]:
    old_directory, directory = old_home.directory, home.directory
    rows = list(old_home.sessions.values_list("pk", "log_path", "is_missing", "created_at"))
    unlogged_pks = {
        pk for pk, log_path, is_missing, _created_at in rows if not log_path and not is_missing
    }
    with suppress(OSError):
        if old_directory.samefile(directory):
            return unlogged_pks | {pk for pk, log_path, *_rest in rows if log_path}
    moved_pks = set()
    for pk, log_path, _is_missing, created_at in rows:
        session_path = log_path.rpartition("/")[0]
        # As strings: this runs for every session of a home that has not moved.
        if session_path and os.path.isdir(f"{directory}/{session_path}"):  # noqa: PTH112
            if _is_separate_copy(f"{old_directory}/{log_path}", f"{directory}/{log_path}"):
                continue
            old_log = layout.find_current_log(old_directory / session_path)
            log = layout.find_current_log(directory / session_path)
            if log and _is_moved_log(old_log, log, created_at.timestamp()):
                moved_pks.add(pk)
    # A session with no log yet has only a draft, which follows the home as a whole.
    is_related = moved_pks or not any(log_path for _pk, log_path, *_rest in rows)
    is_old_home_empty = not any(layout.iter_log_path_strings(old_directory))
    if is_old_home_empty and is_related and (moved_pks or not old_directory.exists()):
        moved_pks |= unlogged_pks
    return moved_pks


def _is_separate_copy(old_path: str, path: str) -> bool:
    """Return whether both files exist and are distinct, without listing their directories."""
    with suppress(OSError):
        return not os.path.samefile(old_path, path)  # noqa: PTH121
    return False


def _is_moved_log(old_log: Path | None, log: Path, created_at: float) -> bool:
    """Return whether `log` is the same file as `old_log`, or was created at `created_at`.

    `created_at` is in seconds. The session id alone is not enough, because users can choose it.
    """
    with suppress(UnreadableLogError, OSError):
        if old_log:
            return old_log.samefile(log)
        return abs(read_header(log)[0].created_at / 1000 - created_at) < 0.0005
    return False


def _move_sessions(old_home: Home, home: Home, moved_pks: set[int]) -> bool:
    """Return False, and move nothing, if `home` has sessions of another owner."""
    with transaction.atomic():
        # The lock makes a concurrent process wait, and then find these rows moved or emptied.
        Home.objects.select_for_update().get(pk=old_home.pk)
        targets = {session.dsh_id: session for session in home.sessions.all()}
        if home.owner_id != old_home.owner_id:  # the first administrator has changed since
            logged_pks = old_home.sessions.exclude(log_path="").values_list("pk", flat=True)
            if targets or moved_pks.isdisjoint(logged_pks):
                return False
            home.owner_id = old_home.owner_id
            home.save(update_fields=["owner"])
        for source in old_home.sessions.exclude(log_path="", is_missing=True):
            if source.pk not in moved_pks:
                continue
            if target := targets.get(source.dsh_id):
                _merge_sessions(source, target)
            else:
                # Reindex it, because each search document is tagged with its home.
                Session.objects.filter(pk=source.pk).mark_unindexed(home=home, is_missing=False)
    return True


def _merge_sessions(source: Session, target: Session) -> None:
    """Move the user data of `source` to `target`. On conflict, the newer value in `target` wins."""
    sessions_merging.send(Session, source=source, target=target)
    inherited_fields = {
        name: getattr(source, name) for name in OWNER_FIELDS if getattr(target, name) in ("", None)
    }
    target_queryset = Session.objects.filter(pk=target.pk)
    if inherited_fields.get("name"):  # the name is indexed as the title
        target_queryset.mark_unindexed(**inherited_fields)
    else:
        target_queryset.update(**inherited_fields)
    for user_pk in target.shares.values_list("user", flat=True):
        Share.objects.filter(session=source, user=user_pk).delete()
    for relation in Session._meta.related_objects:
        if relation.related_model is not Usage:
            _reassign_rows(relation, source, target)
    source.usage.filter(is_logged=False).update(session=target)  # the rest is read from the log
    # Keep the `source` row: `purge_sessions` needs its primary key to delete its search documents.
    defaults = {name: getattr(Session(), name) for name in OWNER_FIELDS}
    Session.objects.filter(pk=source.pk).update(
        log_path="", is_missing=True, parent=None, **defaults
    )


def _reassign_rows(relation: models.ForeignObjectRel, source: Session, target: Session) -> None:
    field_name, manager = relation.field.name, relation.related_model._base_manager
    for pk in manager.filter(**{field_name: source}).values_list("pk", flat=True):
        with suppress(IntegrityError), transaction.atomic():  # `target` has a row for this already
            manager.filter(pk=pk).update(**{field_name: target})
