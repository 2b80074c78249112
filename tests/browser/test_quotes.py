import json
import re

import pytest
from playwright.sync_api import expect

from quotes import citations
from tests.browser import actions
from tests.support.logs import build_step

REPLY = """😀 Use the **lock**, see [the docs](https://example.com/d), and `run()` with $x^2$.

- first 这是**“重点”**内容
- Say it twice. Say it twice.

| key | value |
| --- | --- |
| alpha | beta |

```python
def total(items):
    return 0
```"""


@pytest.fixture
def log(create_log):
    return (
        create_log()
        .add_turn(
            "U1",
            build_step(
                reasoning="Private thought",
                calls=[("bash", {"command": "ls"}, "one\n\x1b[31mtwo\x1b[0m three")],
            ),
            REPLY,
        )
        .add_turn("U2", "Second reply here.")
    )


def get_chip_values(page):
    return [
        json.loads(chip.locator("input").input_value()) for chip in actions.get_chips(page).all()
    ]


def test_quote_contains_markdown_source_of_selection(open_page, log):
    page = open_page(log.url)
    cases = [
        (("lock", "run()"), "**lock**, see [the docs](https://example.com/d), and `run()`"),
        (("with", "2."), "with $x^2$."),
        (("“重点”", "内容"), "**“重点”**内容"),
        (("alpha", "beta"), "alpha | beta"),
        (("total(", "return 0"), "total(items):\n    return 0"),
        (("Say it twice.", None, 1), "Say it twice."),
    ]
    for selection, source in cases:
        actions.quote_text(page, *selection)
        expect(actions.get_chips(page)).to_have_count(1)
        (chip,) = get_chip_values(page)
        assert (chip["text"], chip["start"], chip["step"]) == (source, REPLY.rindex(source), 2)
        page.keyboard.press("Backspace")
        expect(actions.get_chips(page)).to_have_count(0)


def test_unquotable_selection_keeps_native_context_menu(open_page, log):
    page = open_page(log.url)
    page.locator('[data-kind="reasoning"] summary').click()
    expect(page.locator('[data-kind="reasoning"] .prose')).to_be_visible()
    for selection in [("return 0", "Second"), ("Private", "thought", 1), (" with", " ")]:
        page.mouse.click(*actions.select_text(page, *selection), button="right")
        expect(page.get_by_role("menuitem")).to_have_count(0)


def test_button_shortcut_and_triple_click_create_quotes(open_page, log):
    page = open_page(log.url)
    actions.select_text(page, "alpha")
    page.locator("#selection-button").click()
    expect(actions.get_chips(page)).to_have_count(1)
    actions.select_text(page, "beta")
    page.keyboard.press("q")
    expect(actions.get_chips(page)).to_have_count(2)
    page.get_by_text("Second reply here.").click(click_count=3)
    page.locator("#selection-button").click()
    expect(actions.get_chips(page)).to_have_count(3)
    page.mouse.click(*actions.select_text(page, "first"), button="right")
    page.get_by_role("menuitem", name="Copy").click()

    assert [chip["text"] for chip in get_chip_values(page)] == [
        "alpha",
        "beta",
        "Second reply here.",
    ]
    assert actions.wait_for_clipboard(page, "first") == "first"


def test_duplicate_and_sixth_quotes_show_notice(open_page, log):
    page = open_page(log.url)
    for word in ("alpha", "alpha"):
        actions.quote_text(page, word)
    expect(page.locator("#toasts")).to_contain_text("quoted already")
    for word in ("beta", "first", "Second", "reply", "items"):
        actions.quote_text(page, word)
    expect(page.locator("#toasts")).to_contain_text("at most 5")
    expect(actions.get_chips(page)).to_have_count(5)


def test_popover_shows_text_and_preserves_focus_and_draft(open_page, log):
    page = open_page(log.url)
    actions.quote_text(page, "Second", "here.")
    page.keyboard.type("draft")
    actions.get_chips(page).hover()
    expect(page.locator("[data-popover]")).to_have_text("Second reply here.")
    expect(actions.get_composer(page)).to_be_focused()
    page.locator("[data-popover] .plain").click(click_count=3)
    assert page.evaluate("getSelection().toString().trim()") == "Second reply here."
    expect(actions.get_composer(page)).to_have_value("draft")


def test_chinese_page_quotes_in_chinese(open_page, log, mock_model):
    page = open_page(log.url, locale="zh-CN")
    page.mouse.click(*actions.select_text(page, "Second"), button="right")
    page.get_by_role("menuitem", name="添加到对话").click()
    expect(actions.get_chips(page).locator(".chip-label")).to_have_text("引用 · 第2轮 · 6字")
    assert actions.run_turn(page, mock_model, "为什么？")[-1].startswith(
        '我引用了以下 1 条回复内容：\n<citation turn="2"'
    )


def test_tool_result_can_be_quoted(open_page, log, mock_model):
    page = open_page(log.url)
    page.locator('[data-kind="tool_call"] summary').click()
    expect(page.locator(".ansi-1")).to_have_text("two")
    actions.quote_text(page, "two", "three", root_selector='[data-kind="tool_result"]')
    expect(actions.get_chips(page)).to_have_count(1)
    assert "<quote>two three</quote>" in actions.run_turn(page, mock_model, "Why?")[-1]


def test_chip_links_to_unloaded_turn_and_shows_source_state(open_page, create_log):
    log = create_log().add_turn("U1", "Keep **this part** in mind.")
    for turn in range(2, 120):
        log.add_turn(f"U{turn}", f"A{turn}")
    # The plugin's format: step 0, and a range in the rendered text.
    passage = citations.Passage(1, 0, 0, 14, citations.build_anchor(1, 1), log.id, "Keep this part")
    log.add_turn(
        citations.encode_message([passage], "> and a plain quote\n\nWhy?", "zh"), "Because."
    )
    page = open_page(log.url)
    bubble = page.locator('[data-kind="user"]').last
    expect(bubble.locator("[data-chip]")).to_have_count(2)
    expect(bubble.locator(".bubble > .plain")).to_have_text("Why?")

    bubble.locator("[data-chip] a").click()
    expect(page.get_by_text("in mind.")).to_be_in_viewport()
    page.wait_for_function("() => CSS.highlights.get('match')?.size")
    assert page.evaluate("[...CSS.highlights.get('match')].join('')") == "Keep this part"

    actions.stage_rewrite(page, "in mind.", "Forget it.")
    actions.apply_changes(page)
    page.goto(log.url)
    expect(bubble.locator("[data-chip]").first).to_contain_text("source rewritten")


def test_quote_is_copied_to_another_session(open_page, log, create_log, mock_model):
    other_log = create_log().add_turn("Elsewhere", "A1")
    page = open_page(log.url)
    actions.quote_text(page, "Second")
    actions.click_button(page, "Take to another session")
    page.locator("#quote-destination").get_by_role("button", name="Elsewhere").click()
    expect(page).to_have_url(re.compile(other_log.id))
    assert (
        f'session="{log.id}">\n<quote>Second</quote>'
        in actions.run_turn(page, mock_model, "And here?")[-1]
    )


def test_edit_and_resend_rebuilds_chips_and_body(open_page, log, mock_model):
    page = open_page(log.url)
    actions.quote_text(page, "Second")
    actions.paste_text(page, "src/a.py:1-2\nfirst = 1000000\nsecond = 2000000")
    expect(actions.get_chips(page)).to_have_count(2)
    first_request = actions.run_turn(page, mock_model, " why?")

    page.locator('[data-kind="user"]').last.get_by_role("button", name="Edit and resend").click()
    expect(page.locator("[data-branches]")).to_contain_text("Branch 2 of 2")
    expect(actions.get_composer(page)).to_have_value("⟦a.py:1-2⟧ why?")
    expect(actions.get_chips(page)).to_have_count(2)
    assert actions.run_turn(page, mock_model) == first_request
