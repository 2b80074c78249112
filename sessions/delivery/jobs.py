"""Lists the running jobs of a session, and stops one."""

from dataclasses import dataclass

from config.accounts.models import User, record_audit_entry
from config.core.errors import ConflictError, gettext_noop
from config.rpc import run_in_agent_process, try_in_agent_process
from sessions import permissions
from sessions.agent.live_jobs import Job
from sessions.agent.run import Run
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.models import Session


@dataclass(frozen=True, slots=True)
class JobListing:
    foreground_jobs: dict[str, Job]  # by the item id of the tool call that waits for the job
    background_jobs: list[Job]  # those of the subagents too
    can_stop: bool


def build_job_listing(user: User, session: Session) -> JobListing:
    """`user` must be allowed to read `session`."""
    jobs = list_jobs(session)
    own_jobs = [job for job in jobs if job.session_id == session.dsh_id and not job.is_background]
    item_ids = open_log(session).outline.fold_state.open_call_item_ids if own_jobs else {}
    background_jobs = [job for job in jobs if job.is_background]
    return JobListing(
        {item_ids[job.call_id]: job for job in own_jobs if job.call_id in item_ids},
        background_jobs,
        can_stop=bool(background_jobs) and permissions.can_stop_run(user, session),
    )


@try_in_agent_process(fallback=list)
def list_jobs(session: Session) -> list[Job]:
    return [job for _run, job in _find_jobs(session)]


@run_in_agent_process
def stop_job(user: User, session: Session, job_id: str) -> None:
    """Kill the job `job_id`. The turn and the other jobs continue."""
    permissions.require_agent_permission(permissions.can_stop_run(user, session))
    run = next((run for run, job in _find_jobs(session) if job.id == job_id), None)
    if run is None:
        raise ConflictError(gettext_noop("The job “%(id)s” is not running."), id=job_id)
    run.runtime.bridge.stop_job(job_id)
    record_audit_entry(user, "stopped a job", f"{session.audit_reference} {job_id}")


def _find_jobs(session: Session) -> list[tuple[Run, Job]]:
    """Return the jobs of the run of `session`. A subagent has only its own, in an ancestor's run."""
    if not session.is_subagent:
        run = run_manager.get_run(session)
        return [(run, job) for job in run.live_jobs.list_jobs()] if run else []
    # A session id is unique only within a home.
    runs = list(run_manager.get_runtime_pool(session.home.directory).runs.values())
    jobs = ((run, job) for run in runs for job in run.live_jobs.list_jobs())
    return [(run, job) for run, job in jobs if job.session_id == session.dsh_id]
