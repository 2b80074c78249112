import re
from pathlib import Path
from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth.forms import AdminPasswordChangeForm, UserChangeForm, UsernameField
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from config.accounts.models import User
from config.forms import ParameterForm, SanitizedTextField

MAX_TOKEN_NAME_CHARS = 100
MAX_PK_DIGITS = 16
LIST_SEPARATOR = re.compile(r"[,;:，；、\s]+(?=[/\\~]|[A-Za-z]:[/\\])|[,;，；、]$")


class UsernameForm(forms.Form):
    # Normalized as on the sign-in form, or a name in full-width letters could never sign in.
    username = UsernameField(max_length=150, validators=[UnicodeUsernameValidator()])


class SubmittedUsernameForm(ParameterForm):
    """The unvalidated username of a failed sign-in."""

    username = SanitizedTextField()


class PersonalTokenForm(ParameterForm):
    """Revokes the token whose primary key is `revoke`, or else creates one named `name`."""

    name = SanitizedTextField()
    revoke = SanitizedTextField()

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        return name[:MAX_TOKEN_NAME_CHARS]

    def clean_revoke(self) -> int | None:
        """Return None if `revoke` is absent, and 0, which matches no row, if it is malformed."""
        if "revoke" not in self.data:
            return None
        digits = self.cleaned_data["revoke"][:MAX_PK_DIGITS]
        return int(digits) if digits.isdecimal() else 0


class AdminUserForm(UserChangeForm):  # type: ignore[type-arg]
    def clean_agent_directories(self) -> str:
        """Validate new lines only, so that a stored mistake cannot prevent deactivation."""
        text: str = self.cleaned_data["agent_directories"]
        stored_lines = {line.strip() for line in self.instance.agent_directories.splitlines()}
        for line in map(str.strip, text.splitlines()):
            if line and line not in stored_lines and not _is_single_absolute_path(line):
                raise ValidationError(
                    _("Invalid line “%(line)s”: expected one absolute path on each line."),
                    params={"line": line},
                )
        return text


def _is_single_absolute_path(line: str) -> bool:
    path = Path(line)
    has_separator = LIST_SEPARATOR.search(line.removeprefix(path.drive))
    return path.is_absolute() and (path.is_dir() or not has_separator)


class AdminPasswordForm(AdminPasswordChangeForm):  # type: ignore[type-arg]
    user: User

    def clean(self) -> dict[str, Any] | None:
        cleaned_data = super().clean()
        is_disabling = not self.cleaned_data.get("set_usable_password", True)
        needs_password = settings.TEAM_MODE and not settings.ENVIRONMENT.desk_user_header
        if is_disabling and needs_password and self.user.is_last_administrator():
            message = _("%(name)s is the only active administrator. Make another one first.")
            self.add_error("usable_password", message % {"name": self.user.username})
        return cleaned_data
