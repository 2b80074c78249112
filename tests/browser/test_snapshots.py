import re

import pytest
from playwright.sync_api import expect

from tests.browser import actions
from tests.support.accessibility import find_serious_violations
from tests.support.agent import build_edit, build_read, build_reply
from tests.support.drafts import intercept_request, wait_until_saved

PASTE = "src/cart.py:4-5\ndef total(items):\n    return sum(i.price for i in items)"


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "A1")


def test_chips_show_changes_and_update_to_current(open_page, log, workspace, mock_model):
    page, file = open_page(log.url), workspace / "src" / "cart.py"
    composer, chips = actions.get_composer(page), actions.get_chips(page)
    actions.paste_text(page, PASTE)
    expect(chips).to_have_count(1)
    page.keyboard.type(" why?")
    wait_until_saved(page)
    chip_html = page.locator("#chips").inner_html()

    file.write_text("import os\n" + file.read_text().replace("price", "cost"))
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(chips).to_contain_text("changed")
    assert page.locator("#chips").inner_html() == chip_html  # so the draft has not changed
    actions.click_button(page, "Update to current")
    expect(composer).to_have_value("⟦cart.py:5-6⟧ why?")
    expect(chips).not_to_contain_text("changed")
    page.keyboard.press("Control+Z")
    expect(composer).to_have_value("⟦cart.py:4-5⟧ why?")
    page.get_by_role("button", name="Update to current").press("Enter")
    expect(chips).to_contain_text("cart.py:5-6")

    chips.hover()
    expect(page.locator("[data-popover]")).to_contain_text("Unchanged")
    assert "i.cost" in actions.run_turn(page, mock_model)[-2]
    expect(page.locator("[data-popover]")).to_be_hidden()

    edit = build_edit("src/cart.py", "i.cost", "i.net")
    mock_model.enqueue_replies(build_reply(build_read("src/cart.py")), build_reply(edit), "Edited")
    actions.submit_prompt(page, "Rename it")
    page.get_by_role("button", name="Allow once").click()
    sent_chip = page.locator('[data-kind="user"] [data-chip]')
    expect(sent_chip).to_contain_text("changed")
    expect(sent_chip.get_by_role("button")).to_have_count(0)

    actions.wait_for_reply(page, "Edited")
    actions.paste_text(page, PASTE)
    expect(chips).to_contain_text("changed")
    wait_until_saved(page)
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.reload()
    expect(page.locator("[data-chip]", has_text="changed")).to_have_count(2)
    assert next(url for url in urls if "/snapshot/status/" in url).count("id=") == 2


def test_enter_never_accepts_a_stale_completion(open_page, log, workspace):
    """G5: the list shows matches of `@ca` when Enter is pressed after `@cat`."""
    (workspace / "src" / "catalog.py").write_text("ITEMS = []\n")
    page = open_page(log.url)
    composer = actions.wait_for_scripts(actions.get_composer(page))
    composer.press_sequentially("@ca")
    expect(page.get_by_role("option", selected=True)).to_have_text("src/cart.py")
    first_route = intercept_request(page, "**/complete/?q=cat", lambda: page.keyboard.type("t"))
    route = intercept_request(page, "**/complete/?q=cat", lambda: page.keyboard.press("Enter"))
    page.keyboard.press("Enter")
    page.keyboard.type(" please")
    route.continue_()
    first_route.continue_()
    expect(composer).to_have_value("⟦catalog.py:1⟧ please")


def test_snapshots_page_reuses_pins_and_deletes(open_page, log, create_log):
    other_log = create_log().add_turn("U1", "A1").write_title("Refunds")
    page = open_page(log.url)
    page.on("dialog", lambda dialog: dialog.accept())
    for mention in ("src/cart.py:1", "src/cart.py:4-5"):
        actions.wait_for_scripts(actions.get_composer(page)).fill("")
        page.keyboard.type(f"@{mention} ")
        expect(actions.get_chips(page)).to_contain_text(mention[4:])
    actions.get_composer(page).fill("")
    wait_until_saved(page)
    page.get_by_role("link", name="Snapshots").click()
    actions.wait_for_scripts(page.get_by_role("searchbox")).fill("i.price")
    entry = page.locator("[data-snapshot]")
    expect(entry).to_have_count(1)
    assert page.url.endswith("/snapshots/?q=i.price")
    actions.click_button(page, "Pin")
    expect(entry.get_by_role("button", name="Pinned")).to_be_focused()
    entry.locator("summary").click()
    expect(entry.locator('[data-number="4"]')).to_contain_text("def total")
    assert find_serious_violations(page) == []

    actions.click_button(page, "Reuse")
    page.locator("#quote-destination").get_by_text("Refunds").click()
    expect(actions.get_composer(page)).to_have_value("⟦cart.py:4-5⟧ ")
    assert other_log.url in page.url

    page.goto("/snapshots/")
    actions.click_button(page, "Delete", "[data-snapshot]:has-text('4-5')")
    expect(entry.get_by_role("alert")).to_contain_text("Not deleted")
    actions.click_button(page, "Delete", "[data-snapshot]:has-text('RATE')")
    expect(entry).to_have_count(1)


def test_admin_list_fits_and_reports_a_pin(open_page, create_log, mock_model):
    """J12: at 1280 px, with a long path and a long session title."""
    log = create_log().add_turn("U1", "A1").write_title("Investigate_the_failing_checkout" * 3)
    page = open_page(log.url, viewport={"width": 1280, "height": 800})
    actions.paste_text(page, "D:\\work\\" + "customer_portal\\" * 8 + PASTE)
    expect(actions.get_chips(page)).to_have_count(1)
    actions.run_turn(page, mock_model)
    page.goto("/admin/quotes/snapshot/")
    assert page.locator(".results").evaluate("node => node.scrollWidth <= node.clientWidth")
    page.locator("#action-toggle").check()
    page.locator("[name=action]").first.select_option("pin_snapshots")
    page.locator("[name=index]").first.click()
    expect(page.locator(".messagelist")).to_contain_text("Pinned: 1.")


def test_undo_restores_the_position_of_a_chip(open_page, log, workspace):
    """The order survives an undone update, an undone deletion, and a merge with another tab."""
    page, file = open_page(log.url), workspace / "src" / "cart.py"
    composer, labels = actions.get_composer(page), page.locator("#chips .chip-label")
    for count, lines in enumerate(["1", "4", "5"], 1):
        actions.wait_for_scripts(composer).focus()
        page.keyboard.type(f"@src/cart.py:{lines} ")
        expect(labels).to_have_count(count)
    wait_until_saved(page)
    other_page = open_page(log.url)
    actions.wait_for_scripts(actions.get_composer(other_page))
    page.locator("#chips [tabindex]").last.press("Alt+ArrowLeft")
    expected_labels = ["cart.py:1", "cart.py:5", "cart.py:4"]

    file.write_text(file.read_text().replace("price", "cost"))
    page.evaluate("dispatchEvent(new Event('focus'))")
    actions.click_button(page, "Update to current")
    expect(composer).to_have_value(re.compile("#2"))
    for keys in (["Control+Z"], ["Control+A", "Delete", "Control+Z"]):
        for key in keys:
            page.keyboard.press(key)
        expect(composer).to_have_value("⟦cart.py:1⟧ ⟦cart.py:4⟧ ⟦cart.py:5⟧ ")
        expect(labels).to_have_text(expected_labels)
    wait_until_saved(page)

    actions.get_composer(other_page).press("End")
    other_page.keyboard.type("why?")
    actions.click_button(other_page, "Keep both")
    wait_until_saved(other_page)
    page.reload()
    expect(composer).to_have_value(re.compile(r"why\?"))
    expect(labels).to_have_text(expected_labels)
