"""The typed client of bridge_commands.mjs."""

from collections.abc import Callable, Sequence

from sessions.log.events import DshModel, Json


class Skill(DshModel):
    name: str
    description: str


class CommandCatalog(DshModel):
    command_names: list[str]  # all of the runtime's, including those that Desk does not allow
    skills: list[Skill]  # those that a user can invoke


class CommandClient:
    def __init__(self, call_method: Callable[..., Json]) -> None:
        self._call_method = call_method

    def read_catalog(self, cwd: str, preset: str | None) -> CommandCatalog:
        """Return what an agent with `preset` has in `cwd`. This opens no session."""
        result = self._call_method("listCommands", cwd=cwd, preset=preset)
        return CommandCatalog.model_validate(result)

    def ignore_skills(self, message_id: str, names: Sequence[str]) -> None:
        self._call_method("ignoreSkills", messageId=message_id, names=list(names))
