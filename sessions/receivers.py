"""Signal receivers. `SessionsConfig.ready` connects them."""

from typing import Any

from sessions.event_bus import event_bus
lazy from sessions.agent.run import Run
lazy from sessions.checkpoints import retention
lazy from sessions.composer import drafts
lazy from sessions.delivery import rerunning, run_control, titling
lazy from sessions.models import Session


def handle_access_revoked(**_kwargs: Any) -> None:
    event_bus.disconnect_all()  # each stream caches the sessions visible to its user
    run_control.stop_unauthorized_runs()
    rerunning.stop_unauthorized_calls()


def free_checkpoint_storage(instance: Session, **_kwargs: Any) -> None:
    """Delete the blobs of the session `instance`, which is being deleted."""
    workspaces = instance.checkpoints.values_list("workspace", flat=True)
    if workspaces or instance.blob_holds.exists():  # garbage collection lists the whole store
        retention.purge_workspaces(workspaces)


def merge_drafts(source: Session, target: Session, **_kwargs: Any) -> None:
    """Prepend each draft of `source` to the same user's draft of `target`."""
    for draft in source.drafts.exclude(message="").select_related("user"):
        drafts.move_draft(draft.user, source, target)


def start_title_call(run: Run, **_kwargs: Any) -> None:
    titling.start_automatic_title(run)
