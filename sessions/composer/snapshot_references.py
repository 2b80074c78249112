"""Finds the drafts, waiting messages and sessions that refer to snapshots."""

import re
from collections import defaultdict
from collections.abc import Collection

from django.db.models import Q

from config.accounts.models import User
from quotes.library import Reference
from quotes.models import SnapshotUse
from sessions.composer.chips import DraftMessage
from sessions.log.layout import decode_id
from sessions.models import Draft, OutgoingMessage, Session

_SESSION_URL = re.compile(r".*/s/(?P<directory>[^/]+)/")


def find_references(user: User, snapshot_ids: Collection[str]) -> dict[str, list[Reference]]:
    """The `quotes.library.ReferenceFinder`. It omits the sessions that `user` cannot see.

    It reads the messages, since a `SnapshotHold` can outlast a paste that was undone.
    """
    references: defaultdict[str, list[Reference]] = defaultdict(list)
    if not snapshot_ids:
        return references
    sessions = Session.objects.visible_to(user).select_related("home")
    has_id = Q(*(Q(message__contains=each) for each in snapshot_ids), _connector=Q.OR)
    condition = has_id & Q(user=user, session__in=sessions.values("pk"))
    rows: list[Draft | OutgoingMessage] = [
        *Draft.objects.filter(condition).select_related("session__home"),
        *OutgoingMessage.objects.filter(condition).select_related("session__home"),
    ]
    for row in rows:
        reference = Reference(
            "draft" if isinstance(row, Draft) else "waiting",
            str(row.session),
            row.session.get_absolute_url(),
        )
        for snapshot_id in DraftMessage.model_validate_json(row.message).snapshot_ids:
            references[snapshot_id].append(reference)

    # `SnapshotUse.title` is not shown: the session may have been renamed or redacted since.
    uses = SnapshotUse.objects.filter(snapshot__owner=user, snapshot__token__in=snapshot_ids)
    matches = [
        (snapshot_id, url, match)
        for snapshot_id, url in uses.order_by("-pk").values_list("snapshot__token", "url")
        if (match := _SESSION_URL.match(url))
    ]
    session_ids = {decode_id(match["directory"]) for *_, match in matches}
    titles = {
        session.get_absolute_url(): str(session)
        for session in sessions.filter(dsh_id__in=session_ids)
    }
    for snapshot_id, url, match in matches:
        if match[0] in titles:
            references[snapshot_id].append(Reference("sent", titles[match[0]], url))
    return references
