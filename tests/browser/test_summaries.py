"""Summarizing turns, and undoing a compaction, in the browser."""

from playwright.sync_api import expect

from tests.browser import actions


def test_summary_streams_is_edited_applied_and_undone(open_page, create_log, mock_model):
    log = create_log().add_turn("U1 fix cart.py", "A1 MAX_RETRIES is 17. " + "long " * 900)
    log.add_turn("U2", "A2").add_turn("U3", "A3")
    page = open_page(f"{log.url}?pane=context&tool=summarize")
    mock_model.enqueue_replies(
        {"text": "<b>Endless</b> " * 500, "delay": 0.1, "purpose": "compaction"},
        {"text": "Fixed cart.py.", "purpose": "compaction"},
    )
    tool = page.locator("[data-tool=summarize]")
    expect(tool.get_by_label("To turn")).to_have_value("2")
    expect(tool.locator("option").nth(1)).to_contain_text("deepseek-official/")
    actions.click_button(page, "Summarize", "[data-tool=summarize] form")
    expect(page.locator("[data-summary-call]")).to_contain_text("<b>Endless</b>")
    actions.click_button(page, "Stop", "[data-summary-call]")
    expect(page.locator("[data-summary-call], [data-staged]")).to_have_count(0)

    actions.submit_prompt(page, "/compact keep the file names")
    editor = page.get_by_role("textbox", name="Summary", exact=True)
    expect(editor).to_have_value("Fixed cart.py.")
    assert "keep the file names" in str(mock_model.get_requests("compaction")[-1]["body"])
    actions.click_button(page, "MAX_RETRIES", "[data-omissions]")
    expect(page.locator("[data-omissions]")).not_to_contain_text("MAX_RETRIES")
    editor.press_sequentially(" is 17")
    actions.apply_changes(page)  # before the delayed save
    expect(page.locator('[data-kind="summary"]')).to_contain_text("Turns 1–2 summarized")
    request = actions.run_turn(page, mock_model, "U4")
    assert "Fixed cart.py.\n- MAX_RETRIES is 17" in request and "U2" not in request

    page.locator('[data-kind="summary"] > summary').click()
    actions.click_button(page, "Undo compaction", "#transcript")
    actions.apply_changes(page)
    expect(page.locator('[data-context-state="summarized"]')).to_have_count(0)
    request = actions.run_turn(page, mock_model, "U5")
    assert request[0] == "U1 fix cart.py" and request[2:4] == ["U2", "A2"]
