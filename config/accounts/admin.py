from typing import Any

from django.apps import apps
from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.models import Group
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from config.accounts.forms import AdminPasswordForm, AdminUserForm
from config.accounts.models import AuditEntry, Token, User, record_audit_entry

# `username` is included because single sign-on maps identities to accounts by it.
AUDITED_FIELDS = ("username", "is_active", "is_superuser", "agent_directories")
PASSWORD_URL_NAME = "auth_user_password_change"

admin.site.site_header = admin.site.site_title = "DSH Desk"
admin.site.unregister(Group)


@admin.register(User)
class DeskUserAdmin(UserAdmin):  # type: ignore[type-arg]
    form = AdminUserForm
    change_password_form = AdminPasswordForm
    list_display = ["username", "is_active", "is_superuser", "agent_directories", "last_login"]
    list_filter = ["is_active", "is_superuser"]
    fieldsets = [
        (None, {"fields": ["username", "password", "is_active", "is_superuser"]}),
        (_("Running the agent"), {"fields": ["agent_directories"]}),
    ]

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        obj.is_staff = obj.is_superuser
        super().save_model(request, obj, form, change)
        changed_fields = (name for name in form.changed_data if name in AUDITED_FIELDS)
        changes = (f"{name}={getattr(obj, name)!r}" for name in changed_fields)
        previous_name = form.initial["username"] if change else obj.username
        record_audit_entry(request.user, "changed a user", " ".join((previous_name, *changes)))

    def log_change(self, request: HttpRequest, obj: User, message: Any) -> Any:
        # Django's password change view does not call `save_model`.
        if request.resolver_match and request.resolver_match.url_name == PASSWORD_URL_NAME:
            record_audit_entry(request.user, "set a password", obj)
        return super().log_change(request, obj, message)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # deactivate instead, because sessions and shares reference the user


@admin.register(Token)
class TokenAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = readonly_fields = ("user", "kind", "name", "created_at")

    def delete_model(self, request: HttpRequest, obj: Token) -> None:
        obj.delete_and_audit(request.user)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Token]) -> None:
        for token in queryset:
            self.delete_model(request, token)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


@admin.register(AuditEntry)
class AuditAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["created_at", "actor", "action", "subject"]
    list_filter = ["action", "actor"]
    search_fields = ["subject"]
    ordering = ["-created_at"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


if apps.is_installed("axes"):
    from axes.admin import AccessAttemptAdmin
    from axes.models import AccessAttempt

    admin.site.unregister(AccessAttempt)

    @admin.register(AccessAttempt)
    class LockoutAdmin(AccessAttemptAdmin):
        def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
            for attempt in queryset:
                # An unknown name may be a password that was typed into the wrong field.
                user = User.objects.filter(username=attempt.username).first()
                record_audit_entry(
                    request.user, "cleared a lockout", f"{user or '?'} {attempt.ip_address}"
                )
            return super().log_deletions(request, queryset)
