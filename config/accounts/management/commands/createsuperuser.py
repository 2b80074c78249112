from typing import Any

from django.contrib.auth.management.commands import createsuperuser

from config.accounts.models import User, record_audit_entry


class Command(createsuperuser.Command):
    """Django's `createsuperuser` command, with an audit entry."""

    def handle(self, *args: Any, **options: Any) -> None:
        administrators = User.objects.filter(is_superuser=True)
        existing_pks = list(administrators.values_list("pk", flat=True))
        super().handle(*args, **options)
        for user in administrators.exclude(pk__in=existing_pks):
            record_audit_entry("command line", "changed a user", f"{user} is_superuser=True")
