"""Groups, the row selection and the editor in a row."""

import re

from playwright.sync_api import expect

from sessions.log.fold import fold_log
from tests.browser import actions
from tests.support.accessibility import find_serious_violations
from tests.support.logs import build_step
from tests.support.tool_rows import add_story_turn, build_read_call


def test_group_opens_for_a_link_and_its_rows_can_be_quoted(open_page, create_log, workspace):
    log = add_story_turn(create_log(), workspace)
    page = open_page(log.url)
    grouped_row = page.locator("summary", has_text="module_2.py")
    expect(page.locator(".group-toggle")).to_be_visible()
    expect(grouped_row).to_be_hidden()

    items = fold_log(log.path).iter_transcript()
    result = [item for item in items if item.label == "src/module_2.py"][-1]
    page.goto(f"{log.url}?item={result.id}&q=needle_2")
    expect(page.get_by_text("needle_2")).to_be_in_viewport()
    page.wait_for_function("() => CSS.highlights.get('match')?.size")
    actions.quote_text(page, "needle_2")
    page.locator("summary", has_text="Which rate").click()
    expect(page.locator(".answer")).to_be_visible()
    actions.quote_text(page, "含税", root_selector=".answer")
    expect(actions.get_chips(page)).to_have_count(2)
    assert find_serious_violations(page) == []
    page.locator(".group-toggle").click()
    expect(grouped_row).to_be_hidden()
    page.keyboard.press("Shift+O")
    expect(page.get_by_text("needle_3")).to_be_visible()


def test_group_forms_live_and_spans_pages(open_page, create_log):
    log = create_log().add_turn("U1", build_step(calls=[build_read_call("first.py")]))
    page = open_page(log.url)
    actions.wait_for_scripts(page.locator("summary", has_text="first.py")).click()
    reads = [build_read_call(f"{number}.py") for number in range(149)]
    for step, calls in enumerate((reads[:3], reads[3:]), 2):
        log.buffer_reply({"turn": 1, "step": step}, None, "", "", calls)
        log.flush_rows()
        expect(page.locator(".group-toggle")).to_contain_text(f"Read {4 if step == 2 else 150} ")
    expect(page.locator(".step[open] .listing")).to_be_visible()  # the open row is not collapsed

    page.reload()
    expect(page.locator(".group-toggle")).to_have_text(re.compile("Read 150 files"))
    page.locator(".group-toggle").click()
    expect(page.locator(".step:visible")).to_have_count(150)


def test_keys_act_on_the_selected_row_and_the_editor_keeps_its_text(open_page, create_log):
    log = create_log().add_turn("U1", build_step(calls=[build_read_call("a.py")]), "A1")
    page = open_page(log.url)
    actions.wait_for_scripts(page.locator("article").last)
    selected_entry, textarea = page.locator("#rows [aria-current]"), page.locator("textarea.editor")

    def press_keys(*keys):
        for key in keys:
            page.keyboard.press(key)

    press_keys("k", "k", "o", "x")
    expect(selected_entry.locator(".listing")).to_be_visible()
    expect(selected_entry).to_contain_text("removal not applied")
    press_keys("j", "y", "q")
    expect(actions.get_chips(page)).to_have_count(1)
    assert actions.wait_for_clipboard(page, "A1") == "A1"

    press_keys("Escape", "e")
    expect(textarea).to_be_focused()
    expect(page.locator("article", has_text="A1")).to_be_hidden()
    press_keys("End", "j")
    log.add_turn("U2", "A2")
    actions.wait_for_reply(page, "A2")
    press_keys("k")
    expect(textarea).to_have_value("A1jk")
    actions.click_button(page, "Display only")
    expect(page).to_have_url(re.compile("mode=display"))
    page.reload()
    expect(textarea).to_have_value("A1jk")
    assert find_serious_violations(page) == []
    textarea.press("Control+Enter")
    expect(page.locator("article", has_text="A1jk")).to_contain_text("reworded for you")
    expect(page).not_to_have_url(re.compile("mode="))
    assert "A1jk" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")
