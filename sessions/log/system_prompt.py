"""Computes the system prompt that is in force at the end of a log.

Up to DSH 0.2.1, each system message holds the whole prompt. A later DSH attributes the blocks of a
message to named sections, and a later message holds only the sections that changed.
"""

from contextlib import suppress

from pydantic import TypeAdapter

from sessions.log import events as ev
from sessions.log.reader import Log


class Section(ev.DshModel):
    name: str
    state: str = "active"
    order: float = 0
    content_index: int = 0


def get_system_prompt(log: Log) -> str:
    sections: dict[str, tuple[float, str]] = {}  # name -> order, text
    for item in log.outline.iter_context():
        if item.kind != "system" or not item.char_count:
            continue
        event = log.read_event(item.context_location)
        message = ev.normalize_message(event.type, event.data)
        if message["source"].get("reset"):
            sections = {}
        sections = _merge_sections(sections, message, fallback_text=log.read_text(item))
    if not sections:
        return log.read_request_header().system  # before format 3
    ordered_sections = sorted(sections.values(), key=lambda section: section[0])
    return "\n\n".join(text for _order, text in ordered_sections if text)


def _merge_sections(
    sections: dict[str, tuple[float, str]], message: ev.Json, fallback_text: str
) -> dict[str, tuple[float, str]]:
    """Apply `message` to `sections`. If it has no valid sections, `fallback_text` replaces them all."""
    with suppress(ValueError, LookupError):
        merged_sections = dict(sections)
        for section in TypeAdapter(list[Section]).validate_python(message["source"]["sections"]):
            if section.state == "retired":
                merged_sections.pop(section.name, None)
            else:
                text = message["content"][section.content_index]["text"]
                merged_sections[section.name] = section.order, text
        return merged_sections
    return {"": (0, fallback_text)}
