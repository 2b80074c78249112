"""The template data for plan mode, the goal and the to-do list above the composer."""

from dataclasses import dataclass

from config.accounts.models import User
from config.rpc import try_in_agent_process
from sessions import permissions
from sessions.agent import external_runs
from sessions.agent.run_manager import run_manager
from sessions.log.outline import Goal
from sessions.log.reader import Log
from sessions.log.todos import TodoList, read_todo_list
from sessions.models import Session


@dataclass(frozen=True, slots=True)
class GoalDisplay:
    goal: Goal
    # `goal.phase`, or "interrupted" for an active goal for which no process starts rounds.
    state: str
    can_control: bool

    @property
    def can_resume(self) -> bool:
        has_rounds = self.goal.round_count < self.goal.max_round_count
        return has_rounds and self.state in ("paused", "blocked", "interrupted")


@dataclass(frozen=True, slots=True)
class PlanningState:
    is_plan_mode: bool
    goal: GoalDisplay | None
    todo_list: TodoList | None


def build_planning_state(user: User, session: Session, log: Log) -> PlanningState:
    goal = log.outline.goal
    return PlanningState(
        is_plan_mode=log.outline.settings.is_plan_mode,
        goal=_build_goal_display(user, session, goal) if goal else None,
        todo_list=read_todo_list(log),
    )


@try_in_agent_process(fallback=bool)
def is_goal_armed(session: Session) -> bool:
    run = run_manager.get_run(session)
    return run is not None and run.is_goal_armed


def _build_goal_display(user: User, session: Session, goal: Goal) -> GoalDisplay:
    can_control = not session.is_subagent and permissions.can_control_run(user, session)
    if goal.phase != "active":
        return GoalDisplay(goal, goal.phase, can_control)
    if run_manager.get_status(session) != "idle":
        return GoalDisplay(goal, "active" if is_goal_armed(session) else "interrupted", can_control)
    if external_runs.find_running_pks([session]):
        return GoalDisplay(goal, "active", can_control=False)
    return GoalDisplay(goal, "interrupted", can_control)
