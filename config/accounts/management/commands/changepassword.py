import getpass
from typing import Any

from django.contrib.auth.management.commands import changepassword

from config.accounts.models import record_audit_entry


class Command(changepassword.Command):
    """Django's `changepassword` command, with an audit entry."""

    def handle(self, *args: Any, **options: Any) -> str | None:
        output = super().handle(*args, **options)
        record_audit_entry(
            "command line", "set a password", options["username"] or getpass.getuser()
        )
        return output
