"""The controls for plan mode and the goal. Each runs the command that `/plan` or `/goal` would."""

from django.http import HttpResponse

from config.accounts.middleware import AuthenticatedRequest
from sessions import permissions
from sessions.delivery import runtime_commands
from sessions.forms.planning import GoalForm, PlanModeForm
from sessions.models import Session
from sessions.views.decorators import session_view


@session_view("POST")
def set_plan_mode(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    return _run_command(request, session, PlanModeForm(request.POST))


@session_view("POST")
def update_goal(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    return _run_command(request, session, GoalForm(request.POST))


def _run_command(
    request: AuthenticatedRequest, session: Session, form: PlanModeForm | GoalForm
) -> HttpResponse:
    permissions.require_agent_permission(permissions.can_change_run_options(request.user, session))
    runtime_commands.run_command(request.user, session, form.build_command_line())
    return HttpResponse(status=204)
