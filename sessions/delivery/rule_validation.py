"""Rejects an approval rule whose tool does not exist, because it would never match."""

from collections.abc import Collection, Iterable

from citedproxy import connection as cited
from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from config.rpc import run_in_agent_process
from sessions import permissions
from sessions.agent import stored_rules
from sessions.agent.approval_rules import BUILT_IN_RULE_TOOLS, Rule, parse_rule
from sessions.agent.plan_policy import PLANNING_TOOLS
from sessions.agent.run_manager import run_manager
from sessions.models import Home

# A stored rule applies to sessions of every preset, and these tools are in at least one.
DSH_TOOLS = (
    BUILT_IN_RULE_TOOLS
    | PLANNING_TOOLS
    | {"workflow", "ralph", "run_code", "present", "create_worktree"}
    | {"terminal_open", "terminal_send", "terminal_signal", "terminal_close"}
)


def add_rule(user: User, directory: str, rule_text: str) -> None:
    """Store `rule_text`. Only a tool that is not in `DSH_TOOLS` needs a runtime to check it."""
    rule = parse_rule(rule_text)
    if rule.tool not in DSH_TOOLS and permissions.can_use_directory(user, directory):
        check_tool_names([rule], list_tool_names(user))
    stored_rules.add_rules(user, directory, [rule])


@run_in_agent_process
def list_tool_names(user: User) -> list[str]:
    """Return the tools of a new session of `user`, including those of MCP servers."""
    runtime_pool = run_manager.get_runtime_pool(Home.objects.get_writable_home(user).directory)
    with runtime_pool.lease_runtime(use_presets=False) as runtime:
        runtime.bridge.register_tools(cited.get_tool_definitions())
        return runtime.bridge.list_tool_names(None)


def check_tool_names(rules: Iterable[Rule], tool_names: Collection[str]) -> None:
    """Raise DeskError unless each rule names one of `tool_names`, or a shell or an editor."""
    valid_names = {name.lower() for name in tool_names} | BUILT_IN_RULE_TOOLS
    for rule in rules:
        if rule.tool not in valid_names:
            raise DeskError(
                gettext_noop("There is no tool named “%(name)s”. Tools here: %(names)s"),
                name=rule.tool,
                names=", ".join(sorted(tool_names)),
            )
