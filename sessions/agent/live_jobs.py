"""The running jobs of a run and the end of their output. It is a preview only, and never stored."""

from dataclasses import dataclass

from sessions.agent.terminal_output import append_output, drop_first_line
from sessions.event_bus import event_bus
from sessions.log.events import DshModel, Json


@dataclass(frozen=True, slots=True)
class Job:
    id: str
    session_id: str  # of the run's session, or of one of its subagents
    call_id: str  # DSH's id of the tool call that started it, if any
    label: str
    is_background: bool
    is_stopping: bool
    output: str  # see terminal_output.py


class JobNotification(DshModel):
    """Sent by bridge_live_jobs.mjs."""

    id: str
    session_id: str
    call_id: str
    label: str
    is_background: bool
    is_stopping: bool
    has_ended: bool
    output: str = ""  # since the previous notification
    has_gap: bool = False  # output was dropped before `output`


class LiveJobs:
    """One thread calls `handle_notification`. Any thread may call `list_jobs`."""

    def __init__(self, session_pk: int) -> None:
        self._session_pk = session_pk
        self._jobs: dict[str, Job] = {}

    def list_jobs(self) -> list[Job]:
        return list(self._jobs.values())

    def handle_notification(self, payload: Json) -> None:
        update = JobNotification.model_validate(payload)
        if update.has_ended:
            self._jobs.pop(update.id, None)
        else:
            job = self._jobs.get(update.id)
            self._jobs[update.id] = Job(
                id=update.id,
                session_id=update.session_id,
                call_id=update.call_id,
                label=update.label,
                is_background=update.is_background,
                is_stopping=update.is_stopping,
                output=append_output("", drop_first_line(update.output))
                if update.has_gap
                else append_output(job.output if job else "", update.output),
            )
        # The event holds no output: only the tabs that display the session fetch it.
        event_bus.publish_event(self._session_pk, "output", owner=update.session_id)
