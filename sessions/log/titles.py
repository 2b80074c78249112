"""The `session/title` events that Desk writes: model-generated titles, and the names of forks."""

from collections.abc import Iterable

from sessions.log.events import Json, Route

# Values of `source.provider`. DSH accepts any provider id, and displays the title.
SESSION_PROVIDER, FORK_PROVIDER = "dsh-desk", "dsh-desk-fork"
PREFIX_SEPARATOR = " · "  # in a fork's title, it follows the turn at which the fork diverges
MAX_TITLE_CHARS = 60  # without the prefix


def build_title_data(
    text: str, prompt_seqs: Iterable[int], *, prefix: str = "", route: Route | None = None
) -> Json:
    """Return the data of a title derived from the prompts `prompt_seqs`, which must not be empty.

    `route` is that of the model that generated `text`, if one did.
    """
    source: Json = {"kind": "provider", "provider": FORK_PROVIDER if prefix else SESSION_PROVIDER}
    if route:
        source["model"] = {"provider": route.provider, "model": route.model}
    title = join_title(prefix, text)
    return {"title": title, "messageSeqs": sorted(set(prompt_seqs)), "source": source}


def join_title(prefix: str, text: str) -> str:
    return PREFIX_SEPARATOR.join(filter(None, (prefix, text)))


def truncate_title(text: str) -> str:
    return text if len(text) <= MAX_TITLE_CHARS else f"{text[: MAX_TITLE_CHARS - 1].rstrip()}…"
