import html
import json
import re

import pytest

from quotes import citations, store
from quotes.snapshot_message import CodeSnippet
from sessions.catalog.logs import open_log
from sessions.composer import merging, passages, quotable_text, uploads
from sessions.composer.chips import DraftMessage, PassageChip, create_code_chip
from sessions.composer.passage_sources import PassageLocator
from sessions.composer.prompt_builder import build_prompt
from sessions.log.measure import IMAGE_TOKENS, estimate_tokens
from sessions.models import Session
from tests.support.logs import build_step

LISTING = "<content>\n7: def total():\n8: \n9:     return {\n10: 1: 2}\n</content>"
PROMPT = "> native quote\r\n\r\n先看 😀 the\r\nlock"


@pytest.fixture
def log(cli, create_log):
    calls = [
        ("read", {"file_path": "src\\other.py"}, LISTING),
        ("read", {"file_path": "src\\cart.py"}, LISTING),
        ("pwsh", {"command": "dir"}, "1: one\r\n2: two\r\n3: three\r\n"),
        ("edit", {"file_path": "a.py", "old_string": "x = 1", "new_string": "x = 2"}, "Done"),
    ]
    log = create_log().add_turn(PROMPT, build_step(calls=calls), "The reply.")
    cli("index")
    return log


def list_items(kind):
    outline = open_log(Session.objects.get()).outline
    return [item for item in outline.iter_transcript() if item.kind == kind]


def request_chip(client, log, **fields):
    response = client.post(f"{log.url}quote/", fields)
    value = re.search(r'name="chip" value="(.*?)"', response.text)[1]
    return PassageChip.model_validate_json(html.unescape(value))


def find_source(cli, chip):
    session = Session.objects.get()
    return PassageLocator(cli.user, session, open_log(session)).find_source(chip.passage)


def test_read_result_is_quoted_without_line_numbers(cli, owner_client, log):
    """H9: no line has a number prefix, and the anchor names the file and its lines."""
    item, start, end = list_items("tool_result")[1], LISTING.index("total"), LISTING.index("\n</")
    chip = request_chip(owner_client, log, item=item.id, start=start, end=end)
    assert chip.text == "total():\n\n    return {\n1: 2}"
    assert chip.anchor == "tool-result1:1:src\\cart.py:7-10"
    source = find_source(cli, chip)
    assert (source.item.id, source.span) == (item.id, (start, end))

    cli("edit", log.id, item.id, "--text", "Note\n" + LISTING)
    assert find_source(cli, chip).span == (start + 5, end + 5)


def test_every_range_of_a_listing_is_a_substring_of_the_file():
    """H9: wherever a selection starts and ends, it yields code, and its true first line."""
    code = "a = 1\n\n2: b\n  中文"
    listing = "\n".join(f"{number}: {line}" for number, line in enumerate(code.split("\n"), 9))
    prefixes = [
        range(match.start() + 1, match.end()) for match in re.finditer(r"(?m)^\d+: ", listing)
    ]
    offsets = [n for n in range(len(listing) + 1) if not any(n in prefix for prefix in prefixes)]
    for start in offsets:
        for end in (offset for offset in offsets if offset > start):
            text, first_line = quotable_text.extract_listing(listing, start, end)
            lines = code.split("\n")[first_line - 9 :][: text.count("\n") + 1]
            assert text in "\n".join(lines), (start, end)


@pytest.mark.parametrize(
    ("anchor_texts", "expected_ending"),
    [
        (["14:assistant-step1:1"], "1 passage from earlier replies:"),
        (["cited:guide.pdf", "cited:faq.md"], "2 passages from source documents:"),
        (["tool-result1:1:a.py:7"], "1 passage from tool results:"),
        (["user-message1:1"], "1 passage from my earlier messages:"),
        (["file:a.py:7"], "1 passage from workspace files:"),
        (["tool-call-diff1:1:a.py", "file-diff:a.py"], "2 passages from diffs:"),
        (["14:assistant-step1:1", "cited:guide.pdf"], "2 passages:"),
    ],
)
def test_header_names_the_true_source(anchor_texts, expected_ending):
    """H9: only replies are called replies, and every header is parsed again."""
    quotes = tuple(citations.Passage(1, 1, 0, 1, anchor, "s", "x") for anchor in anchor_texts)
    english, chinese = (citations.encode_message(quotes, "Why?", code) for code in ("en", "zh"))
    assert english.startswith(f"I quoted the following {expected_ending}\n")
    assert ("回复" in chinese) == ("replies" in english)
    for message in (english, chinese):
        assert citations.parse_message(message) == citations.ParsedMessage(quotes, "Why?")


def test_offsets_count_crlf_as_the_browser_does(cli, owner_client, log):
    for item, start, end, expected_text in [
        (list_items("tool_result")[2], 10, 22, "two\n3: three"),
        (list_items("user")[0], 19, 29, "😀 the\nlock"),
    ]:
        chip = request_chip(owner_client, log, item=item.id, start=start, end=end)
        assert (chip.text, find_source(cli, chip).span) == (expected_text, (start, end))


def test_diff_quote_follows_the_state_of_its_call(cli, owner_client, log):
    call = list_items("tool_call")[3]
    chip = request_chip(owner_client, log, kind="call_diff", item=call.id, text="-x = 1\n+x = 2")
    source = find_source(cli, chip)
    assert (chip.anchor, source.item.id, source.state) == ("tool-call-diff1:1:a.py", call.id, "")
    cli("edit", log.id, call.id, "--delete")
    assert find_source(cli, chip).state == "deleted"


def test_invalid_selections_are_rejected(owner_client, log):
    reply_id = list_items("assistant")[0].id
    for fields in [
        {"kind": "file", "path": "a.py", "text": " \n"},
        {"kind": "file", "text": "x"},
        {"kind": "call_diff", "item": reply_id, "text": "+x"},
        {"item": reply_id, "start": 900, "end": 901},
    ]:
        assert owner_client.post(f"{log.url}quote/", fields).status_code == 400


def test_chips_show_their_cost_and_set_the_order_of_snapshots(cli, owner_client, log):
    codes = ["short = 1", "长 = 2\n" * 500]
    code_chips = [
        create_code_chip(store.save_snapshot(cli.user, CodeSnippet(header, code)).token, header, ())
        for header, code in zip(["a.py:1", "b.py:1-500"], codes, strict=True)
    ]
    quote = passages.create_document_chip("guide.pdf", "x" * 200_000)
    image = uploads.create_upload(cli.user, "a.png", b"\x89PNG\r\n\x1a\n")
    message = DraftMessage(text="⟦a.py:1⟧ ⟦b.py:1-500⟧", chips=(*code_chips[::-1], quote, image))
    chip_values = [json.dumps(chip.model_dump()) for chip in message.chips]
    owner_client.post(f"{log.url}draft/", {"text": message.text, "chip": chip_values})

    costs = list(map(int, re.findall(r'data-tokens="(\d+)"', owner_client.get(log.url).text)))
    prompt = build_prompt(cli.user, open_log(Session.objects.get()), message, "en")[0]
    snapshot_text = prompt.injected_messages[0]["content"][0]["text"]
    assert snapshot_text.index(codes[1]) < snapshot_text.index(codes[0])
    sent_tokens = estimate_tokens(snapshot_text + prompt.blocks[0]["text"])
    assert sum(costs[:3]) == pytest.approx(sent_tokens, rel=0.02)
    assert (costs[0] > 10 * costs[1], costs[3]) == (True, IMAGE_TOKENS)


def test_merge_keeps_a_reordering_from_either_side():
    first, second, third = (passages.create_document_chip("guide.pdf", text) for text in "abc")
    base, reordered = DraftMessage(chips=(first, second)), DraftMessage(chips=(second, first))
    extended = DraftMessage(chips=(first, second, third))
    for stored, local in [(extended, reordered), (reordered, extended)]:
        assert merging.merge_messages(stored, local, [base]).chips == (second, first, third)
