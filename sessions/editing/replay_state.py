"""A reply's `replayState`: the provider's own data, which DSH sends back with the reply."""

import json
from collections.abc import Iterator

from sessions.log import events as ev
from sessions.log.outline import TextLocation
from sessions.log.reader import Log

_REASONING_FIELDS = ("thinkingSignature", "thoughtSignature", "signature")


def get_replay_state(log: Log, location: TextLocation) -> ev.Json:
    """Return the state logged with the reply at `location`, or {} if it has none."""
    event = log.read_raw_event(location)
    if event["type"] != ev.ASSISTANT_MESSAGE:
        return {}
    state = ev.normalize_message(event["type"], event["data"])["source"].get("replayState")
    return state if isinstance(state, dict) and isinstance(state.get("blocks"), list) else {}


def has_embedded_reasoning(state: ev.Json) -> bool:
    """Return whether `state` holds the reasoning itself, as JSON, instead of a signature."""
    return any(_iter_embedded_reasoning(state))


def has_encrypted_reasoning(state: ev.Json) -> bool:
    return any("encrypted" in value for value in _iter_embedded_reasoning(state))


def rebuild_replay_state(state: ev.Json, content: list[ev.Json]) -> ev.Json:
    """Return `state` with the thinking of `content` in place of the provider's own copy.

    The Responses API is sent that copy, and never the text of the block. Message ids are dropped
    too, since the API requires each to follow its original reasoning item.
    """
    blocks = []
    for old_block, block in zip(state["blocks"], content, strict=True):
        new_block = {"type": block["type"]} | {
            key: old_block[key] for key in ("namespace",) if key in old_block
        }
        if block["type"] == "reasoning" and block["text"].strip():
            new_block["thinkingSignature"] = _build_signature(
                old_block.get("thinkingSignature"), block["text"]
            )
        blocks.append(new_block)
    return state | {"blocks": blocks}


def _build_signature(old_signature: object, text: str) -> str:
    try:
        old_item = json.loads(str(old_signature))
    except ValueError, RecursionError:
        return str(old_signature or "")  # the name of a Chat Completions field
    if not isinstance(old_item, dict):  # Chat Completions' `reasoning_details`
        return "reasoning"
    item: ev.Json = {"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]}
    if old_item.get("content"):
        item |= {"summary": [], "content": [{"type": "reasoning_text", "text": text}]}
    # OpenAI looks an id up when the encrypted content is missing. Other servers require an id.
    if "id" in old_item and not old_item.get("encrypted_content"):
        item["id"] = old_item["id"]
    return json.dumps(item, ensure_ascii=False)


def _iter_embedded_reasoning(state: ev.Json) -> Iterator[str]:
    blocks = (block for block in state.get("blocks", ()) if isinstance(block, dict))
    values = (block.get(field) for block in blocks for field in _REASONING_FIELDS)
    return (value for value in values if isinstance(value, str) and value.startswith(("{", "[")))
