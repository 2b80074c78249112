from django.apps import AppConfig
from django.db.models.signals import pre_delete
from django.utils.translation import gettext_lazy as _

from config.accounts.signals import access_revoked
from sessions.receivers import (
    free_checkpoint_storage,
    handle_access_revoked,
    merge_drafts,
    start_title_call,
)
from sessions.signals import sessions_merging, turn_started


class SessionsConfig(AppConfig):
    name = "sessions"
    label = "agent_sessions"  # Django's own app has the label "sessions"
    verbose_name = _("Sessions")

    def ready(self) -> None:
        access_revoked.connect(handle_access_revoked)
        sessions_merging.connect(merge_drafts)
        turn_started.connect(start_title_call)
        pre_delete.connect(free_checkpoint_storage, sender=self.get_model("Session"))
