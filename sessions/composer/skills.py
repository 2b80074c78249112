"""Lists a workspace's skills, and finds the skill names that a prompt only quotes."""

import re

from config.accounts.models import User
from config.rpc import run_in_agent_process
from sessions import permissions
from sessions.agent.command_client import CommandCatalog
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.models import Session

# DSH's pattern. JavaScript's `\s` includes U+FEFF.
_SKILL_INVOCATION_PATTERN = re.compile(
    r"(?<![^\s\ufeff])/([a-z0-9]+(?:-[a-z0-9]+)*)(?![^\s\ufeff])"
)


@run_in_agent_process
def read_command_catalog(user: User, session: Session) -> CommandCatalog | None:
    """Return the runtime's commands and skills, or None if `user` may not read the workspace.

    This starts a runtime if none is running.
    """
    settings = open_log(session).outline.settings
    cwd = settings.cwd or ""
    if not (permissions.can_use_directory(user, cwd) and permissions.is_local_directory(cwd)):
        return None
    runtime_pool = run_manager.get_runtime_pool(session.home.directory)
    with runtime_pool.lease_runtime(use_presets=bool(settings.preset)) as runtime:
        return runtime.bridge.commands.read_catalog(cwd, settings.preset)


def find_skill_names(text: str) -> set[str]:
    """Return each name in `text` that DSH would look up as a skill."""
    return set(_SKILL_INVOCATION_PATTERN.findall(text))
