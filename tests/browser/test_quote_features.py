import re

import pytest
from playwright.sync_api import expect

from quotes import citations
from sessions.log.measure import estimate_tokens
from tests.browser import actions
from tests.support.accessibility import find_serious_violations
from tests.support.drafts import wait_until_saved
from tests.support.logs import build_step
from tests.support.server import wait_until

READ_RESULT = (
    "<path>src/cart.py</path>\n<type>file</type>\n<content>\n1: RATE = 21\n2: \n3: \n"
    "4: def total(items):\n5:     return sum(i.price for i in items)\n\n"
    "(End of file - total 5 lines)\n</content>"
)
EDIT = {
    "file_path": "src/cart.py",
    "old_string": "# Tax\nRATE = 19",
    "new_string": "# Tax\nRATE = 21",
}


@pytest.fixture
def log(create_log):
    calls = [("read", {"file_path": "src/cart.py"}, READ_RESULT), ("edit", EDIT, "Updated.")]
    return create_log().add_turn(
        "Fix the 税率 😀 in the cart,\r\nand keep the totals exact.",
        build_step(calls=calls),
        "Alpha comes first, a much longer beta second, and gamma last. See `src/cart.py:4`.",
    )


def get_marked_texts(page):
    return page.evaluate("[...CSS.highlights.get('quoted') ?? []].map(String)")


def test_prompt_result_diff_and_file_are_quoted_and_marked(open_page, log, mock_model):
    """H9: the model gets each selection as it was shown, with its true source."""
    page = open_page(log.url)
    for summary in page.locator('[data-kind="tool_call"] summary').all():
        summary.click()
    page.get_by_role("link", name="src/cart.py:4").click()
    expect(page.locator(".listing")).to_have_count(3)
    selections = [
        ("in the cart", "keep", ".bubble"),
        ("total(", "sum", "[data-quotable] .listing"),
        ("Tax", "21", ".listing.diff"),
        ("21", "def total", "#pane .file-view"),
    ]
    for count, (start_text, end_text, root_selector) in enumerate(selections, 1):
        actions.quote_text(page, start_text, end_text, root_selector=root_selector)
        expect(actions.get_chips(page).locator(".chip-cost")).to_have_count(count)

    prompt = actions.run_turn(page, mock_model, "Why?")[-1]
    assert prompt.startswith("I quoted the following 4 passages:\n")
    assert [(quote.anchor, quote.text) for quote in citations.parse_message(prompt).passages] == [
        ("user-message1:1", "in the cart,\nand keep"),
        ("tool-result1:1:src/cart.py:4-5", "total(items):\n    return sum"),
        ("tool-call-diff1:1:src/cart.py", " Tax\n-RATE = 19\n+RATE = 21"),
        ("file:src/cart.py:1-4", "21\n\n\ndef total"),
    ]
    marks = page.get_by_role("link", name="Quoted in turn 2")
    expect(marks).to_have_count(4)
    assert "".join(get_marked_texts(page)) == (
        "in the cart,\nand keep"
        "total(items):\n    return sum"
        "Tax\nRATE = 19\nRATE = 21"
        "21\n\n\ndef total"
    )
    marks.first.click()
    expect(page.locator(".jump-target")).to_contain_text("Why?")

    actions.stage_rewrite(page, "Why?", "How?")
    actions.apply_changes(page)
    expect(marks).to_have_count(0)
    wait_until(lambda: not get_marked_texts(page))

    page.get_by_role("button", name="edited", exact=True).click()
    expect(page.locator("#rows .inline-diff")).to_be_visible()
    actions.select_text(page, "Why", "How", root_selector="#rows .inline-diff")
    page.keyboard.press("q")
    expect(actions.get_chips(page)).to_contain_text("Diff")
    assert "Why-]{+How+}" in actions.get_chips(page).locator("input").input_value()


def test_chips_are_reordered_by_keyboard_and_pointer(open_page, log, mock_model):
    page = open_page(log.url)
    chips = actions.get_chips(page)
    for count, word in enumerate(["Alpha", "a much longer beta", "gamma"], 1):
        actions.quote_text(page, word)
        expect(chips).to_have_count(count)
    chips.last.locator("a").focus()
    for _ in range(3):  # the third is past the start, and must not go back in the history
        page.keyboard.press("Alt+ArrowLeft")
    expect(chips.first.locator("a")).to_be_focused()
    expect(page.locator("#chip-order-status")).to_have_text("Moved to position 1 of 3.")
    chips.nth(1).drag_to(chips.last)
    assert "item=" not in page.url
    wait_until_saved(page)
    page.reload()

    prompt = actions.run_turn(page, mock_model, "Why?")[-1]
    assert re.findall("<quote>(.*)</quote>", prompt) == ["gamma", "a much longer beta", "Alpha"]


def test_picker_takes_chips_to_found_and_new_sessions(open_page, log, create_log, mock_model):
    """H10: the picker is searched by keyboard, and starts a session with a code chip."""
    target_log = create_log().add_turn("修复发票", "A")
    create_log().add_turn("Unrelated", "A")
    page = open_page(log.url)
    picker = page.locator("#quote-destination")
    actions.paste_text(page, "src/a.py:1-2\nfirst = 1000000\nsecond = 2000000")
    actions.click_button(page, "Take to another session")
    expect(picker.get_by_role("searchbox")).to_be_focused()
    assert find_serious_violations(page) == []
    page.keyboard.insert_text("发票")
    expect(picker.locator(".hit")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(target_log.id))

    actions.click_button(page, "Take to another session")
    directory_input = picker.locator('[name="cwd"]')
    directory = directory_input.input_value()
    directory_input.fill(f"{directory}/missing")
    page.keyboard.press("Enter")
    expect(picker.get_by_role("alert")).to_be_visible()
    directory_input.fill(directory)
    picker.get_by_role("button", name="New session").click()
    expect(page.locator("#empty-transcript")).to_be_visible()
    assert "second = 2000000" in "".join(actions.run_turn(page, mock_model, "Explain"))


def test_snapshot_diff_is_quoted_and_attachment_cost_is_close(open_page, log, mock_model):
    page = open_page(log.url)
    chips = actions.get_chips(page)
    actions.paste_text(
        page, "src/cart.py:4-5\ndef total(items):\n    return sum(i.cost for i in items)"
    )
    chips.locator(".chip-label").hover()
    expect(page.locator("[data-popover] .diff")).to_be_visible()
    actions.quote_text(page, "cost", "price", root_selector="[data-popover] .diff")
    expect(chips).to_have_count(2)
    file = {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"note " * 5000}
    page.locator("#composer [type=file]").set_input_files([file])
    expect(chips).to_have_count(3)
    cost = int(chips.last.locator(".chip-cost").get_attribute("data-tokens"))

    *_, prompt, file_note = actions.run_turn(page, mock_model)
    (quote,) = citations.parse_message(prompt).passages
    assert quote.anchor == "file-diff:src/cart.py:4-5"
    assert quote.text == "-cost for i in items)\n+    return sum(i.price"
    assert cost / 2 < estimate_tokens(file_note) < cost * 2, file_note
