from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import filesizeformat
from django.template.loader import render_to_string
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from config.accounts.models import User, record_audit_entry
from quotes.models import Snapshot, get_snapshot_limits


@admin.register(Snapshot)
class SnapshotAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = [
        "render_header",
        "owner",
        "format_size",
        "last_used_at",
        "pinned",
        "render_uses",
    ]
    list_filter = ["owner", "pinned", "last_used_at", "created_at"]
    search_fields = ["header", "token", "code"]
    ordering = ["-last_used_at", "-pk"]
    actions = ["pin_snapshots", "unpin_snapshots", "evict_snapshots"]
    readonly_fields = (
        "header", "token", "owner", "format_size", "created_at", "last_used_at", "render_uses", "render_code",
    )  # fmt: skip
    fields = ("pinned", *readonly_fields)

    class Media:
        css = {"all": ["css/syntax.css", "css/snapshot_admin.css"]}

    def get_queryset(self, request: HttpRequest) -> QuerySet[Snapshot]:
        return Snapshot.objects.select_related("owner").prefetch_related("uses").defer("code")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # `evict_snapshots` deletes, and skips pinned and held snapshots

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if query := request.GET.get("q"):  # search results reveal the contents of snapshots
            record_audit_entry(request.user, "searched snapshots", query)
        max_count, max_bytes = get_snapshot_limits()
        owners = User.objects.filter(pk__in=Snapshot.objects.values("owner")).order_by("username")
        totals = [
            (owner, *Snapshot.objects.filter_by_owner(owner).get_totals()) for owner in owners
        ]
        return super().changelist_view(
            request, {"totals": totals, "max_count": max_count, "max_bytes": max_bytes}
        )

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        snapshot = super().get_object(request, *args, **kwargs)
        if snapshot and snapshot.owner != request.user:
            record_audit_entry(
                request.user, "viewed a snapshot", f"{snapshot.owner}: {snapshot.token}"
            )
        return snapshot

    @admin.display(description=_("path and lines"), ordering="header")
    def render_header(self, snapshot: Snapshot) -> str:
        return format_html("{}<small>{}</small>", snapshot.header, snapshot.token)

    @admin.display(description=_("size"), ordering="size")
    def format_size(self, snapshot: Snapshot) -> str:
        return filesizeformat(snapshot.size)

    @admin.display(description=_("sent to"))
    def render_uses(self, snapshot: Snapshot) -> str:
        uses = ((use.url, use.title) for use in snapshot.uses.all())
        return format_html_join(", ", '<a href="{}">{}</a>', uses)

    @admin.display(description=_("code"))
    def render_code(self, snapshot: Snapshot) -> str:
        return render_to_string("quotes/listing.html", {"snapshot": snapshot})

    @admin.action(description=_("Pin, to keep from eviction"))
    def pin_snapshots(self, request: HttpRequest, snapshots: QuerySet[Snapshot]) -> None:
        message = gettext("Pinned: %(count)s.")
        self.message_user(request, message % {"count": snapshots.update(pinned=True)})

    @admin.action(description=_("Unpin, to allow eviction"))
    def unpin_snapshots(self, request: HttpRequest, snapshots: QuerySet[Snapshot]) -> None:
        message = gettext("Unpinned: %(count)s.")
        self.message_user(request, message % {"count": snapshots.update(pinned=False)})

    @admin.action(description=_("Evict now"))
    def evict_snapshots(self, request: HttpRequest, snapshots: QuerySet[Snapshot]) -> None:
        selected_snapshots = Snapshot.objects.filter(
            pk__in=list(snapshots.values_list("pk", flat=True))
        )
        evicted_count = selected_snapshots.filter_evictable().delete()[1].get("quotes.Snapshot", 0)
        message = gettext("Evicted: %(evicted)s. Kept, as pinned or in a draft: %(kept)s.")
        self.message_user(
            request, message % {"evicted": evicted_count, "kept": selected_snapshots.count()}
        )
