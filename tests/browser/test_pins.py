"""Context pins, handing off and `@session`, used in a browser."""

from playwright.sync_api import expect

from tests.browser import actions
from tests.support.logs import build_step

RULE = "Never edit files under vendor/, and keep the public API stable."
REPLY = "I changed the cart. The service listens on port 8080, behind nginx."
NOTE = "Answer in French, always."
RUNTIME_START_TIMEOUT_MS = 90_000
SUMMARY = {"text": "The cart has VAT.", "purpose": "compaction"}


def count_texts(texts, text):
    return sum(request_text.count(text) for request_text in texts)


def write_log(create_log):
    step = build_step(calls=[("bash", {"command": "pytest"}, "3 passed in 0.4s")])
    log = create_log().write_title("Cart totals")
    return log.add_turn(RULE, step, REPLY).add_turn("Now add VAT", "Added VAT at 21%.")


def test_pins_are_added_edited_and_removed(open_page, create_log, mock_model):
    path = f"/s/{write_log(create_log).id}/"
    page, other_tab = open_page(path), open_page(path)
    page.bring_to_front()
    chips, dialog = page.locator("#context-pins [data-pin]"), page.locator("#pins-dialog")
    prompt = actions.wait_for_scripts(page.locator("article", has_text=RULE))
    prompt.hover()
    prompt.get_by_role("button", name="Pin to context").click()
    expect(prompt.get_by_role("button", name="Pin to context")).to_have_attribute(
        "aria-pressed", "true", timeout=RUNTIME_START_TIMEOUT_MS
    )
    page.mouse.click(*actions.select_text(page, "port 8080"), button="right")
    page.get_by_role("menuitem", name="Pin to context").click()
    expect(chips).to_have_count(2)

    actions.click_button(page, "Pin a note to the context")
    note = dialog.get_by_role("textbox", name="Note")
    note.fill("word " * 20_000)
    note.press("Control+Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("the limit is")
    assert len(note.input_value()) == 100_000
    note.fill("Answer in German")
    note.press("Control+Enter")
    expect(dialog.locator("[data-pin]")).to_have_count(3)
    dialog.get_by_role("textbox", name="Pinned text").last.fill(NOTE)
    actions.click_button(page, "Save", "#pins-dialog [data-pin]:last-of-type")
    expect(chips.last).to_contain_text(NOTE)
    page.keyboard.press("Escape")
    expect(other_tab.locator("#context-pins [data-pin]").last).to_contain_text(NOTE)

    reply = page.locator("article", has_text=REPLY)
    reply.hover()
    reply.get_by_role("button", name="Remove from context").click()
    page.keyboard.press("c")
    expect(page.locator("[data-displaced-pins]")).to_contain_text("port 8080")
    actions.apply_changes(page)
    texts = actions.run_turn(page, mock_model, "Go on")
    assert [count_texts(texts, t) for t in (RULE, "port 8080", NOTE, "nginx", "German")] == [
        1,
        1,
        1,
        0,
        0,
    ]

    page.get_by_role("button", name=f"Unpin from context: {NOTE}").click()
    expect(chips).to_have_count(2)
    assert count_texts(actions.run_turn(page, mock_model, "Again"), NOTE) == 0


def test_hand_off_and_session_mention(open_page, create_log, mock_model):
    log, other_log = write_log(create_log), create_log().add_turn("Unrelated", "Yes")
    page = open_page(f"/s/{log.id}/")
    prompt = actions.wait_for_scripts(page.locator("article", has_text=RULE))
    prompt.hover()
    prompt.get_by_role("button", name="Pin to context").click()
    expect(page.locator("#context-pins")).to_be_visible(timeout=RUNTIME_START_TIMEOUT_MS)
    actions.click_menu_item(page, "New session from…")

    summary = actions.wait_for_scripts(page.get_by_role("textbox", name="Summary", exact=True))
    summary.fill("My own text")
    mock_model.enqueue_replies(SUMMARY | {"text": "Slow summary. " * 200, "delay": 0.1}, SUMMARY)
    actions.click_button(page, "Generate summary")
    expect(page.locator(".summary-stream")).to_contain_text("Slow summary.")
    actions.click_button(page, "Stop")
    expect(summary).to_have_value("My own text")
    page.get_by_label("Instructions for the summary").fill("Keep the tax rules")
    page.keyboard.press("Enter")
    expect(summary).to_have_value("The cart has VAT.")
    assert "Keep the tax rules" in str(mock_model.get_requests()[-1]["body"])
    expect(page.locator("[data-omissions]")).to_contain_text("8080")
    summary.fill("The cart has VAT. Next: refunds.")
    page.get_by_role("checkbox", name="I changed the cart").check()
    actions.click_button(page, "Start session")
    expect(page.locator("h1")).to_contain_text("Cart totals (continued)")
    texts = actions.run_turn(page, mock_model, "Go on")
    assert [count_texts(texts, t) for t in (RULE, REPLY, "Next: refunds.", "Now add")] == [
        1,
        1,
        1,
        0,
    ]

    page.goto(f"/s/{other_log.id}/")
    mock_model.enqueue_replies(SUMMARY)
    actions.wait_for_scripts(actions.get_composer(page)).press_sequentially("See @session")
    option = page.get_by_role("option", name="Cart totals Session summary")
    option.click()
    expect(summary).to_have_value("The cart has VAT.")
    summary.fill("VAT is 21%.")
    actions.click_button(page, "Attach to message")
    expect(actions.get_chips(page)).to_contain_text("Summary · Cart totals")
    expect(actions.get_composer(page)).to_be_focused()
    texts = actions.run_turn(page, mock_model, "and continue")
    assert "<quote>VAT is 21%.</quote>" in texts[-1]
    assert texts[-1].endswith("See and continue")
    page.get_by_role("link", name="Summary · Cart totals").click()
    expect(page.locator("h1")).to_have_text("Cart totals")
