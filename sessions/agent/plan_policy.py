"""Decides which tool calls plan mode refuses. A tool that is not listed here is refused."""

from sessions.agent import read_only_commands, tool_policy
from sessions.agent.agent_requests import AgentRequest
from sessions.agent.approval_rules import SHELL_TOOL, UNPARSED_SHELL_TOOLS
from sessions.checkpoints.tools import READ_ONLY_TOOLS

PLANNING_TOOLS = (
    READ_ONLY_TOOLS
    | tool_policy.ALWAYS_ALLOWED_TOOLS
    | {"subagent", "subagent_fork", "send_message"}  # the subagent's own calls are evaluated too
    | {"list_subagent_models", "wait_agent", "terminal_list", "terminal_read"}
    | {"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}
    | {"session_search", "session_trace"}
    | {"session_event_read", "session_event_search", "session_event_trace"}
)
REASON_TEMPLATE = (
    "plan mode is on, so this call was refused and nothing was changed: {cause}. {next_step}"
)
AGENT_NEXT_STEP = (
    "Explore with read, glob and grep, then present your plan with exit_plan_mode. "
    "Changes are possible once the user approves it."
)
SUBAGENT_NEXT_STEP = "Explore with read, glob and grep, and report the changes that you propose."
SHELL_CAUSE = (
    "only known read-only commands may run, such as ls, cat, rg, git status, git log and git diff, "
    "with literal arguments (put patterns in single quotes) and no redirection to or from a file"
)
ESCALATION_CAUSE = "no call may ask for wider sandbox permissions"


def get_denial_reason(request: AgentRequest) -> str | None:
    """Return the reason, for the model, why plan mode refuses `request`, or None if it does not."""
    cause = _find_cause(request) if request.is_plan_mode else None
    if cause is None:
        return None
    is_subagent = request.root_id not in (None, request.session_id)
    next_step = SUBAGENT_NEXT_STEP if is_subagent else AGENT_NEXT_STEP
    return REASON_TEMPLATE.format(cause=cause, next_step=next_step)


def _find_cause(request: AgentRequest) -> str | None:
    tool, args = request.name, request.args if isinstance(request.args, dict) else {}
    if tool == SHELL_TOOL:
        is_read_only = read_only_commands.is_read_only_bash
    elif tool in UNPARSED_SHELL_TOOLS:
        is_read_only = read_only_commands.is_read_only_powershell
    elif tool in PLANNING_TOOLS or (tool == "str_replace_editor" and args.get("command") == "view"):
        return ESCALATION_CAUSE if args.get("sandbox_permissions") else None
    else:
        return f'tool "{tool}" can make changes'
    if args.get("sandbox_permissions"):
        return ESCALATION_CAUSE
    command = args.get("command")
    return None if isinstance(command, str) and is_read_only(command) else SHELL_CAUSE
