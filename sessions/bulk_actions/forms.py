"""The selection of sessions that a bulk action receives."""

from config.accounts.models import User
from config.core.errors import DeskError, TooLargeError, gettext_noop
from sessions.forms.fields import MAX_INTEGER_DIGITS, LenientForm, TextSetField
from sessions.forms.lists import OptionalFlagField
from sessions.models import Session

MAX_SELECTED_SESSIONS = 200


class SelectionForm(LenientForm):
    session = TextSetField()  # primary keys
    archived = OptionalFlagField()

    def get_sessions(self, user: User) -> list[Session]:
        """Return the selected sessions that `user` can still see, newest first."""
        values = self.get_cleaned_data()["session"]
        if len(values) > MAX_SELECTED_SESSIONS:
            raise TooLargeError(
                gettext_noop("Select at most %(limit)s sessions at a time."),
                limit=MAX_SELECTED_SESSIONS,
            )
        pks = [int(pk) for pk in values if pk.isdecimal() and len(pk) <= MAX_INTEGER_DIGITS]
        sessions = Session.objects.visible_to(user).filter(pk__in=pks).order_by("-updated_at")
        if not sessions:
            raise DeskError(gettext_noop("No session is selected, or it no longer exists."))
        return list(sessions)
