"""Homes, sessions, shares, and the queryset that decides session visibility."""

import os
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from django.conf import settings
from django.db import connection, models, transaction
from django.db.models import Exists, F, OuterRef, Q
from django.db.models.lookups import Exact
from django.urls import get_script_prefix, reverse
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from config.accounts.models import User
from config.prepared_queries import prepare_query
from sessions.log.layout import encode_id, find_sqlite_store
from sessions.log.measure import strip_code_tokens
from sessions.log.outline import TITLE_CHARS, TITLE_WORDS

MAX_UTF8_BYTES = 4  # of one character
_LOWERCASE_DRIVE = re.compile(r"[a-z]:[\\/]")


def resolve_dsh_home() -> str:
    """Return DSH_HOME with links resolved, which is the `path` of its Home row."""
    return os.path.realpath(settings.DSH_HOME)


def read_visibility_settings() -> tuple[bool, str]:
    """Return all that `visible_to` and `in_use` depend on, apart from the database."""
    return settings.TEAM_MODE, resolve_dsh_home()


def prepare_visibility_query[**P, R](
    build: Callable[P, models.QuerySet[Any, R]],
) -> Callable[P, list[R]]:
    """Like `prepare_query`, for a function `build` that calls `visible_to` or `in_use`."""
    return prepare_query(build, read_visibility_settings)


class HomeQuerySet(models.QuerySet["Home"]):
    def in_use(self) -> Self:
        """Exclude the homes of previous DSH_HOME values, whose rows are kept but hidden."""
        return self.filter(~Q(kind=Home.Kind.DSH) | Q(path=resolve_dsh_home()))

    def get_or_create_managed(self, owner: User, kind: str) -> Home:
        """Return the home of `owner` and `kind` in Desk's data directory, creating its row."""
        path = f"homes/{owner.pk}-{kind}"
        return self.get_or_create(path=path, defaults={"owner": owner, "kind": kind})[0]

    def get_writable_home(self, owner: User) -> Home:
        """Return the home for the new sessions and forks of `owner`.

        A DSH with a SQLite store imports a log once, and ignores what is appended to it later.
        """
        dsh_home = self.in_use().filter(owner=owner, kind=Home.Kind.DSH).first()
        if dsh_home and not find_sqlite_store(dsh_home.directory):
            return dsh_home
        return self.get_or_create_managed(owner, Home.Kind.PERSONAL)


class Home(models.Model):
    class Kind(models.TextChoices):
        DSH = "dsh"
        PERSONAL = "personal"
        SAMPLES = "samples"
        PUSHED = "pushed"

    path = models.TextField(unique=True)  # relative to the data directory for a managed home
    owner = models.ForeignKey(User, models.PROTECT, related_name="homes")
    kind = models.CharField(max_length=16, choices=Kind)

    objects = HomeQuerySet.as_manager()

    def __str__(self) -> str:
        return self.path

    @property
    def directory(self) -> Path:
        """The home's path. DSH_HOME is left unresolved, because DSH's lock names depend on it."""
        is_linked = self.kind == self.Kind.DSH and self.path != str(settings.DSH_HOME)
        if is_linked and self.path == resolve_dsh_home():
            return Path(settings.DSH_HOME)
        return Path(settings.DATA_DIR, self.path)

    @property
    def is_dsh_home_substitute(self) -> bool:
        """Whether `get_writable_home` returns this home because DSH_HOME has a SQLite store."""
        if self.kind != self.Kind.PERSONAL or not find_sqlite_store(Path(settings.DSH_HOME)):
            return False
        return Home.objects.in_use().filter(owner=self.owner_id, kind=self.Kind.DSH).exists()


def build_flag_filter(flag: str, value: bool) -> Q:
    """Match sessions whose `flag` ("pinned" or "archived") equals `value`.

    If the owner has not set `flag`, DSH's value is compared.
    """
    return Q(**{flag: value}) | Q(**{flag: None, f"dsh_{flag}": value})


HAS_LOG = ~Q(log_path="")  # a new session has no log until its first prompt
HAS_STALE_INDEX = ~Q(file_signature=F("indexed_signature"))
# An `indexed_signature` that equals no file signature. "" means that the session is not indexed.
STALE_SIGNATURE = "stale"
# A session has one parent, so a cycle of parent ids can only lead back to the first session.
# "+ 0" keeps SQLite from using the index on `home_id` instead of that on `parent_id`.
SUBAGENT_PKS_SQL = """
    WITH RECURSIVE member(id, home_id, depth) AS (
        SELECT id, home_id, 0 FROM {table} WHERE id = %s
        UNION ALL SELECT s.id, s.home_id, depth + 1
        FROM {table} s JOIN member ON s.parent_id = member.id
        WHERE s.is_subagent AND s.id <> %s AND s.home_id + 0 = member.home_id
    )
    SELECT id FROM member WHERE depth > 0 ORDER BY depth, id
"""


class SessionQuerySet(models.QuerySet["Session"]):
    def mark_index_stale(self, **changes: object) -> int:
        """Schedule these sessions for indexing, and set the fields in `changes` in the same query.

        The indexer updates their titles, and the items that changed since `indexed_end_offset`.
        """
        return self.update(indexed_signature=STALE_SIGNATURE, **changes)

    def mark_unindexed(self, **changes: object) -> int:
        """Like `mark_index_stale`, for sessions whose documents are absent or invalid."""
        return self.update(indexed_signature="", indexed_end_offset=0, **changes)

    def reset_index_offset(self) -> int:
        """Make the next indexing of these sessions start at the beginning of their logs."""
        return self.update(indexed_end_offset=0)

    def filter_unindexed(self) -> Self:
        """Return the sessions that have a log, but no documents in the search index yet."""
        return self.filter(indexed_signature="").exclude(file_signature="")


class SessionManager(models.Manager["Session"]):
    def visible_to(self, user: User, *, require_edit: bool = False) -> SessionQuerySet:
        """Return the sessions that `user` can read, or edit if `require_edit` is true.

        Every visibility check goes through this method.
        """
        return _build_visible_queryset(user.pk, require_edit, *read_visibility_settings()).all()


@lru_cache(maxsize=1024)
def _build_visible_queryset(
    user_id: int, require_edit: bool, include_shares: bool, dsh_home: str
) -> SessionQuerySet:
    """Cache the unevaluated queryset, because building it takes longer than executing it."""
    # "+ 0" keeps SQLite from starting at the index on `owner`, and then reading all of a home's
    # sessions even if the caller selects a few by pk, parent or time.
    access_filter = Q(Exact(F("home__owner__pk") + 0, user_id))
    if include_shares:
        shares = Share.objects.granted_to(user_id)
        shares = shares.filter(can_edit=True) if require_edit else shares
        access_filter |= Q(Exists(shares.filter(session=OuterRef("pk"))))
    home_filter = ~Q(home__kind=Home.Kind.DSH) | Q(home__path=dsh_home)
    sessions = Session.objects.filter(access_filter, home_filter, is_missing=False)
    return sessions.select_related("home")


class Session(models.Model):
    """A DSH session. Indexing sets `is_missing` instead of deleting it, to keep users' rows."""

    home = models.ForeignKey(Home, models.CASCADE, related_name="sessions")
    dsh_id = models.TextField(db_index=True)

    # Set by the owner. If `pinned` or `archived` is null, DSH's value applies.
    name = models.TextField(blank=True)
    pinned = models.BooleanField(null=True)
    archived = models.BooleanField(null=True)
    permission = models.CharField(max_length=32, blank=True)
    route = models.JSONField(null=True, blank=True)

    # Copied from the log.
    log_path = models.TextField(blank=True)  # relative to the home
    is_missing = models.BooleanField(default=False)
    title = models.TextField(blank=True)
    first_prompt = models.TextField(blank=True)
    first_item_id = models.TextField(blank=True)
    cwd = models.TextField(blank=True)  # after `normalize_drive_letter`
    parent_dsh_id = models.TextField(blank=True)
    parent = models.ForeignKey("self", models.SET_NULL, null=True, related_name="children")
    is_subagent = models.BooleanField(default=False)
    subagent_label = models.TextField(blank=True, db_default="")  # pages show it instead of `title`
    has_inherited_events = models.BooleanField(default=False)
    last_inherited_item_id = models.TextField(blank=True)
    turn_count = models.IntegerField(default=0)
    is_turn_open = models.BooleanField(default=False, db_default=False)
    has_failed = models.BooleanField(default=False)
    read_error = models.JSONField(null=True, blank=True)  # [message id, interpolation values]
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now, db_index=True)
    dsh_pinned = models.BooleanField(default=False)
    dsh_archived = models.BooleanField(default=False)

    # The log's FileSignature as a string: at the last scan, when the fields above were copied, and
    # when the log was last indexed.
    file_signature = models.TextField(blank=True)
    metadata_signature = models.TextField(blank=True)
    indexed_signature = models.TextField(blank=True, db_index=True)
    indexed_end_offset = models.BigIntegerField(default=0)
    indexed_fingerprint = models.BigIntegerField(default=0)

    objects = SessionManager.from_queryset(SessionQuerySet)()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["home", "dsh_id"], name="unique_session_home_dsh_id")
        ]
        indexes = [
            models.Index(
                fields=["updated_at"],
                condition=build_flag_filter("pinned", True),
                name="session_pinned_updated_idx",
            ),
            models.Index(
                fields=["updated_at"], condition=HAS_STALE_INDEX, name="session_stale_updated_idx"
            ),
        ]
        verbose_name = _("session")

    def __str__(self) -> str:
        # Without a title model, DSH's title is the first five words or 40 bytes of the first prompt.
        title = strip_code_tokens(self.title)
        is_at_limit = (
            len(self.title.split()) == TITLE_WORDS
            or len(self.title.encode()) > TITLE_CHARS - MAX_UTF8_BYTES
        )
        if (is_at_limit or not title) and self.first_prompt.startswith(title):
            title = self.first_prompt
        return self.name or self.subagent_label or title or gettext("Untitled session")

    def get_absolute_url(self) -> str:
        return self.get_url("session")

    def get_url(self, url_name: str) -> str:
        home_id = None if self.home.kind == Home.Kind.DSH else self.home_id
        return _reverse_session_url(url_name, self.dsh_id, home_id, get_script_prefix())

    def get_subagent_pks(self) -> list[int]:
        """Return the pks of all descendant subagents, parents before their children."""
        with connection.cursor() as cursor:
            cursor.execute(SUBAGENT_PKS_SQL.format(table=self._meta.db_table), [self.pk, self.pk])
            return [pk for (pk,) in cursor.fetchall()]

    def get_subagents(self) -> list[Session]:
        pks = self.get_subagent_pks()
        subagents = self.home.sessions.in_bulk(pks)
        return [subagents[pk] for pk in pks if pk in subagents]

    @property
    def log_file(self) -> Path:
        return self.home.directory / self.log_path

    @property
    def audit_reference(self) -> str:
        """The identifier of this session in audit entries."""
        return f"{self.home_id}/{self.dsh_id}"

    @property
    def workspace_name(self) -> str:
        return get_directory_name(self.cwd)

    @property
    def is_pinned(self) -> bool:
        return self.dsh_pinned if self.pinned is None else self.pinned

    @property
    def is_archived(self) -> bool:
        return self.dsh_archived if self.archived is None else self.archived


@lru_cache(maxsize=4096)
def _reverse_session_url(
    url_name: str, dsh_id: str, home_id: int | None, script_prefix: str
) -> str:
    """Cache `reverse`, which session lists call repeatedly with the same arguments.

    `script_prefix` is only part of the cache key.
    """
    return reverse(
        url_name, kwargs={"directory": encode_id(dsh_id)} | ({"home": home_id} if home_id else {})
    )


def normalize_drive_letter(path: str) -> str:
    """Return `path` with an upper-case drive letter. VS Code's terminal has a lower-case one."""
    return path[0].upper() + path[1:] if _LOWERCASE_DRIVE.match(path) else path


def get_directory_name(path: str) -> str:
    """Return the last component of the POSIX or Windows `path`."""
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2] or path


class ShareQuerySet(models.QuerySet["Share"]):
    def granted_to(self, user: User | int) -> Self:
        return self.filter(Q(user=user) | Q(user=None))

    def copy_to_subagents(self, session: Session) -> None:
        """Replace the shares of the subagents of `session` with copies of its own.

        The copies let `visible_to` use a non-recursive query.
        """
        with transaction.atomic():
            Session.objects.select_for_update(no_key=True).filter(pk=session.pk).exists()
            subagents, shares = session.get_subagents(), list(session.shares.all())
            self.filter(session__in=subagents).delete()
            Share.objects.bulk_create(
                Share(session=subagent, user_id=share.user_id, can_edit=share.can_edit)
                for subagent in subagents
                for share in shares
            )


class Share(models.Model):
    session = models.ForeignKey(Session, models.CASCADE, "shares", verbose_name=_("session"))
    user = models.ForeignKey(
        User, models.CASCADE, null=True, blank=True, verbose_name=_("user"),
        help_text=_("Empty for the whole team."),
    )  # fmt: skip
    can_edit = models.BooleanField(_("may edit"), default=False)

    objects = ShareQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["session", "user"], name="share_session_user_idx")]
        verbose_name = _("share")
        verbose_name_plural = _("shares")

    def __str__(self) -> str:
        return str(self.user or gettext("Whole team"))
