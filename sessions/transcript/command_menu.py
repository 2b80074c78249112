"""The entries of the composer's `/` menu."""

from dataclasses import dataclass
from typing import Literal

from django.utils.translation import gettext as _

from config.accounts.models import User
from sessions.agent.command_client import CommandCatalog
from sessions.composer import commands, saved_prompts

MAX_DESCRIPTION_CHARS = 200


@dataclass(frozen=True, slots=True)
class MenuEntry:
    name: str
    description: str
    icon: str
    kind: Literal["runtime", "desk", "page", "prompt", "skill"]
    argument_hint: str = ""
    control_selector: str = ""
    inserted_text: str = ""  # of a saved prompt that takes no arguments


def build_menu_entries(user: User, catalog: CommandCatalog | None) -> list[MenuEntry]:
    """Return the entries, with no skills if `catalog` is None. Of two with one name, the first wins."""
    built_in_entries = [
        MenuEntry(
            command.name,
            _(command.description),
            command.icon,
            command.kind,
            command.argument_hint and _(command.argument_hint),
            command.control_selector,
        )
        for command in commands.COMMANDS.values()
        if command.kind != "runtime" or catalog is None or command.name in catalog.command_names
    ]
    prompt_entries = [
        MenuEntry(
            prompt.name,
            _shorten_description(prompt.text),
            "message-square",
            "prompt",
            inserted_text="" if saved_prompts.ARGUMENTS_PLACEHOLDER in prompt.text else prompt.text,
        )
        for prompt in saved_prompts.list_prompts(user)
    ]
    used_names = {*commands.COMMANDS, *commands.BLOCKED_COMMANDS}
    used_names.update(entry.name for entry in prompt_entries)
    skill_entries = [
        MenuEntry(skill.name, _shorten_description(skill.description), "sparkles", "skill")
        for skill in (catalog.skills if catalog else ())
        if skill.name not in used_names
    ]
    entries = [*built_in_entries, *prompt_entries, *skill_entries]
    # Desk's actions also have buttons, so they come last.
    return sorted(
        entries, key=lambda entry: entry.kind in ("desk", "page") and entry.name != "compact"
    )


def _shorten_description(text: str) -> str:
    return " ".join(text[:MAX_DESCRIPTION_CHARS].split())
