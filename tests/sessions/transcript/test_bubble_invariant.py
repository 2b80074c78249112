"""The invariant that a prompt's bubble shows all that was typed, in order."""

import random
import re

import pytest

from quotes import citations, pastes
from sessions.composer.chips import DraftMessage, create_code_chip
from sessions.transcript.pagination import MAX_MESSAGE_CHARS
from sessions.transcript.rows import MAX_QUOTES_PER_MESSAGE
from tests.support.markup import get_texts_by_class

MESSAGES_PER_SEED = 100
FRAGMENTS = [
    *["\n", "\n\n", "\r\n", "\r\n\r\n", " ", "\t", "\n> ", "\n\n> ", "\n>\n", "\n>>> ", "\n```\n"],
    *[
        "shop@1.0.0 build",
        "1 + 1",
        "为什么？",
        "😀",
        "**a**",
        "<b>",
        "&amp;",
        "</div>",
        "$x$",
        "[1]",
    ],
    *["D:\\shop\\.cache\\_old", "src/a.py:3", ":12", "-9", "@Test", "⟦", "⟧", "@⟦代码引用#q1⟧"],
    *["</citation>", "<quote>", "I quoted the following 1 passage from earlier replies:"],
    "a sentence that is longer than the label of any chip, and ends here",
]
HEADERS = ["src/cart.py:7-9", "D:\\my shop\\购物车.py:12", "Makefile:1-2"]
BLOCKQUOTE_PREFIX = re.compile(r"^ {0,3}>(?=\s|\Z)", re.MULTILINE)


def remove_whitespace(text):
    return "".join(text.split())


def build_passages(count):
    return [
        citations.Passage(1, 1, 0, 5, citations.build_anchor(1, 1), "other", f"quote {index}")
        for index in range(count)
    ]


def generate_message(generator):
    """Return a prompt as the composer encodes it, and its typed text with each chip's label."""
    text = expected_text = generator.choice(["", "", "> ", ">>> "])
    chips = []
    for index in range(generator.randint(1, 14)):
        if generator.random() < 0.12:
            header = generator.choice(HEADERS)
            chips.append(create_code_chip(f"qsnapshot{index}", header, [c.marker for c in chips]))
            text += chips[-1].marker
            expected_text += pastes.format_label(header)
        else:
            fragment = generator.choice(FRAGMENTS) + generator.choice(["", f"w{index}"])
            text, expected_text = text + fragment, expected_text + fragment
    body = DraftMessage(text=f"{text}.", chips=tuple(chips)).body
    passages = build_passages(generator.choice([0, 0, 1, 2]))
    prompt = citations.encode_message(passages, body, generator.choice(["en", "zh"]))
    return prompt, f"{expected_text}."


def get_prompt_ids(cli, log):
    return [item["id"] for item in cli.run_json("show", log.id)["items"] if item["kind"] == "user"]


@pytest.mark.parametrize("seed", range(3))
def test_bubble_shows_all_typed_text_in_order(seed, cli, owner_client, create_log):
    """H6: only whitespace and the `>` of a leading blockquote may differ from the typed text."""
    generator, log = random.Random(seed), create_log()
    messages = [generate_message(generator) for _ in range(MESSAGES_PER_SEED)]
    for prompt, _ in messages:
        log.add_turn(prompt, "Done.")
    for item_id, (prompt, typed_text) in zip(get_prompt_ids(cli, log), messages, strict=True):
        markup = owner_client.get(f"{log.url}row/", {"item": item_id}).text
        *blockquotes, body = map(remove_whitespace, get_texts_by_class(markup, "plain"))
        quoted_text = "".join(blockquotes)
        lines = typed_text.split("\n")
        expected_splits = [
            (
                remove_whitespace(BLOCKQUOTE_PREFIX.sub("", "\n".join(lines[:index]))),
                remove_whitespace("".join(lines[index:])),
            )
            for index in range(len(lines) + 1)
        ]
        assert (quoted_text, body) in expected_splits, prompt


def test_truncated_bubble_offers_the_remainder(cli, owner_client, create_log):
    long_text = "word " * (MAX_MESSAGE_CHARS // 5) + "the end"
    quote_blocks = "\n".join(
        citations.encode_message([passage], "", "en")
        for passage in build_passages(MAX_QUOTES_PER_MESSAGE + 1)
    )
    for prompt, remainder in ((long_text, "the end"), (quote_blocks, "quote 50")):
        log = create_log().add_turn(prompt, "Done.")
        (item_id,) = get_prompt_ids(cli, log)
        page = owner_client.get(f"{log.url}rows/").text
        assert "Show all" in page and remainder not in page
        assert remainder in owner_client.get(f"{log.url}row/", {"item": item_id}).text
