"""Forms for listing, creating and updating sessions."""

from typing import override

from config.forms import SanitizedTextField
from sessions.formatting import format_session_name
from sessions.forms.fields import (
    MAX_INTEGER_DIGITS,
    DirectoryField,
    LenientField,
    LenientForm,
    LenientIntegerField,
    PresenceField,
)
from sessions.models.sessions import normalize_drive_letter
from sessions.transcript.session_list import MAX_PAGE_SIZE, PAGE_SIZE, SessionListQuery


class IntegerSetField(LenientField):
    """The non-negative integers in a comma-separated value. Other parts are ignored."""

    @override
    def to_python(self, value: str | None) -> frozenset[int]:
        parts = (value or "").split(",")
        return frozenset(
            int(part) for part in parts if part.isdecimal() and len(part) <= MAX_INTEGER_DIGITS
        )


class SessionListForm(LenientForm):
    limit = LenientIntegerField(default=PAGE_SIZE, max_value=MAX_PAGE_SIZE)
    archived = PresenceField()
    workspace = SanitizedTextField()
    current = LenientIntegerField()  # pk of the session to highlight in the sidebar
    expand = IntegerSetField()  # pks of the sessions whose forks and subagents are listed

    def get_query(self) -> SessionListQuery:
        fields = self.get_cleaned_data()
        return SessionListQuery(
            limit=fields["limit"],
            is_archived=fields["archived"],
            cwd=normalize_drive_letter(fields["workspace"]),
            current_session_pk=fields["current"],
            expanded_pks=fields["expand"],
        )


class AboutPaneForm(LenientForm):
    subagents = PresenceField()  # requests only the list of subagents


class NewSessionForm(LenientForm):
    cwd = DirectoryField()


class OptionalFlagField(LenientField):
    """True for "1", False for any other value, and None if the parameter is missing."""

    @override
    def to_python(self, value: str | None) -> bool | None:
        return None if value is None else value == "1"


class SessionNameField(LenientField):
    """A name of one line, or None if the parameter is missing."""

    @override
    def to_python(self, value: str | None) -> str | None:
        return None if value is None else format_session_name(value)


class UpdateSessionForm(LenientForm):
    name = SessionNameField()
    pinned = OptionalFlagField()
    archived = OptionalFlagField()
