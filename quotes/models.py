from pathlib import Path
from typing import Self

from django.conf import settings
from django.db import models
from django.urls import get_script_prefix
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from config.accounts.models import User
from config.limits import MB
from quotes.origins import Origin


class SnapshotQuerySet(models.QuerySet["Snapshot"]):
    def filter_by_owner(self, user: User) -> Self:
        return self.filter(owner=user)

    def filter_evictable(self) -> Self:
        return self.filter(pinned=False, holds=None)

    def filter_unused(self, workspace: Path) -> Self:
        """Keep the snapshots taken in `workspace` that are not pinned, held or sent."""
        origin_json = Origin(workspace=str(workspace)).model_dump_json(exclude_defaults=True)
        return self.filter_evictable().filter(
            uses=None, origin__startswith=origin_json.removesuffix("}")
        )

    def filter_by_text(self, query: str) -> Self:
        """Keep the snapshots that have each word of `query` in their header, id or code."""
        snapshots = self
        for word in query.split():
            paths = {word, word.replace("\\", "/"), word.replace("/", "\\")}
            condition = models.Q(code__icontains=word) | models.Q(token=word)
            for path in paths:
                condition |= models.Q(header__icontains=path)
            snapshots = snapshots.filter(condition)
        return snapshots

    def get_totals(self) -> tuple[int, int]:
        sums = self.aggregate(count=models.Count("*"), size=models.Sum("size", default=0))
        return sums["count"], sums["size"]

    def evict_excess(self) -> None:
        total_count, total_bytes = self.get_totals()
        max_count, max_bytes = get_snapshot_limits()
        if total_count <= max_count and total_bytes <= max_bytes:
            return
        pks_to_delete = []
        # Two snapshots can have the same `last_used_at`, so `pk` breaks ties.
        oldest_first = (
            self.filter_evictable().order_by("last_used_at", "pk").values_list("pk", "size")
        )
        for pk, snapshot_bytes in oldest_first.iterator(100):
            if total_count <= max_count and total_bytes <= max_bytes:
                break
            pks_to_delete.append(pk)
            total_count, total_bytes = total_count - 1, total_bytes - snapshot_bytes
        self.filter(pk__in=pks_to_delete).delete()


def get_snapshot_limits() -> tuple[int, int]:
    """Return the maximum snapshot count and the maximum total bytes, per user."""
    return settings.ENVIRONMENT.desk_snapshot_count, settings.ENVIRONMENT.desk_snapshot_mb * MB


class Snapshot(models.Model):
    """An immutable copy of pasted code."""

    owner = models.ForeignKey(User, models.CASCADE, verbose_name=_("owner"), db_index=False)
    token = models.CharField(_("id"), max_length=64)
    header = models.TextField(_("path and lines"))
    size = models.PositiveIntegerField(_("size"))
    pinned = models.BooleanField(_("pinned"), default=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    last_used_at = models.DateTimeField(_("last used"), default=timezone.now)
    code = models.TextField(_("code"))
    origin = models.TextField(blank=True, default="")  # an `Origin` as JSON, if one was recorded

    objects = SnapshotQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "token"], name="one_snapshot")]
        indexes = [models.Index(fields=["owner", "last_used_at", "size"])]
        verbose_name = _("snapshot")
        verbose_name_plural = _("snapshots")

    def __str__(self) -> str:
        return self.header


class SnapshotHold(models.Model):
    """Prevents the eviction of `snapshot` while `holder`, a draft or a queued message, uses it."""

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="holds")
    holder = models.CharField(max_length=64, db_index=True)

    def __str__(self) -> str:
        return self.holder


class SnapshotUseQuerySet(models.QuerySet["SnapshotUse"]):
    def filter_by_url(self, session_url: str) -> Self:
        """Match `session_url` without the script prefix, which may differ from the recorded one."""
        return self.filter(url__contains=session_url.removeprefix(get_script_prefix().rstrip("/")))


class SnapshotUse(models.Model):
    """Records the URL and title of a session to which `snapshot` was sent."""

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="uses")
    url = models.TextField()
    title = models.TextField()

    objects = SnapshotUseQuerySet.as_manager()

    def __str__(self) -> str:
        return self.title
