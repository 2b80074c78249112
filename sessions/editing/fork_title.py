"""Names a fork by where it diverges, without any text that was removed from its messages."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sessions.editing.changes import Change, TargetVersions, get_target_text, is_item_retained
from sessions.editing.redactor import Redactor
from sessions.log import events as ev
from sessions.log import titles
from sessions.log.measure import build_label, strip_code_tokens, to_single_line
from sessions.log.outline import TITLE_CHARS, TITLE_WORDS, Item, Outline
from sessions.log.reader import Log

_WORD = re.compile(r"[a-z0-9]+|[^\W_]")
_KEY_LIKE_TOKEN = re.compile(r"(?<![\w-])(?=[\w-]*?[0-9])[\w-]{8,}", re.ASCII)


class Divergence(NamedTuple):
    """The arguments of a fork that determine the first turn in which it differs from its parent."""

    format_turn: Callable[[int], str]
    before_turn: int | None
    range_changes: Sequence[Change]


def build_title_data(
    log: Log,
    parent_name: str,
    versions: TargetVersions,
    events: list[ev.Json],
    redactor: Redactor,
    divergence: Divergence | None = None,
) -> ev.Json | None:
    """Return the data of a `session/title` event to follow `events`, or None for no title.

    `parent_name` is the title that the user gave the parent in Desk, if any. Without `divergence`,
    the fork is a copy for another machine or for a rerun, and keeps the parent's title.
    """
    prompts = {event["data"]["id"]: event for event in events if _is_prompt(event)}
    data = _build_inherited_title(log, parent_name, versions, prompts, redactor)
    if divergence is None:
        return data
    if not prompts:  # DSH derives the title from the fork's first prompt
        return None
    outline, first_prompt = log.outline, next(iter(prompts.values()))
    turn = _find_diverging_turn(outline, versions, divergence)
    rewritten_prompts = [
        prompts[item.message_id]
        for item in outline.get_turn_items(turn, turn)
        if item.id in versions and item.message_id in prompts
    ]
    if data and data["source"]["kind"] == "user" and not rewritten_prompts:
        source_ids = (item.message_id for item in list_title_prompts(outline))
        text, sources = data["title"], [first_prompt, *filter(None, map(prompts.get, source_ids))]
    else:
        sources = rewritten_prompts[:1] or [first_prompt]
        text = _build_prompt_label(sources[0])
    return titles.build_title_data(
        titles.truncate_title(text),
        (prompt["seq"] for prompt in sources),
        prefix=divergence.format_turn(turn),
    )


def _find_diverging_turn(outline: Outline, versions: TargetVersions, divergence: Divergence) -> int:
    item_ids = [*versions, *(change.item_id for change in divergence.range_changes)]
    changed_items = [outline.items[item_id] for item_id in item_ids if item_id in outline.items]
    turn = divergence.before_turn or outline.turn_count + 1
    return max(1, min(turn, outline.get_turn_range(changed_items)[0])) if changed_items else turn


def list_title_prompts(outline: Outline) -> list[Item]:
    """Return the prompts that `outline.title` is derived from, if Desk wrote the logged title."""
    if not (desk_title := outline.desk_title):
        return []
    is_stale = outline.is_desk_title_stale
    if is_stale or not desk_title.is_generated:
        own_prompt = next(outline.iter_own_prompts(), None)
        if own_prompt or is_stale:
            return list(filter(None, [own_prompt or outline.first_prompt]))
    return [outline.items[item_id] for item_id, _location in desk_title.prompt_versions]


def _build_inherited_title(
    log: Log,
    parent_name: str,
    versions: TargetVersions,
    prompts: dict[str, ev.Json],
    redactor: Redactor,
) -> ev.Json | None:
    """Return the parent's title, or a fallback title if it could repeat removed text.

    `prompts` has the fork's prompt events by message id.
    """
    outline = log.outline
    title = parent_name or outline.logged_title or ""
    parent_prompt = next(outline.iter_prompts(), None)
    first_prompt = next(iter(prompts.values()), None)
    if outline.desk_title and not parent_name:
        sources = list_title_prompts(outline)
        if any(item.id in versions or item.message_id not in prompts for item in sources):
            return _build_fallback_title(first_prompt, "")
        title = (outline.title or "").removeprefix(outline.desk_title.prefix)
        title = title.removeprefix(titles.PREFIX_SEPARATOR)
    elif title and parent_prompt:
        old_text = log.read_text(parent_prompt, parent_prompt.original_location)
        is_retained = is_item_retained(parent_prompt, versions)
        edited_text = get_target_text(log, parent_prompt, versions) if is_retained else ""
        new_text = edited_text if first_prompt else ""
        is_excerpt = to_single_line(strip_code_tokens(title)).rstrip("….") in " ".join(
            strip_code_tokens(old_text).split()
        )
        if not parent_name and outline.is_fallback_title:
            return _build_fallback_title(first_prompt, title if new_text == old_text else "")
        if (is_excerpt or not parent_name) and _has_removed_word(title, old_text, edited_text):
            return _build_fallback_title(first_prompt, "")
        removed_tokens = (
            token
            for token in _KEY_LIKE_TOKEN.findall(title)
            if token in old_text and token not in new_text
        )
        title = Redactor(removed_tokens).redact_title(title)
    if not title:
        return None
    return {"title": redactor.redact_title(title), "messageSeqs": [], "source": {"kind": "user"}}


def _is_prompt(event: ev.Json) -> bool:
    return bool(event["type"] == ev.USER_MESSAGE and event["data"]["source"].get("kind") == "user")


def _has_removed_word(title: str, old_text: str, new_text: str) -> bool:
    """Return whether a word of `title` is in `old_text` but not in `new_text`.

    Words are compared as substrings, since the last word of `title` may be truncated.
    """
    old_text, new_text = old_text.lower(), new_text.lower()
    return any(word in old_text and word not in new_text for word in _WORD.findall(title.lower()))


def _build_prompt_label(prompt: ev.Json) -> str:
    return build_label(
        "user", "".join(block.get("text", "") for block in prompt["data"]["content"])
    )


def _build_fallback_title(prompt: ev.Json | None, title: str) -> ev.Json | None:
    """Return `title`, or else the first words of `prompt`, marked as derived from `prompt`."""
    if prompt is None:
        return None
    title = (
        title or " ".join(_build_prompt_label(prompt).split()[:TITLE_WORDS])[:TITLE_CHARS].strip()
    )
    data = {"title": title, "messageSeqs": [prompt["seq"]], "source": {"kind": "fallback"}}
    return data if title else None
