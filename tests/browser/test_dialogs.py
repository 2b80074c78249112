"""Closing dialogs, and the copy buttons."""

import re

from playwright.sync_api import expect

from tests.browser import actions


def test_dialogs_close_and_copy_buttons_report_failure(open_page, create_log):
    """J13: each dialog closes by its button and its backdrop. A failed copy is reported."""
    reply = "Some **中文** text.\n\n```\ncode\n```"
    log = create_log().add_turn("U1", reply)
    page = open_page(log.url)
    actions.quote_text(page, "Some")
    openers_by_id = {
        "switcher": '[data-opens="switcher"]',
        "help": '[data-opens="help"]',
        "options": "#route",
        "quote-destination": "[data-carry]",
        "pins-dialog": "[data-open-pins]",
    }
    # The others need staged changes, a model call or a goal, and are tested with those features.
    dialogs = page.locator(
        'dialog:not(#summary-dialog, #goal-dialog, [aria-labelledby="staged-title"])'
    ).all()
    assert {dialog.get_attribute("id") for dialog in dialogs} == set(openers_by_id)
    for dialog_id, opener_selector in openers_by_id.items():
        dialog, opener = page.locator(f"#{dialog_id}"), page.locator(opener_selector).first
        opener.click()
        dialog.click(position={"x": 6, "y": 20})  # its padding
        expect(dialog).to_be_visible()
        page.mouse.click(2, 2)
        expect(dialog).to_be_hidden()
        opener.click()
        dialog.get_by_role("button", name=re.compile("^(Close|Done)$")).click()
        expect(dialog).to_be_hidden()

    message = page.locator('[data-kind="assistant"]')
    message.hover()
    for selector, expected_text in [('[data-copy^="text"]', reply), ("figure [data-copy]", "code")]:
        message.locator(selector).click()
        assert actions.wait_for_clipboard(page, expected_text).strip() == expected_text
    page.route(
        "**/text/*",
        lambda route: route.fulfill(status=404, content_type="text/plain", body="Removed."),
    )
    message.locator('[data-copy^="text"]').click()
    expect(page.locator("#toasts")).to_contain_text("Removed.")
    assert page.evaluate("navigator.clipboard.readText()").strip() == "code"
