"""Records which turns a user has seen, and finds the sessions in which a turn has ended since."""

from django.db.models import F, IntegerField, QuerySet
from django.db.models.functions import Cast

from config.accounts.models import User
from config.prepared_queries import prepare_query
from sessions.catalog.logs import open_log
from sessions.event_bus import event_bus
from sessions.models import ReadMark, Session


def mark_read(user: User, session: Session) -> None:
    outline = open_log(session).outline
    values = {"finished_turn_count": outline.turn_count - outline.is_turn_open}
    if ReadMark.objects.filter(user=user, session=session, **values).exists():
        return
    if not ReadMark.objects.update_or_create(values, user=user, session=session)[1]:
        event_bus.publish_event(session.pk, "listed")


def get_unread_pks(user: User) -> set[int]:
    return set(_fetch_unread_pks(user))


@prepare_query
def _fetch_unread_pks(user: User) -> QuerySet[ReadMark, int]:
    finished_turn_count = F("session__turn_count") - Cast("session__is_turn_open", IntegerField())
    marks = ReadMark.objects.filter(user=user, finished_turn_count__lt=finished_turn_count)
    return marks.values_list("session", flat=True)
