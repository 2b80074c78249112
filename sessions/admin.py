from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from sessions.models import Share
from sessions.sharing import shares


@admin.register(Share)
class ShareAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """Lists and revokes shares; only an owner grants them. Shows ids, since titles are private."""

    list_display = fields = ("session_id_in_dsh", "owner", "shared_with", "can_edit")
    list_filter = ["can_edit", "user"]
    search_fields = ["session__dsh_id", "session__home__owner__username"]
    actions = ["revoke_shares"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Share]:
        root_shares = Share.objects.filter(session__is_subagent=False)  # subagents inherit these
        return root_shares.select_related("session__home__owner", "user")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # `revoke_shares` also deletes the subagents' shares

    @admin.display(description=_("session"))
    def session_id_in_dsh(self, share: Share) -> str:
        return share.session.dsh_id

    @admin.display(description=_("owner"))
    def owner(self, share: Share) -> str:
        return share.session.home.owner.get_username()

    @admin.display(description=_("shared with"))
    def shared_with(self, share: Share) -> str:
        return str(share)

    @admin.action(description=_("Revoke"))
    def revoke_shares(self, request: HttpRequest, queryset: QuerySet[Share]) -> None:
        for share in queryset:
            shares.revoke_share(request.user, share)
