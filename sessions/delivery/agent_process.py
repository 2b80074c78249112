"""Serves the web workers' calls in the agent process."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from config.core.errors import DeskError, gettext_noop
from config.rpc import declared_functions
from config.rpc.calls import execute_request
from config.rpc.channel import serve_requests
from sessions.agent.locks import create_agent_process_lock
from sessions.agent.run_manager import run_manager
from sessions.agent.session_state import IDLE
from sessions.composer import outbox
from sessions.event_bus import event_bus
from sessions.models import OutgoingMessage, RunStatus


@contextmanager
def serve_agent_calls() -> Iterator[None]:
    interrupted_pks = _reset_run_statuses()
    with create_agent_process_lock(), serve_requests(partial(execute_request, declared_functions)):
        for session_pk in interrupted_pks:
            event_bus.publish_event(session_pk, "changed", status=IDLE)
        yield


def _reset_run_statuses() -> list[int]:
    """Fail the runs of the previous agent process, and return the pks of their sessions.

    As after any failed turn, the queued messages wait for their senders.
    """
    RunStatus.objects.filter(status=IDLE).delete()
    outbox.pause_messages(OutgoingMessage.objects.all())
    sessions = [row.session for row in RunStatus.objects.select_related("session")]
    for session in sessions:
        run_manager.get_state(session).last_error = DeskError(
            gettext_noop(
                "The turn was interrupted, because the server's agent process exited. "
                "Send a message to continue."
            )
        )
    return [session.pk for session in sessions]
