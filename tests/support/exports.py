"""A sample log and helpers for the export tests."""

import hashlib
import json

from quotes import citations, snapshot_message, tokens
from sessions.log.layout import get_image_path
from tests.support.images import PNG
from tests.support.logs import build_step, build_text_blocks

KEY = "sk-" + "9f8e7d6c5b4a3210" * 2


def write_sample_log(create_log, home):
    """Write a log with a Cited source, a quote, a snapshot, an image and an API key."""
    digest = hashlib.sha256(PNG).hexdigest()
    get_image_path(home, digest).parent.mkdir(parents=True)
    get_image_path(home, digest).write_bytes(PNG)
    image = {"type": "image", "attachment": {"attachmentId": f"sha256:{digest}", "name": "dot.png"}}
    passage = {"n": 1, "document": "tax.md", "heading": "Rates", "excerpt": "The rate is 21%."}
    search_call = (
        "cited_search",
        {"query": "VAT"},
        "1 passage",
        {"cited": {"passages": [passage]}},
    )
    env_call = ("bash", {"command": "cat .env"}, f"DEEPSEEK_API_KEY={KEY}")
    log = create_log().write_title("增值税 / VAT")
    log.add_turn(
        "What is the rate?",
        build_step(reasoning="Look it up.", calls=[search_call, env_call]),
        "It is **21%** [1].\n\n```python\nRATE = 21\n```",
    )
    quote = citations.Passage(1, 2, 0, 13, citations.build_anchor(1, 2), log.id, "It is **21%**")
    body = f"Does {tokens.format_token('qabcdefgh', 'src/cart.py:1')} agree?"
    code = {"qabcdefgh": snapshot_message.CodeSnippet("src/cart.py:1", "OLD_RATE = 19")}
    snapshot = snapshot_message.format_snapshot_message(tokens.find_tokens(body), code, "en")
    return log.add_turn(
        [*build_text_blocks(citations.encode_message([quote], body, "en")), image],
        "No, it says 19.",
        context=[(snapshot, {"kind": snapshot_message.SOURCE_KIND})],
    )


def export_message_texts(cli, log, *options):
    export_data = json.loads(cli("export", log.id, "--format", "json", *options))
    return [message["content"] for message in export_data["messages"]]
