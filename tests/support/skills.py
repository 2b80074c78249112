"""Helpers for tests of skills."""

import json
import re


def write_skill(directory, name, description="A test skill", front_matter=""):
    """Write the skill `name` under `directory`/.agents/skills, and return its directory."""
    skill_directory = directory / ".agents" / "skills" / name
    skill_directory.mkdir(parents=True)
    (skill_directory / "SKILL.md").write_text(
        f"---\nname: {name}\ndescription: {description}\n{front_matter}---\nSKILL-BODY:{name};\n",
        encoding="utf-8",
    )
    return skill_directory


def list_loaded_skills(body):
    """Return the name of each skill whose instructions are in the request `body`, in order."""
    messages = [message for message in body["messages"] if message["role"] == "user"]
    return re.findall(r"SKILL-BODY:([\w-]+);", json.dumps(messages))
