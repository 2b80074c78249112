"""Makes DSH compact a session, and waits for Desk's summaries."""

from sessions.agent.run_manager import run_manager
from sessions.projection import summarizing


def compact_in_dsh(home, session_id):
    """Run DSH's own `/compact`. Return whether it found enough to compact."""
    with run_manager.get_runtime_pool(home).lease_runtime() as runtime:
        runtime.bridge.open_session(session_id)
        try:
            return runtime.bridge.execute_command(session_id, "/compact").kind == "success"
        finally:
            runtime.bridge.close_session(session_id)


def wait_for_summary(user, session):
    """Wait until the summary call has ended, and return its error, or None."""
    entry = summarizing.find_summary_call(user, session)
    assert not entry or entry.ended_event.wait(60)
    return entry and entry.error
